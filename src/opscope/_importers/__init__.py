"""Reads other tools' profiles. detection.py identifies a file, and each tool has its own module."""
