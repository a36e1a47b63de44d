"""Parses a TensorRT layer's metadata, which is the same in a live engine and in trtexec's files."""

import re

_SOURCE = re.compile(r"\[ONNX Layer: (.*)\]", re.DOTALL)
_BETWEEN_SOURCES = re.compile("[\x1e\x1f]")


def onnx_sources(metadata: str) -> tuple[str, ...]:
    """Return the names of the ONNX nodes that the metadata lists, without duplicates."""
    parts = _BETWEEN_SOURCES.split(metadata)
    return tuple(dict.fromkeys(m[1] for part in parts if (m := _SOURCE.fullmatch(part.strip()))))
