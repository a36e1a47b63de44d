"""A tensor's size from its type and shape, where the runtime does not tell the size itself."""

from collections.abc import Iterable
from math import prod

from opscope._profile.limits import MAX_DIMENSIONS, MAX_TENSOR_BYTES
from opscope._profile.tensor_spec import TensorSpec

_BITS = {"bfloat16": 16, "fp8": 8, "fp4": 4, "int4": 4, "uint4": 4}  # The types that numpy lacks.


def bytes_of(spec: TensorSpec) -> int | None:
    """Without any padding. None for strings, for an unknown type and for a free dimension."""
    dtype, shape = spec.dtype, spec.shape
    bits = _BITS.get(dtype) if isinstance(dtype, str) else dtype.itemsize * 8 * (dtype.kind != "O")
    if not bits or shape is None or len(shape) > MAX_DIMENSIONS:
        return None
    sizes = [size for size in shape if size is not None and size >= 0]
    found = (prod(sizes) * bits + 7) // 8
    return found if len(sizes) == len(shape) and found < MAX_TENSOR_BYTES else None


def total_bytes(specs: Iterable[TensorSpec]) -> int | None:
    """None if there is no tensor, or if the size of one is not known."""
    sizes = list(map(bytes_of, specs))
    total = sum(filter(None, sizes))
    return total if sizes and None not in sizes and total < MAX_TENSOR_BYTES else None
