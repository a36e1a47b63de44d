"""Reads a recording folder repeatedly, for `opscope top` and `opscope metrics`."""

import logging
import os
from pathlib import Path

from opscope._errors import OpscopeError, UsageError
from opscope._folder.reader import ModelStatus, holds_recordings, is_save, read_status, status_of
from opscope._gathering import reading
from opscope._gathering.selection import Selection
from opscope._log import logger


def folder_to_follow(name: str) -> Path:
    """Check the folder's name. The folder need not exist, because the first worker creates it."""
    folder = Path(name)
    if not name or (folder.exists() and not folder.is_dir() and not is_save(name)):
        raise UsageError(f"{name!r} is not a folder: name the one given to `opscope run -o`")
    return folder


def _statuses(path: Path, slots_only: bool) -> list[ModelStatus]:
    """A save, or a tree of saves, reads like a folder whose workers have all ended."""
    if slots_only or (not is_save(str(path)) and holds_recordings(path)):
        return read_status(path)
    profiles = reading.read(str(path), str(path), Selection(lists_runs=False))
    if any(each.window or each.is_imported for each in profiles):
        raise UsageError(f"{str(path)!r} holds more than whole recordings; use `opscope summary`")
    return list(map(status_of, profiles))


def read_status_quietly(
    folder: Path, *, slots_only: bool = False
) -> tuple[list[ModelStatus], list[str]]:
    """Return the models' statuses and a list of problems. No problem is logged or raised.

    With `slots_only`, a folder that has no recording file is not read as a tree of saves.
    """
    if not os.path.lexists(folder):
        return [], [f"{str(folder)!r} does not exist yet"]
    problems = []

    def keep(record: logging.LogRecord) -> bool:
        problems.append(record.getMessage())
        return False

    logger.addFilter(keep)
    try:
        return _statuses(folder, slots_only), problems
    except OpscopeError as error:
        return [], [*problems, str(error)]
    finally:
        logger.removeFilter(keep)
