"""Holds only profile.schema.json, because the docs promise that file at this path."""
