"""A folder of built engines. Loading one runs its code, so only its user may write there.

An entry is `KEY.plan`: a hash of the key and the plan, and then the plan. Every file is reached
through the descriptor of the folder that was checked, so the path cannot be swapped under us.
"""

import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from opscope._backends.tensorrt.progress import Progress
from opscope._capture.machine import cache_folder
from opscope._errors import OpscopeError, logger, reason_of
from opscope._storage.atomic import replacing

_SEAL_BYTES = hashlib.sha256().digest_size
_POLL_S = 0.05
_WAITING = "Waiting for another build of this engine"


def default_folder() -> Path:
    return cache_folder() / "tensorrt"


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _seal(key: str, plan: memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(plan)
    return digest.digest()


class Cache:
    """A fault costs one warning, and turns it off. It is also off when given no folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._descriptor: int | None = None
        self.is_on = folder is not None
        if folder is None:
            return
        with self._faults():
            if not folder.is_absolute():
                raise OSError("the user has no home folder")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            if not _is_private(self._descriptor):
                raise OSError("another user owns it or can write to it")

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.is_on = False
            logger.warning(
                "engines are not cached in %r: %s. Give the option 'cache' a folder that only you "
                "can write to, or False",
                str(self._folder),
                reason_of(error),
            )

    def _open(self, name: str, flags: int) -> int:
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        return os.open(name, flags, 0o600, dir_fd=self._descriptor)

    def read(self, key: str) -> memoryview | None:
        """None for an entry that is absent, damaged or somebody else's."""
        try:
            with open(f"{key}.plan", "rb", opener=self._open) as file:
                entry = memoryview(file.read() if _is_private(file.fileno()) else b"")
        except OSError:
            return None
        seal, plan = entry[:_SEAL_BYTES], entry[_SEAL_BYTES:]
        return plan if seal == _seal(key, plan) else None

    @contextmanager
    def locked(self, key: str, progress: Progress) -> Iterator[None]:
        """Waits for whoever is building this entry. The kernel frees the lock of one who dies."""
        with ExitStack() as held:
            with self._faults():
                lock = self._open(f"{key}.lock", os.O_RDWR | os.O_CREAT)
                held.callback(os.close, lock)
                _take(lock, progress)
                # Closing is not enough, as a child that was forked meanwhile shares the lock.
                held.callback(fcntl.flock, lock, fcntl.LOCK_UN)
            yield

    def write(self, key: str, plan: memoryview) -> None:
        """Call it under the lock. Then a fixed temporary name is enough."""
        temporary = f"{key}.tmp"
        with self._faults():
            with suppress(FileNotFoundError):  # A writer that was killed may have left it.
                os.unlink(temporary, dir_fd=self._descriptor)
            with replacing(f"{key}.plan", temporary, mode=0o600, dir_fd=self._descriptor) as file:
                file.write(_seal(key, plan))
                file.write(plan)


def _take(lock: int, progress: Progress) -> None:
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.start(_WAITING)
            if progress.cancelled.wait(_POLL_S):
                raise OpscopeError("the load was cancelled") from None
        else:
            progress.finish(_WAITING)
            return
