"""Compares the input shapes of runs, dimension by dimension.

A sum of elements would mislead. A decoder's prefill has an empty cache, so it has fewer elements
than a decoding step, although it is far more work.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opscope._profile.dimensions import Dimensions
from opscope._profile.runs import InputShapes

# An empty dimension counts as this size, so that it has a ratio to other sizes.
_EMPTY = 0.5
_MAX_DOUBLINGS = 63

_Layout = tuple[tuple[str, int], ...]  # The name and the rank of each input.


class Difference(NamedTuple):
    """A dimension that has another size in a run than in its baseline."""

    name: str
    size: int
    baseline: int


def growth(shapes: InputShapes, baseline: InputShapes) -> float:
    """How many times larger than in `baseline` the input is that grew the most."""
    doublings = (
        _log_size(shape) - _log_size(baseline[name])
        for name, shape in shapes.items()
        if name in baseline
    )
    # Rounded, because a sum of logarithms is not exact.
    return round(math.pow(2, min(max(doublings, default=0), _MAX_DOUBLINGS)), 9)


def median_shapes(runs: Iterable[InputShapes]) -> InputShapes:
    """Return the lower median of each dimension. An input has the rank that it has most often."""
    by_input = defaultdict(list)
    for shapes in runs:
        for name, shape in shapes.items():
            by_input[name].append(shape)
    medians = {}
    for name, seen in by_input.items():
        ((rank, count),) = Counter(map(len, seen)).most_common(1)
        axes = zip(*(shape for shape in seen if len(shape) == rank), strict=True)
        medians[name] = tuple(sorted(sizes)[(count - 1) // 2] for sizes in axes)
    return medians


def larger_dimensions(
    declared: Dimensions | None, shapes: InputShapes, baseline: InputShapes
) -> list[Difference]:
    """Return the dimensions that are larger than in `baseline`, the largest ratio first.

    They have the model's names for them, or else `input[axis]`. Inputs often share a dimension, so
    of those with the same two sizes only the first is listed.
    """
    found: dict[tuple[int, int], Difference] = {}
    for name, shape in shapes.items():
        other, axes = baseline.get(name, shape), (declared or {}).get(name, ())
        if len(other) != len(shape):
            continue
        for at, sizes in enumerate(zip(shape, other, strict=True)):
            if sizes[0] > sizes[1]:
                axis = axes[at] if len(axes) == len(shape) else None
                label = axis if isinstance(axis, str) else f"{name}[{at}]"
                found.setdefault(sizes, Difference(label, *sizes))
    return sorted(found.values(), key=lambda each: -each.size / max(each.baseline, _EMPTY))


class Neighbours:
    """Finds the shapes that are nearest to given ones, among many."""

    def __init__(self, known: Sequence[InputShapes]) -> None:
        self._known = known
        self._by_layout: dict[_Layout, list[int]] = defaultdict(list)
        for at, shapes in enumerate(known):
            self._by_layout[_layout(shapes)].append(at)
        self._logs: dict[_Layout, NDArray[np.float64]] = {}

    def nearest(self, shapes: InputShapes, max_ratio: float, count: int) -> list[int]:
        """Return the positions of up to `count` other shapes, nearest first.

        In each input, the ratios of the dimensions must multiply to less than `max_ratio`.
        """
        layout = _layout(shapes)
        if not (positions := self._by_layout.get(layout)):
            return []
        if layout not in self._logs:
            self._logs[layout] = _logs([self._known[at] for at in positions], layout)
        steps = np.abs(self._logs[layout] - _logs([shapes], layout))
        distances, first = np.zeros(len(positions)), 0
        for _, rank in layout:
            distances = np.maximum(distances, steps[:, first : first + rank].sum(axis=1))
            first += rank
        is_near = (distances > 0) & (distances.round(9) < math.log2(max_ratio))
        order = np.flatnonzero(is_near)[np.argsort(distances[is_near], kind="stable")]
        return [positions[at] for at in order[:count].tolist()]


def _log_size(shape: Sequence[int]) -> float:
    return sum(math.log2(max(size, _EMPTY)) for size in shape)


def _layout(shapes: InputShapes) -> _Layout:
    return tuple(sorted((name, len(shape)) for name, shape in shapes.items()))


def _logs(runs: Sequence[InputShapes], layout: _Layout) -> NDArray[np.float64]:
    sizes = [[size for name, _ in layout for size in shapes[name]] for shapes in runs]
    logs: NDArray[np.float64] = np.log2(np.maximum(np.array(sizes, np.float64), _EMPTY))
    return logs
