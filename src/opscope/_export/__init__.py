"""Writes a profile in the formats of other tools. `formats` has the table of them."""
