"""Fingerprints, which identify a file at a cost that does not grow with the file's size."""

import hashlib
import io
import os
import stat
from pathlib import Path

from opscope._interruptions import failures
from opscope._profile.model_info import ModelInfo

_SAMPLES = 64
_SAMPLE_BYTES = 4096

Model = str | bytes
"""A model's path, or its content."""


def fingerprint(source: Model | Path) -> str:
    """Return the size and a hash of evenly spaced samples. Up to 256 KiB, every byte is hashed."""
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        digest, place, content = hashlib.sha256(), None, b""
        for sample in range(_SAMPLES):
            start = max(size - _SAMPLE_BYTES, 0) * sample // (_SAMPLES - 1)
            if start != place:  # A small file has the same sample many times.
                place = file.seek(start)
                content = file.read(_SAMPLE_BYTES)
            digest.update(content)
    return f"{size}-{digest.hexdigest()[:16]}"


def model_info(model: Model | os.PathLike[str], name: str | None) -> ModelInfo:
    source = model if isinstance(model, bytes) else Path(model)
    try:
        # A pipe can be read only once, and opening a named pipe would wait for another writer.
        is_readable = isinstance(source, bytes) or stat.S_ISREG(source.stat().st_mode)
        found = fingerprint(source) if is_readable else "unknown"
    except failures(OSError):  # The runtime has just read the file, so it has just been removed.
        found = "unknown"
    default = f"model-{found[-8:]}" if isinstance(source, bytes) else source.name
    return ModelInfo(name or default, found)
