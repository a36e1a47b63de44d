"""Keeps a recording folder's files open, and keeps other shippers away from the folder."""

import contextlib
import fcntl
import mmap
import os
import struct
from pathlib import Path

from opscope import _native
from opscope._errors import DamagedFileError, UsageError
from opscope._folder import files
from opscope._folder.recordings import RecordingContent, read_opened

_LOCK = struct.Struct("hhqqi4x")  # C's `struct flock`: type, whence, start, length and pid.
# F_OFD_GETLK and F_OFD_SETLK. A Python built for an old glibc, such as conda's, may lack the names.
_GET_LOCK, _SET_LOCK = 36, 37


class SlotFile:
    """An open slot. It can still be read after its file was deleted or replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with contextlib.ExitStack() as stack:
            self._descriptor = stack.enter_context(files.opened(path))
            self._status = os.fstat(self._descriptor)
            if not self._status.st_size:
                raise DamagedFileError("it is empty")
            self._block = stack.enter_context(mmap.mmap(self._descriptor, 0, prot=mmap.PROT_READ))
            self.close = stack.pop_all().close

    def has_its_name(self) -> bool:
        try:
            return os.path.samestat(self._status, self.path.lstat())
        except OSError:
            return False

    def backlog(self, position: int) -> tuple[int, float]:
        """Return how many runs there are from `position` on, and the share of the ring they fill.

        This takes microseconds, and is only a hint. A retired slot has no backlog.
        """
        return _native.ring_backlog(self._block, position)

    def read(self, since: int, *, status_only: bool, records_only: bool = True) -> RecordingContent:
        try:
            return read_opened(
                self._descriptor,
                self.path.name,
                status_only=status_only,
                since=since,
                records_only=records_only,
            )
        finally:
            # Reading takes a shared `flock`, to look for a live writer of opscope 0.2.0. If that
            # lock stayed, the workers of 0.2.0 could not move the file into their archive.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)


class FolderClaim:
    """Two shippers with a spool each would ship every run of one folder twice.

    The claim is a read lock on the folder itself, so it needs no right to write there. It is not an
    `flock`, which sessions take on the folder while they make a slot.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptor: int | None = None

    def renew(self) -> None:
        """Claim the folder that has the name now. Raise OSError if there is none."""
        held = self._descriptor
        if held is not None and os.path.samestat(os.fstat(held), self._folder.stat()):
            return
        self.close()
        self._descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.fcntl(self._descriptor, _SET_LOCK, _LOCK.pack(fcntl.F_RDLCK, 0, 0, 0, 0))
        wanted = _LOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)
        other, *_ = _LOCK.unpack(fcntl.fcntl(self._descriptor, _GET_LOCK, wanted))
        if other != fcntl.F_UNLCK:
            raise UsageError(
                f"another shipper is reading {self._folder}; a folder can have only one"
            )

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
