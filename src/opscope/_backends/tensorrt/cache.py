"""The cache of built engines.

Loading an engine runs its code, so the folder must be writable only by its owner. Every file is
opened through the descriptor of the folder that was checked, so nobody can swap the path after the
check.

An entry is a file `KEY.plan`. It holds a checksum of the key and the plan, followed by the plan.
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
from opscope._errors import OpscopeError, reason_of
from opscope._log import logger
from opscope._storage.atomic import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_POLL_S = 0.05
_WAITING = "Waiting for another build of this engine"


def default_folder() -> Path:
    return cache_folder() / "tensorrt"


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(key: str, plan: memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(plan)
    return digest.digest()


class Cache:
    """The cache is off if `folder` is None. An OSError causes one warning, and turns it off too."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._descriptor: int | None = None
        self.is_on = folder is not None
        if folder is None:
            return
        with self._disabling_on_error():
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
    def _disabling_on_error(self) -> Iterator[None]:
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
        """Return the cached plan, or None if the entry is missing, damaged or not private to us."""
        try:
            with open(f"{key}.plan", "rb", opener=self._open) as file:
                entry = memoryview(file.read() if _is_private(file.fileno()) else b"")
        except OSError:
            return None
        checksum, plan = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return plan if checksum == _checksum(key, plan) else None

    @contextmanager
    def locked(self, key: str, progress: Progress) -> Iterator[None]:
        """Hold this entry's lock. Wait for it if another build of the same engine is in progress.

        If the lock's holder dies, the kernel releases the lock.
        """
        with ExitStack() as held:
            with self._disabling_on_error():
                lock = self._open(f"{key}.lock", os.O_RDWR | os.O_CREAT)
                held.callback(os.close, lock)
                _acquire_lock(lock, progress)
                # Closing is not enough, because a child that was forked meanwhile shares the lock.
                held.callback(fcntl.flock, lock, fcntl.LOCK_UN)
            yield

    def write(self, key: str, plan: memoryview) -> None:
        """Store a plan. The caller must hold `locked`, which makes a fixed temporary name safe."""
        temporary = f"{key}.tmp"
        with self._disabling_on_error():
            with suppress(FileNotFoundError):  # A killed writer may have left this file.
                os.unlink(temporary, dir_fd=self._descriptor)
            with replacing(f"{key}.plan", temporary, mode=0o600, dir_fd=self._descriptor) as file:
                file.write(_checksum(key, plan))
                file.write(plan)


def _acquire_lock(lock: int, progress: Progress) -> None:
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
