"""Reads and writes the file of `opscope save`. docs/saving.md describes its format."""
