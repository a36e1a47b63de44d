"""The public classes and functions for reading profiles. They are thin wrappers."""
