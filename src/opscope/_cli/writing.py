"""Checks the output file of a command."""

import os
from collections.abc import Iterable
from pathlib import Path

from opscope._errors import UsageError
from opscope._folder.files import ARCHIVE, RECORDING, UNFINISHED


def check_output(name: str, sources: Iterable[str | None]) -> None:
    """Raise UsageError if `name` is not a usable output path, or would overwrite one of `sources`.

    Call this before the command's work, which may take long. A source may be a recording folder.
    """
    output = Path(name)
    if name == "-":
        raise UsageError("cannot save to '-': name a file, or /dev/stdout")
    if output.is_dir() or name.endswith(("/", os.sep)) or not output.parent.is_dir():
        raise UsageError(f"cannot save to {name!r}: name a file in a folder that exists")
    places = [output.resolve()] if output.is_file() else []
    if places and places[0].name.endswith((RECORDING, ARCHIVE, UNFINISHED)):
        places.append(places[0].parent)
    if any(source and Path(source).resolve() in places for source in sources):
        raise UsageError(f"saving to {name!r} would overwrite an input: name another file")
