"""Read-only integer columns, and sequences whose items are built from them on demand."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

Column = NDArray[np.int64]
Item = TypeVar("Item")

ABSENT = -1
"""In a column, this marks a value that was not measured."""


def frozen(values: ArrayLike) -> Column:
    column = np.asarray(values, np.int64)
    column.flags.writeable = False
    return column


def added(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    """Add up two sets of counts by name. Names whose sum is 0 are left out."""
    sums = {name: one.get(name, 0) + other.get(name, 0) for name in {**one, **other}}
    return {name: value for name, value in sums.items() if value}


def present(value: int) -> int | None:
    return None if value == ABSENT else value


class LazySequence(Sequence[Item]):
    """A sequence that builds an item only when it is asked for."""

    __slots__ = ("_build", "_positions")

    def __init__(self, build: Callable[[int], Item], positions: range) -> None:
        self._build = build
        self._positions = positions

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | Sequence[Item]:
        if isinstance(index, slice):
            return LazySequence(self._build, self._positions[index])
        return self._build(self._positions[index])

    def __iter__(self) -> Iterator[Item]:
        return map(self._build, self._positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __reduce__(self) -> tuple[type, tuple[list[Item]]]:
        return tuple, (list(self),)  # Pickle cannot take `_build`, which is a closure.

    def __repr__(self) -> str:
        return f"<sequence of {len(self)}>"


def picked(items: Sequence[Item], rows: Column) -> Sequence[Item]:
    """Return the items at the positions `rows`, without building any."""
    if isinstance(items, list):  # Its items are built already.
        return list(map(items.__getitem__, rows.tolist()))
    return LazySequence(lambda at: items[int(rows[at])], range(len(rows)))


def chained(parts: Sequence[Sequence[Item]]) -> Sequence[Item]:
    """Return the items of all the parts, one after another, without building any."""
    if all(isinstance(part, list) or not part for part in parts):
        return list(itertools.chain(*parts))
    starts = [0, *itertools.accumulate(map(len, parts))]

    def item(at: int) -> Item:
        part = bisect.bisect_right(starts, at) - 1
        return parts[part][at - starts[part]]

    return LazySequence(item, range(starts[-1]))
