"""The command line. main.py picks a command (a "verb"), and each command has its own module."""
