"""The kinds of file in a recording folder, and how one is made, opened and locked."""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from opscope._profile.data import ModelInfo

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
    if sys.platform == "win32":
        raise OSError("recording folders need a system with flock")
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("it is not a plain file")
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def created(path: Path) -> Iterator[int]:
    """A private file that gets its name, or replaces another, only once it is complete."""
    unfinished = path.with_name(os.urandom(8).hex() + UNFINISHED)
    try:
        with opened(unfinished, os.O_RDWR | os.O_CREAT | os.O_EXCL) as descriptor:
            yield descriptor
        unfinished.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        raise


def try_lock(descriptor: int, *, exclusive: bool) -> bool:
    """It lasts until the file is closed and unmapped, or the process dies, however it dies."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
