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
# Folding writes an archive before it deletes anything, so a folder that its own recordings had
# filled to the brim would stay full for good.
_ROOM_TO_FOLD_BYTES = 2 << 20
_WAIT_FOR_ROOM_S = 2
_noticed: set[Path] = set()


def _is_on_a_disk(folder: Path) -> bool:
    device = folder.stat().st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in _MOUNTS.read_text(errors="replace").splitlines():
        mount, _, source = line.partition(" - ")
        if mount.split()[2] == number:
            return source.split()[0] not in _MEMORY_BACKED
    return True


class RecordingFile:
    """Whatever goes wrong with the folder costs one warning, and recording goes on in memory."""

    def __init__(self, folder: str, metadata: Metadata) -> None:
        self._folder = Path(folder)
        self._metadata = metadata
        self._path: Path | None = None
        self._pid = os.getpid()

    def open(self, recorder: Recorder) -> None:
        try:
            self._folder = self._folder.absolute()  # A child may have changed directory.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, ValueError) as error:
            self._warn(error)
        else:
            self.open_in_child(recorder)

    def open_in_child(self, recorder: Recorder) -> None:
        self._pid, self._path = os.getpid(), None
        path = self._folder / files.named_for(self._metadata.model, files.RECORDING)
        try:
            try:
                self._create(path, recorder, wait_s=0)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                # Workers start together, and another may be folding just now.
                self._create(path, recorder, _WAIT_FOR_ROOM_S)
        except Exception as error:
            self._warn(error)
            return
        self._path = path
        with contextlib.suppress(OSError):
            self._notice_a_disk()

    def _create(self, path: Path, recorder: Recorder, wait_s: float) -> None:
        with contextlib.suppress(Exception):  # If the folder is at fault, that is met below.
            fold_dead(self._folder, wait_s)  # First, as it makes room.
        with files.created(path) as file:
            descriptor = file.fileno()
            # Without this, a full folder would kill the process at some later write.
            os.posix_fallocate(descriptor, 0, recorder.block_bytes + _ROOM_TO_FOLD_BYTES)
            os.ftruncate(descriptor, recorder.block_bytes)
            files.try_lock(descriptor, exclusive=True)  # The mapping keeps it.
            self.describe(recorder)
            recorder.move_to_file(descriptor)

    def describe(self, recorder: Recorder) -> None:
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

    def _notice_a_disk(self) -> None:
        if self._folder not in _noticed and _is_on_a_disk(self._folder):
            _noticed.add(self._folder)
            logger.warning(
                "the recording folder %r is on a disk: a stall of the disk can stall a run, and "
                "the steady writing wears flash memory. Use a memory-backed one, as under /dev/shm",
                str(self._folder),
            )
