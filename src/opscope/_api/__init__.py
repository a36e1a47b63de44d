"""The public classes and functions for reading profiles, as thin wrappers of private packages."""
