"""The lines that a command prints on standard error."""

import sys

from opscope._words import printable


def print_message(text: str) -> None:
    """Print an error, a warning or a remark. `text` may hold names from a file."""
    print(f"opscope: {printable(text)}", file=sys.stderr)
