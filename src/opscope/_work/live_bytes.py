"""Follows the memory that a run's tensors need, from operator to operator.

A tensor is live from the call that writes it to the last call that reads it. An output of the model
stays live to the end. The model's inputs, its weights and a kernel's own scratch do not count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from opscope._work.call import Call, Tensor


class Step(NamedTuple):
    """A call in a run. Steps are in the order of their ends, so a parent follows its children."""

    call: Call
    first_child: int  # The position of the first step inside this one, or its own position.


@dataclass
class Lifetime:
    """One piece of memory, from the step `first` to the step `last`."""

    tensor: Tensor
    bytes: int
    first: int
    last: int


def _place(tensor: Tensor) -> int | str:
    return tensor.spec.name if tensor.buffer is None else tensor.buffer


def lifetimes(steps: Sequence[Step]) -> list[Lifetime]:
    found: list[Lifetime] = []
    latest: dict[int | str, Lifetime] = {}
    for at, (call, first_child) in enumerate(steps):
        read = {_place(tensor) for tensor in call.inputs.values() if not tensor.is_weight}
        for place in read & latest.keys():
            latest[place].last = max(latest[place].last, at)
        for tensor in call.outputs.values():
            place = _place(tensor)
            known = latest.get(place)
            # An output needs no new memory if it lies where an input does, as Reshape's does, or if
            # a child has written it.
            if place not in read and not (known and known.first >= first_child):
                known = latest[place] = Lifetime(tensor, tensor.bytes or 0, at, at)
                found.append(known)
            if known:
                known.last = max(known.last, len(steps) - 1 if tensor.is_result else at)
    return found


def live_bytes(found: Sequence[Lifetime], steps: int) -> list[int]:
    """Return the live bytes during each step, with that step's inputs and outputs."""
    changes = [0] * (steps + 1)
    for each in found:
        changes[each.first] += each.bytes
        changes[each.last + 1] -= each.bytes
    return list(accumulate(changes[:-1]))
