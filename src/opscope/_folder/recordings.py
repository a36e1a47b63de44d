"""Reads one recording file, whether its writer is alive or dead."""

import mmap
import os
import time
from dataclasses import dataclass
from pathlib import Path

from opscope import _native
from opscope._block import validation
from opscope._block.metadata import Metadata
from opscope._block.snapshot import Snapshot
from opscope._errors import DamagedFileError, OpscopeError
from opscope._folder import files

UNREADABLE = (OpscopeError, OSError, MemoryError)
"""The errors that a damaged, foreign or oversized file can cause. Any other error is our bug."""


@dataclass(frozen=True)
class RecordingContent:
    metadata: Metadata
    snapshot: Snapshot
    is_alive: bool


def read_recording(path: Path, *, status_only: bool = False) -> RecordingContent:
    with files.opened(path) as descriptor:
        if not os.fstat(descriptor).st_size:
            raise DamagedFileError("cannot mmap an empty file")
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as block:
            now_ns, has_flock = time.time_ns(), files.has_flock(descriptor)
            copy, alive = _native.read_block(block, status_only, descriptor, has_flock)
    validation.check(copy)
    return RecordingContent(Metadata.decode(copy[1]["about"]), Snapshot(copy, now_ns), alive)
