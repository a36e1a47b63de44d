"""The kinds of file in a recording folder, and how to list and open them."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from opscope._errors import reason_of
from opscope._log import logger

if sys.platform != "win32":
    import fcntl

RECORDING, ARCHIVE = ".opscope", ".opscope-archive"
UNFINISHED, MISSING = ".opscope-new", ".opscope-missing"
# The subfolder for workers that have dropped their privileges; see native/folder/folder.cc.
WORKERS = ".workers"


def listed(folder: Path, suffix: str) -> list[Path]:
    """Return the files with this suffix. Raise only if the folder itself cannot be listed."""
    # A listing may miss a file that is replaced meanwhile. Two listings in a row hardly can.
    paths = {*folder.iterdir(), *folder.iterdir()}
    for place in _inside(folder / WORKERS) * 2:
        paths.update(_inside(place))
    return sorted(path for path in paths if path.name.endswith(suffix))


def _inside(place: Path) -> list[Path]:
    try:
        return list(place.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        _warn_once(str(place), reason_of(error))
    return []


@functools.lru_cache(maxsize=32)
def _warn_once(place: str, reason: str) -> None:
    logger.warning("the workers' recordings in %r are skipped: %s", place, reason)


@contextlib.contextmanager
def opened(path: Path, access: int = os.O_RDONLY) -> Iterator[int]:
    """Open a regular file, and yield its descriptor.

    Other kinds of file are refused. A symbolic link could point anywhere, and a pipe could block
    forever.
    """
    if sys.platform == "win32":
        raise OSError("recording folders need a system with flock")
    descriptor = os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("it is not a plain file")
        yield descriptor
    finally:
        os.close(descriptor)


def has_flock(descriptor: int) -> bool:
    """Whether a writer of opscope 0.2.0 holds the file. Later writers use another kind of lock."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
