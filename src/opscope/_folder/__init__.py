"""The recording folder: a memory-mapped file for each live session, and an archive for each model.

docs/recording-folder.md describes the files, and the rules by which processes share the folder.
"""
