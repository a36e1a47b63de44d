"""Reads one session's file, whether its writer is alive or dead."""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

import msgspec

from opscope import _native
from opscope._block import validation
from opscope._block.metadata import Metadata
from opscope._block.snapshot import Snapshot
from opscope._errors import OpscopeError
from opscope._folder import files

DAMAGE = (
    OpscopeError,
    OSError,
    RuntimeError,
    ValueError,
    TypeError,
    MemoryError,
    struct.error,
    msgspec.DecodeError,
)
"""What reading a file of the folder raises, if that is not what its name says."""


@dataclass(frozen=True)
class Recorded:
    metadata: Metadata
    snapshot: Snapshot
    is_alive: bool


def is_alive(descriptor: int) -> bool:
    # A lock, unlike a pid, is never another process's by now, and holds across containers.
    return not files.try_lock(descriptor, exclusive=False)


def read_recording(path: Path, *, status_only: bool = False) -> Recorded:
    with files.opened(path) as descriptor:
        alive = is_alive(descriptor)
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as block:
            copy = _native.read_block(block, status_only, not alive)
    validation.check(copy)
    return Recorded(Metadata.decode(copy[1]["about"]), Snapshot(copy), alive)
