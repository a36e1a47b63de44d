"""The kinds of file in a recording folder, and how one is made, opened and locked."""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from opscope._profile.data import ModelInfo
from opscope._storage.atomic import replacing

if sys.platform != "win32":
    import fcntl

RECORDING, ARCHIVE, UNFINISHED = ".opscope", ".opscope-archive", ".opscope-new"


def named_for(model: ModelInfo, suffix: str) -> str:
    """A name that no other file has had, so that none is ever reused."""
    readable = re.sub(r"[^\w-]+", "_", model.name, flags=re.ASCII)[:40]
    return f"{readable}-{os.getpid()}-{os.urandom(6).hex()}{suffix}"


def listed(folder: Path, suffix: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.endswith(suffix))


@contextlib.contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Only a plain file, since a link could lead anywhere and a pipe could block for good."""
    _require_flock()
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("it is not a plain file")
        yield descriptor
    finally:
        os.close(descriptor)


def created(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    """A private file that gets its name, or replaces another file, only when it is complete."""
    _require_flock()
    return replacing(path, path.with_name(os.urandom(8).hex() + UNFINISHED), mode=0o600)


def _require_flock() -> None:
    if sys.platform == "win32":
        raise OSError("recording folders need a system with flock")


def try_lock(descriptor: int, *, exclusive: bool) -> bool:
    """It lasts until the file is closed and unmapped, or the process dies, however it dies."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
