"""Reads a recording folder repeatedly, for `opscope top` and `opscope metrics`."""

import logging
import os
from pathlib import Path

from opscope._errors import OpscopeError, UsageError
from opscope._folder.reader import ModelStatus, read_status
from opscope._log import logger


def folder_to_follow(name: str) -> Path:
    """Check the folder's name. The folder need not exist, because the first worker creates it."""
    folder = Path(name)
    if not name or (folder.exists() and not folder.is_dir()):
        raise UsageError(f"{name!r} is not a folder: name the one given to `opscope run -o`")
    return folder


def read_status_quietly(folder: Path) -> tuple[list[ModelStatus], list[str]]:
    """Return the models' statuses and a list of problems. No problem is logged or raised."""
    if not os.path.lexists(folder):
        return [], [f"{str(folder)!r} does not exist yet"]
    problems = []

    def keep(record: logging.LogRecord) -> bool:
        problems.append(record.getMessage())
        return False

    logger.addFilter(keep)
    try:
        return read_status(folder), problems
    except OpscopeError as error:
        return [], [*problems, str(error)]
    finally:
        logger.removeFilter(keep)
