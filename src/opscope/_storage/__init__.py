"""Reads and writes the saved JSON file, and writes any file atomically.

`document` declares the file's structure. `json_reader` and `json_writer` convert between the file
and a `ProfileData`, with a `saved_*` module for each section of the file.
"""
