"""Reads a recording folder. native/folder/ writes it.

docs/recording-folder.md describes the files, and the rules by which processes share the folder.
"""
