"""Parses a TensorRT layer's metadata and tensors, which a live engine and trtexec give alike."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from opscope._profile.tensor_spec import TensorSpec, dtype_named
from opscope._words import well_formed

_SOURCE = re.compile(r"\[ONNX Layer: (.*)\]", re.DOTALL)
_BETWEEN_SOURCES = re.compile("[\x1e\x1f]")
_DTYPES = {
    **dict.fromkeys(("fp32", "float"), "float32"),
    **dict.fromkeys(("fp16", "half"), "float16"),
    **dict.fromkeys(("bf16", "bfloat16"), "bfloat16"),
    **{name: name for name in ("int4", "int8", "uint8", "int32", "int64", "bool", "fp4", "fp8")},
}


def onnx_sources(metadata: str) -> tuple[str, ...]:
    """Return the names of the ONNX nodes that the metadata lists, without duplicates."""
    parts = _BETWEEN_SOURCES.split(metadata)
    return tuple(dict.fromkeys(m[1] for part in parts if (m := _SOURCE.fullmatch(part.strip()))))


def layer_tensor(name: str, type_in_words: str, sizes: Iterable[int] | None) -> TensorSpec:
    """The type is text such as "Half" or "Four wide channel vectorized row major Int8 format"."""
    named = (_DTYPES[word] for word in type_in_words.lower().split() if word in _DTYPES)
    shape = None if sizes is None else tuple(None if size < 0 else size for size in sizes)
    return TensorSpec(
        well_formed(name), dtype_named(next(named, well_formed(type_in_words))), shape
    )


def layer_tensors(entries: Iterable[Mapping[str, Any]]) -> tuple[TensorSpec, ...]:
    """Parse a layer's "Inputs" or "Outputs". `tensor_bytes.total_bytes` gives their size."""
    return tuple(
        layer_tensor(
            entry.get("Name", ""),
            entry.get("Datatype") or entry.get("Format/Datatype", ""),
            entry.get("Dimensions"),
        )
        for entry in entries
    )
