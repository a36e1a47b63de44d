"""The binary sections of a save: events and minutes, as arrays of integers."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opscope._profile.columns import Column, frozen
from opscope._profile.minute_table import COUNT, FIGURES, MinuteTable
from opscope._profile.stats import BUCKET_COUNT
from opscope._profile.window import EARLIEST, LATEST
from opscope._storage.json_values import require

_HEADER = struct.Struct("<QqB")  # The number of values, the least value, and the bytes of each.
_MAX_SUM = 1 << 62


def pack(arrays: Sequence[Column]) -> bytes:
    """All the lowest bytes of an array come first, then all the second bytes, and so on.

    That puts the bytes that seldom change side by side, where they compress to almost nothing.
    """
    chunks = []
    for array in arrays:
        least = int(array.min()) if array.size else 0
        values = (array.ravel() - least).astype("<u8")
        width = max((int(values.max(initial=0)).bit_length() + 7) // 8, 1)
        planes = values.view(np.uint8).reshape(-1, 8)[:, :width].T
        chunks += [_HEADER.pack(len(values), least, width), planes.tobytes()]
    return b"".join(chunks)


def unpack(content: bytes, count: int) -> list[Column]:
    """Return the first `count` arrays. A later version may add more."""
    return [each.values() for each in packed_arrays(content, count)]


class PackedArray(NamedTuple):
    least: int
    planes: NDArray[np.uint8]  # A row for each byte of a value.

    def values(self, places: Column | slice = slice(None)) -> Column:
        planes = self.planes[:, places]
        values = planes[-1].astype(np.int64)
        for plane in planes[-2::-1]:
            values <<= 8
            values |= plane
        values += self.least
        return frozen(values)


def packed_arrays(content: bytes, count: int) -> list[PackedArray]:
    arrays, at = [], 0
    for _ in range(count):
        require(at + _HEADER.size <= len(content), "an array is missing")
        size, least, width = _HEADER.unpack_from(content, at)
        at += _HEADER.size
        require(1 <= width <= 8 and size * width <= len(content) - at, "an array is cut off")
        planes = np.frombuffer(content, np.uint8, size * width, at).reshape(width, size)
        arrays.append(PackedArray(least, planes))
        at += size * width
    return arrays


def pack_minutes(table: MinuteTable) -> bytes:
    return pack(
        [
            *(table.number, table.figures.T, table.min_ns, table.max_ns),
            *(table.operator_calls, table.operator_ns.T, table.class_runs),
            *(table.bucket_row, table.bucket, table.bucket_count),
        ]
    )


def unpack_minutes(content: bytes, operator_count: int, labels: Sequence[str]) -> MinuteTable:
    number, figures, min_ns, max_ns, calls, ns, classes, row, bucket, count = unpack(content, 10)
    rows = len(number)
    widths = (figures, FIGURES), (min_ns, 1), (max_ns, 1), (classes, len(labels))
    require(
        all(len(x) == rows * n for x, n in (*widths, (calls, operator_count), (ns, operator_count)))
        and len(row) == len(bucket) == len(count),
        "the arrays of the history differ in length",
    )
    require(
        _is_within(number, EARLIEST + 1, LATEST) and np.all(number[1:] > number[:-1]),
        "the history's minutes do not ascend",
    )
    require(
        _is_within(row, 0, rows)
        and _is_within(bucket, 0, BUCKET_COUNT)
        and np.all(np.diff(row * BUCKET_COUNT + bucket) > 0),
        "the history's buckets do not ascend",
    )
    for values in (figures, calls, ns, classes, count):
        require(
            values.min(initial=0) >= 0 and values.sum(dtype=float) < _MAX_SUM,
            "the history has a total that is negative or past 62 bits",
        )
    figures = figures.reshape(FIGURES, rows).T
    require(
        np.all((min_ns >= -1) & (max_ns >= -1) & ((min_ns <= max_ns) | (max_ns == -1)))
        and np.all(figures[row, COUNT] > 0),
        "a minute's figures contradict each other",
    )
    matrices = calls.reshape(rows, operator_count), ns.reshape(operator_count, rows).T
    classes = classes.reshape(rows, len(labels))
    return MinuteTable(
        number, figures, min_ns, max_ns, *matrices, classes, row, bucket, count, labels
    )


def _is_within(values: Column, least: int, end: int) -> bool:
    return not len(values) or bool(least <= values.min() and values.max() < end)
