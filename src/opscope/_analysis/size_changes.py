"""Compares the sizes of the inputs in two parts of the history."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opscope._profile.data import ProfileData
from opscope._profile.dimensions import Dimensions
from opscope._profile.history import MinuteRow
from opscope._profile.runs import InputShapes
from opscope._profile.shape_classes import OTHER, UNKNOWN, free_dimensions, inferred_dimensions

MIX_CHANGE = 0.3
"""The mix has changed if this share of the runs has moved to other classes."""
_DIMENSION_CHANGE = 1.2
_STANDARD_ERRORS = 3
_MAX_SAMPLE = 200

Mix = Mapping[str, int]
"""The number of runs in each shape class, by label."""


@dataclass(frozen=True, slots=True)
class MixChange:
    """The class that gained the most, and its share of the runs before and after."""

    label: str
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class DimensionChange:
    """The dimension that changed the most, and its mean size in the ring's runs."""

    name: str
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class SizeEffect:
    """What is known of the part that sizes had in a change of latency."""

    change: MixChange | DimensionChange | None = None
    explains: bool = False  # The sizes can account for at least half of the change.
    is_unknown: bool = False  # The sizes vary, and the profile does not say how they changed.
    # What the new mix adds to each operator's own time per run. The remainder is last.
    own_ns: NDArray[np.float64] | None = None


def moved_share(before: Mix, after: Mix) -> float:
    """Return the share of the runs that moved to other classes, less what chance could move."""
    counts = sum(before.values()), sum(after.values())
    if not all(counts):
        return 0
    shifts = _shifts(before, after)
    by_chance = math.sqrt((len(shifts) - 1) * (1 / counts[0] + 1 / counts[1]))
    return sum(map(abs, shifts.values())) / 2 - by_chance


def _shifts(before: Mix, after: Mix) -> dict[str, float]:
    return {label: _share(after, label) - _share(before, label) for label in {**before, **after}}


def _share(mix: Mix, label: str) -> float:
    return mix.get(label, 0) / sum(mix.values())


class SizeHistory:
    """Finds the `SizeEffect` between groups of one profile's minutes.

    The first evidence is each minute's runs by class. The ring's runs add what the classes cannot
    show: growth within a class, and the sizes in a file that has no classes.
    """

    def __init__(self, profile: ProfileData) -> None:
        self._profile = profile
        self._classes = {row.label: row for row in profile.classes if row.latency.count}

    def effect(self, before: Sequence[MinuteRow], after: Sequence[MinuteRow]) -> SizeEffect:
        means_ns = _mean_ns(before), _mean_ns(after)
        old, new = self._mix(before), self._mix(after)
        by_class = self._of_mix(old, new, means_ns[1] - means_ns[0]) if old and new else None
        if by_class and by_class.change:
            return by_class
        samples = self._sample(before), self._sample(after)
        if all(samples):
            return self._of_dimensions(*samples, means_ns[1] / means_ns[0])
        return by_class or SizeEffect(is_unknown=self._sizes_vary)

    def _mix(self, minutes: Sequence[MinuteRow]) -> Mix:
        """Return the runs by class, or nothing if the size of most runs is not known."""
        mix: Counter[str] = Counter()
        for row in minutes:
            mix.update({label: n for label, n in row.class_runs.items() if label in self._classes})
        known = mix.total() - mix[OTHER] - mix[UNKNOWN]
        return +mix if 2 * known > sum(row.latency.count for row in minutes) else {}

    def _of_mix(self, before: Mix, after: Mix, change_ns: float) -> SizeEffect:
        shifts = _shifts(before, after)
        rows = [self._classes[label] for label in shifts]
        costs_ns = {row.label: shifts[row.label] * (row.latency.mean_ns or 0) for row in rows}
        explains = bool(change_ns) and sum(costs_ns.values()) / change_ns >= 0.5
        if not explains and moved_share(before, after) < MIX_CHANGE:
            return SizeEffect()
        # Name the class that added or saved the most time, if the mix is behind the change.
        sign = math.copysign(1, change_ns)
        label = max(shifts, key=lambda each: sign * costs_ns[each] if explains else shifts[each])
        totals_ns: NDArray[Any] = np.zeros(len(self._profile.operators))
        for row in rows:
            totals_ns += row.operator_ns * (shifts[row.label] / max(row.timed_runs, 1))
        own_ns = self._profile.tree.own_times(totals_ns, sum(costs_ns.values()))
        change = MixChange(label, _share(before, label), _share(after, label))
        return SizeEffect(change, explains, own_ns=own_ns)

    def _sample(self, minutes: Sequence[MinuteRow]) -> list[InputShapes]:
        """Return the shapes of some of the ring's runs that ended in these minutes."""
        table = self._profile.run_table
        ended = table.end_minutes()
        rows = np.flatnonzero((minutes[0].number <= ended) & (ended <= minutes[-1].number))
        # A random sample, because an even step could keep in time with a pattern of the traffic.
        chosen = np.random.default_rng(0).permutation(rows)[:_MAX_SAMPLE].tolist()
        return [table.input_shapes[at] for at in chosen if table.error[at] is None]

    def _of_dimensions(
        self, before: list[InputShapes], after: list[InputShapes], slowdown: float
    ) -> SizeEffect:
        declared = self._profile.dimensions or inferred_dimensions(before + after)
        old, new = (_sizes_by_name(declared, sample) for sample in (before, after))
        changes = [
            DimensionChange(name, float(np.mean(sizes)), float(np.mean(new[name])))
            for name, sizes in old.items()
            if name in new and _differ(sizes, new[name])
        ]
        if not changes:
            return SizeEffect()

        def growth(change: DimensionChange) -> float:
            return math.log(max(change.after, 0.5) / max(change.before, 0.5))

        # Only a dimension that moved with the latency can be behind the change. Attention and
        # images take time in proportion to the square of a dimension, so allow for that.
        sign = math.copysign(1, slowdown - 1)
        change = max(changes, key=lambda each: sign * growth(each))
        most = 2 * sum({max(sign * growth(each), 0) for each in changes})
        return SizeEffect(change, explains=most > 0 and 2 * most >= abs(math.log(slowdown)))

    @cached_property
    def _sizes_vary(self) -> bool:
        profile = self._profile
        kept = self._sample(profile.minutes)
        for table in (profile.slow_table, profile.usual_table):
            kept += [table.input_shapes[at] for at, error in enumerate(table.error) if not error]
        known = [shapes for shapes in kept if shapes]
        return len(self._classes) > 1 or any(shapes != known[0] for shapes in known)


def _mean_ns(minutes: Sequence[MinuteRow]) -> float:
    runs = sum(row.latency.count for row in minutes)
    return max(sum(row.latency.total_ns for row in minutes) / runs, 1)


def _sizes_by_name(declared: Dimensions, sample: list[InputShapes]) -> dict[str, list[float]]:
    sizes = defaultdict(list)
    for shapes in sample:
        for name, size in free_dimensions(declared, shapes).items():
            sizes[name].append(float(size))
    return sizes


def _differ(before: list[float], after: list[float]) -> bool:
    low, high = sorted(float(np.mean(sizes)) for sizes in (before, after))
    error = math.sqrt(sum(float(np.var(sizes)) / len(sizes) for sizes in (before, after)))
    return high >= _DIMENSION_CHANGE * low and high - low > _STANDARD_ERRORS * error
