"""Reads one session's file, whether its writer is alive or dead."""

import mmap
import os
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


def is_alive(descriptor: int) -> bool:
    # The writer holds an exclusive lock while it lives. A pid would be less reliable: another
    # process may reuse it, and it means nothing in another container.
    return not files.try_lock(descriptor, exclusive=False)


def read_recording(path: Path, *, status_only: bool = False) -> RecordingContent:
    with files.opened(path) as descriptor:
        alive = is_alive(descriptor)
        if not os.fstat(descriptor).st_size:
            raise DamagedFileError("cannot mmap an empty file")
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as block:
            copy = _native.read_block(block, status_only, not alive)
    validation.check(copy)
    return RecordingContent(Metadata.decode(copy[1]["about"]), Snapshot(copy), alive)
