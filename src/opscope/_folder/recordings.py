"""Reads one recording file, whether its writer is alive or dead."""

import mmap
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from opscope import _native
from opscope._block import validation
from opscope._block.metadata import Metadata
from opscope._block.snapshot import Snapshot
from opscope._errors import DamagedFileError, OpscopeError
from opscope._folder import files
from opscope._profile.data import ProfileData

UNREADABLE = (OpscopeError, OSError, MemoryError)
"""The errors that a damaged, foreign or oversized file can cause. Any other error is our bug."""
# The name that opscope 0.2.0 gave a file. Its archives refer to their files by that name.
_OLD_NAME = re.compile(r".*-\d+-[0-9a-f]+\.opscope")


@dataclass(frozen=True)
class RecordingContent:
    metadata: Metadata
    snapshot: Snapshot
    is_alive: bool
    # It stays the same when the slot is taken over, retired, copied or renamed. A slot that is
    # made after another was deleted has a new id.
    slot_id: str

    def profile(self) -> ProfileData:
        return self.snapshot.profile(self.metadata, self.slot_id)


def read_recording(path: Path, *, status_only: bool = False) -> RecordingContent:
    with files.opened(path) as descriptor:
        return read_opened(descriptor, path.name, status_only=status_only)


def read_opened(
    descriptor: int,
    name: str,
    *,
    status_only: bool = False,
    since: int = 0,
    records_only: bool = False,
) -> RecordingContent:
    if not os.fstat(descriptor).st_size:
        raise DamagedFileError("cannot mmap an empty file")
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as block:
        now_ns, has_flock = time.time_ns(), files.has_flock(descriptor)
        copy, alive = _native.read_block(
            block, status_only, descriptor, has_flock, since, records_only
        )
    validation.check(copy)
    metadata, snapshot = Metadata.decode(copy[1]["about"]), Snapshot(copy, now_ns)
    return RecordingContent(metadata, snapshot, alive, snapshot.slot_id or _old_id(name, metadata))


def _old_id(name: str, metadata: Metadata) -> str:
    if _OLD_NAME.fullmatch(name):
        return name
    return f"{metadata.host}-{metadata.pid}-{metadata.load_ns}"  # The file has been renamed.
