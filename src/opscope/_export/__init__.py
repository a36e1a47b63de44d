"""Writes a profile in the formats of other tools. Start at `formats`, which lists them."""
