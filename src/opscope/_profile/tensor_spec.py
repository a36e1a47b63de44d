"""The description of one tensor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

_NUMPY_TYPES = {
    name: np.dtype(name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
} | {"string": np.dtype(object)}
# A cache, because numpy computes `dtype.name` again on every access.
_NAMES = {dtype.num: name for name, dtype in _NUMPY_TYPES.items()}


@dataclass(frozen=True, slots=True)
class TensorSpec:
    """A tensor's name, type and shape.

    `dtype` is a numpy dtype (`object` for strings), or the runtime's own name for a type that numpy
    lacks, such as a sequence. In `shape`, `None` marks a free dimension. `shape` itself is `None`
    for a value that is not a tensor. `quantization` is `(scale, zero_point)` or `None`.
    """

    name: str
    dtype: np.dtype[Any] | str
    shape: tuple[int | None, ...] | None
    quantization: tuple[float, int] | None = None


def dtype_named(name: str) -> np.dtype[Any] | str:
    """The `TensorSpec.dtype` for a type's name. The inverse of `dtype_name`."""
    return _NUMPY_TYPES.get(name, name)


def onnx_dtype(name: str) -> np.dtype[Any] | str:
    """Like `dtype_named`, but it takes ONNX's name for an element type."""
    return dtype_named({"float": "float32", "double": "float64"}.get(name, name))


def dtype_name(dtype: np.dtype[Any] | str) -> str:
    if isinstance(dtype, str):
        return dtype
    return "string" if dtype.kind in "OSU" else _NAMES.get(dtype.num) or dtype.name


def shape_text(shape: tuple[int | None, ...]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def shapes_text(shapes: Iterable[tuple[str, tuple[int, ...]]]) -> str:
    return ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes)
