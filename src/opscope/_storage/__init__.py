"""The saved JSON file, and the atomic writing of any file."""
