"""Reads a call's shapes for the counting rules. A call from a file may hold anything."""

from collections.abc import Callable, Sequence

from opscope._profile.limits import MAX_DIMENSIONS
from opscope._work.call import Call


class NotKnownError(ValueError):
    """The call does not tell what a rule needs."""


def or_none(count: Callable[[], int]) -> int | None:
    """Apply a rule. A missing tensor, a wrong rank or a count past 63 bits gives None."""
    try:
        found = count()
    except (ValueError, LookupError, ZeroDivisionError):
        return None
    return found if 0 <= found < 1 << 63 else None


def sizes(shape: Sequence[object] | None, least_rank: int = 0) -> tuple[int, ...]:
    if shape is None or not least_rank <= len(shape) <= MAX_DIMENSIONS:
        raise NotKnownError
    known = tuple(size for size in shape if isinstance(size, int) and size >= 0)
    if len(known) != len(shape):
        raise NotKnownError
    return known


def input_shape(call: Call, position: int, least_rank: int = 1) -> tuple[int, ...]:
    """A packed weight of unknown rank reads as a scalar, so a scalar is refused by default."""
    return sizes(call.inputs[position].spec.shape, least_rank)


def output_shape(call: Call, position: int = 0, least_rank: int = 0) -> tuple[int, ...]:
    return sizes(call.outputs[position].spec.shape, least_rank)


def flag(call: Call, name: str) -> bool:
    return call.attributes.get(name, (0,)) != (0,)
