"""Moves a session's recorder into a file of the recording folder."""

import contextlib
import errno
import os
from pathlib import Path

from opscope._block.metadata import Metadata
from opscope._errors import logger, reason_of
from opscope._folder import files
from opscope._folder.folding import fold_dead
from opscope._native import Recorder

_MEMORY_BACKED = ("tmpfs", "ramfs", "devtmpfs")
_MOUNTS = Path("/proc/self/mountinfo")
# A new file must leave this much space free. Folding writes an archive before it deletes anything,
# so a completely full folder could never be folded, and would stay full.
_ROOM_TO_FOLD_BYTES = 2 << 20
_WAIT_FOR_ROOM_S = 2
_warned_folders: set[Path] = set()


def _is_on_a_disk(folder: Path) -> bool:
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in _MOUNTS.read_text(errors="replace").splitlines():
        mount, _, source = line.partition(" - ")
        if mount.split()[2] == number:
            return source.split()[0] not in _MEMORY_BACKED
    return True


class RecordingFile:
    """A session's file in the recording folder.

    Any problem with the folder causes one warning, and recording continues in memory.
    """

    def __init__(self, folder: str, metadata: Metadata) -> None:
        self._folder = Path(folder)
        self._metadata = metadata
        self._path: Path | None = None
        self._pid = os.getpid()

    def open(self, recorder: Recorder) -> None:
        try:
            # A forked child may change directory before it creates its own file.
            self._folder = self._folder.absolute()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            self._warn(error)
        else:
            self.create_for_this_process(recorder)

    def create_for_this_process(self, recorder: Recorder) -> None:
        """Create a file for this process. A forked child calls this too, at its first run."""
        self._pid, self._path = os.getpid(), None
        path = self._folder / files.named_for(self._metadata.model, files.RECORDING)
        try:
            try:
                self._create(path, recorder, wait_s=0)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                # Workers often start together. Another worker may be folding, which frees space.
                self._create(path, recorder, _WAIT_FOR_ROOM_S)
        except Exception as error:
            self._warn(error)
            return
        self._path = path
        with contextlib.suppress(OSError):
            self._warn_if_on_a_disk()

    def _create(self, path: Path, recorder: Recorder, wait_s: float) -> None:
        # If the folder itself is the problem, creating the file below reports it.
        with contextlib.suppress(Exception):
            fold_dead(self._folder, wait_s)  # Fold first, because that frees space.
        with files.created(path) as file:
            descriptor = file.fileno()
            # Reserve the space now. Otherwise, in a full folder, a later write to the mapping would
            # kill the process with SIGBUS.
            os.posix_fallocate(descriptor, 0, recorder.block_bytes + _ROOM_TO_FOLD_BYTES)
            os.ftruncate(descriptor, recorder.block_bytes)
            # The memory mapping keeps the lock after the descriptor is closed.
            files.try_lock(descriptor, exclusive=True)
            self.write_metadata(recorder)
            recorder.move_to_file(descriptor)

    def write_metadata(self, recorder: Recorder) -> None:
        recorder.set_metadata(self._metadata.here().encode())

    def warn_if_gone(self) -> None:
        if self._path is not None and self._pid == os.getpid():
            try:
                self._path.stat()
            except OSError as error:
                self._path = None
                self._warn(error)

    def _warn(self, error: Exception) -> None:
        logger.warning(
            "%r is recorded in memory only, not in %r: %s",
            self._metadata.model.name,
            str(self._folder),
            reason_of(error),
        )

    def _warn_if_on_a_disk(self) -> None:
        if self._folder not in _warned_folders and _is_on_a_disk(self._folder):
            _warned_folders.add(self._folder)
            logger.warning(
                "the recording folder %r is on a disk: a stall of the disk can stall a run, and "
                "the steady writing wears flash memory. Use a memory-backed one, as under /dev/shm",
                str(self._folder),
            )
