"""The kinds of file in a recording folder, and how to create, open and lock them."""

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
    """Return a new, unique file name. Archives identify files by name, so no name may be reused."""
    readable = re.sub(r"[^\w-]+", "_", model.name, flags=re.ASCII)[:40]
    return f"{readable}-{os.getpid()}-{os.urandom(6).hex()}{suffix}"


def listed(folder: Path, suffix: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name.endswith(suffix))


@contextlib.contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Open a regular file, and yield its descriptor.

    Other kinds of file are refused. A symbolic link could point anywhere, and a pipe could block
    forever.
    """
    _require_flock()
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("it is not a plain file")
        yield descriptor
    finally:
        os.close(descriptor)


def created(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    """Create a file that only this user can access. It is renamed to `path` once it is complete."""
    _require_flock()
    return replacing(path, path.with_name(os.urandom(8).hex() + UNFINISHED), mode=0o600)


def _require_flock() -> None:
    if sys.platform == "win32":
        raise OSError("recording folders need a system with flock")


def try_lock(descriptor: int, *, exclusive: bool) -> bool:
    """Try to take a `flock` without waiting, and return whether that worked.

    The lock lasts until the file is both closed and unmapped, or until the process dies in any way.
    """
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
