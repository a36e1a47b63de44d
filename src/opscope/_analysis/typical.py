"""Estimates a profile's typical run for `diff`: its duration, its parts, and their noise.

Spikes and warm-up distort a mean. The medians of the operators do not add up to the median of the
run. So whole runs are selected by their duration, and every figure is a mean over those same runs.

A "part" is one operator's own time, or the remainder. A "kind" is a number that is the same for all
runs with the same input shapes.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.disturbance import disturbance
from opscope._analysis.proportions import Floats, medians
from opscope._descriptors import backend_named
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable, run_of_each_event
from opscope._profile.runs import Novelty, ShapesKey, shapes_key
from opscope._profile.stats import Stats, histogram_of

STRETCHES = 5
"""The runs are split into this many consecutive stretches, to measure how far their times drift."""
# The typical run is the mean of the runs between these quantiles of duration. The range is low
# because other work on the machine can only make a run slower.
_LOW_QUANTILE, _HIGH_QUANTILE = 0.1, 0.5
_MIN_RUNS_OF_A_SHAPE = 2 * STRETCHES
_MIN_RUNS_IN_RING = 20
# Scales a median absolute deviation (MAD) to the standard deviation of a normal distribution.
_MAD_TO_STANDARD_DEVIATION = 1.4826


def summed(values: Floats, groups: Sequence[Sequence[int]]) -> Floats:
    """Sum `values` along the last axis, once for each group of positions."""
    parts = np.fromiter(itertools.chain.from_iterable(groups), np.int64)
    group = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    sums = [np.bincount(group, row[parts], len(groups)) for row in np.atleast_2d(values)]
    return np.array(sums, np.float64).reshape(*values.shape[:-1], len(groups))


@dataclass(frozen=True, slots=True, eq=False)
class Estimates:
    """The estimated nanoseconds per run of each part, with the data to judge their noise."""

    ns: Floats
    error_ns: Floats  # The standard error of each value in `ns`.
    by_stretch: Floats  # A row like `ns` for each stretch. One row of zeros if made from totals.

    @classmethod
    def of_totals(cls, ns: Sequence[float], error_ns: Sequence[float]) -> "Estimates":
        return cls(np.array(ns, float), np.array(error_ns, float), np.zeros((1, len(ns))))

    def sums(self, groups: Sequence[Sequence[int]]) -> "Estimates":
        """Return an estimate for the sum of each group of parts."""
        sums = summed(np.array([self.ns, self.error_ns**2, *self.by_stretch]), groups)
        return Estimates(sums[0], np.sqrt(sums[1]), sums[2:])

    @property
    def deviation_ns(self) -> Floats:
        """The larger of the standard error and the deviation between the stretches.

        More runs reduce the standard error, but they do not reduce the drift in a machine's speed.
        """
        apart_ns = np.abs(self.by_stretch - np.median(self.by_stretch, axis=0))
        wander_ns = _MAD_TO_STANDARD_DEVIATION * np.median(apart_ns, axis=0)
        deviation_ns: Floats = np.maximum(wander_ns, self.error_ns)
        return deviation_ns


@dataclass(frozen=True, slots=True, eq=False)
class Typical:
    """One profile's typical run, and the other facts that `changes.compare` needs about it."""

    runs: int  # The number of runs that `run` was estimated from.
    run: Estimates  # A single value: the duration of the run.
    parts: Estimates  # Each operator's own time, and then the remainder.
    is_whole: bool  # True if `run` is a measured duration. False if it is the sum of the operators.
    # True if no run with all its events was kept, and some of `parts` are plain means.
    has_means: bool
    # The number of runs with each set of input shapes.
    shapes: Counter[ShapesKey]
    median_ns: dict[ShapesKey, float]  # The median duration for each common set of input shapes.
    # The slowdown factor from `disturbance.disturbance`.
    disturbance: float | None
    median_parts_ns: Floats | None  # The median of each of `parts`, if enough runs were timed.


def typical(profile: ProfileData, *, whole: bool) -> Typical:
    """Estimate the typical run. If `whole` is false, a run counts as the sum of its operators."""
    table = profile.run_table
    rows = _filter_if_any_remain(
        np.flatnonzero([error is None for error in table.error]), table.novelty != Novelty.FIRST_RUN
    )
    kinds: dict[ShapesKey, int] = {}
    kind = np.zeros(len(table.id), np.int64)
    kind[rows] = [
        kinds.setdefault(shapes_key(table.input_shapes[at]), len(kinds)) for at in rows.tolist()
    ]
    shapes = Counter(dict(zip(kinds, np.bincount(kind[rows]).tolist(), strict=True)))
    by_kind = np.split(
        table.duration_ns[rows][np.argsort(kind[rows])], np.cumsum(list(shapes.values()), dtype=int)
    )
    by_shape = {
        each: float(np.median(durations_ns))
        for each, durations_ns in zip(kinds, by_kind, strict=False)
        if len(durations_ns) >= _MIN_RUNS_OF_A_SHAPE
    }

    timed = rows[(table.event_count[rows] > 0) & (table.truncated[rows] == 0)]
    if len(timed):
        weights = _RunWeights(table, timed, kind)
        times = _own_times(profile, timed)
        parts, has_means, medians_ns = weights.estimates(*times), False, medians(timed, *times)
        alike = timed[kind[timed] == np.bincount(kind[timed]).argmax()]
        slowdown = disturbance(profile, alike, weights.weight)
    else:
        (parts, has_means), slowdown, medians_ns = _parts_from_totals(profile), None, None
    if not (whole and profile.latency.count):
        run = parts.sums([range(len(profile.operators))])
        runs = len(timed) or profile.timed_runs
        return Typical(runs, run, parts, False, has_means, shapes, by_shape, slowdown, medians_ns)

    if backend_named(profile.backend).timing_slows_runs:
        rows = _filter_if_any_remain(rows, table.sampled == 0)
    if len(rows) and not (len(rows) < _MIN_RUNS_IN_RING and _was_mostly_overwritten(profile)):
        weights = _RunWeights(table, rows, kind)
        runs, run = (
            len(rows),
            weights.estimates(rows, np.zeros_like(rows), table.duration_ns[rows], 1),
        )
    else:
        runs, run = profile.latency.count, _run_from_totals(profile.latency)
    return Typical(runs, run, parts, True, has_means, shapes, by_shape, slowdown, medians_ns)


def _filter_if_any_remain(rows: Column, is_wanted: NDArray[np.bool_]) -> Column:
    return rows[is_wanted[rows]] if is_wanted[rows].any() else rows


def _was_mostly_overwritten(profile: ProfileData) -> bool:
    return profile.overwritten_runs > len(profile.run_table.id)


class _RunWeights:
    """The weight of each run in the typical run, and in the typical run of its own stretch.

    A run is ranked only among the runs with the same input shapes. Otherwise runs with large inputs
    would look like spikes.
    """

    def __init__(self, table: RunTable, rows: Column, kind: Column) -> None:
        kind = kind[rows]
        is_common = np.bincount(kind)[kind] >= _MIN_RUNS_OF_A_SHAPE
        kind = np.where(is_common, kind + 1, 0)
        # Runs with rare shapes share kind 0. If there are too few, they join the largest kind.
        if np.count_nonzero(~is_common) < STRETCHES:
            kind[~is_common] = np.bincount(kind).argmax()
        of_kind = np.bincount(kind)[kind]
        self._stretches = min(STRETCHES, len(rows))
        stretch = _ranks(kind, rows) * self._stretches // of_kind
        duration_ns, share = table.duration_ns[rows], of_kind / len(rows)

        self.weight, self._weight_in_stretch = np.zeros((2, len(table.id)))
        self._stretch, self._kind = np.zeros((2, len(table.id)), np.int64)
        self.weight[rows] = share * _weights(kind, duration_ns)
        self._weight_in_stretch[rows] = share * _weights(kind * STRETCHES + stretch, duration_ns)
        self._stretch[rows], self._kind[rows] = stretch, kind

    def estimates(self, run: Column, part: Column, ns: Column, parts: int) -> Estimates:
        """Return the weighted mean of each part.

        `run`, `part` and `ns` are parallel arrays. Each entry adds `ns` to one part of the run in
        one row of the table. `parts` is the number of parts.
        """
        by_stretch = np.bincount(
            self._stretch[run] * parts + part,
            ns * self._weight_in_stretch[run],
            self._stretches * parts,
        ).reshape(self._stretches, parts)
        whole = np.bincount(part, ns * self.weight[run], parts).astype(np.float64)
        return Estimates(
            whole, self._standard_error(run, part, ns, parts), by_stretch.astype(float)
        )

    def _standard_error(self, run: Column, part: Column, ns: Column, parts: int) -> Floats:
        """Return the standard error of each part's weighted mean.

        The error is large if a few spikes make up much of the mean, as on a busy machine.
        """
        is_counted = self.weight[run] > 0
        cells, cell = np.unique(run[is_counted] * parts + part[is_counted], return_inverse=True)
        in_run, (run, part) = np.bincount(cell, ns[is_counted]), np.divmod(cells, parts)
        # Each run is compared with the mean of its own kind. The table of runs by parts is sparse,
        # so (x - mean)**2 is expanded to x * (x - 2 * mean) + mean**2. The first term is zero for
        # an absent cell.
        weight, kind = self.weight[run], self._kind[run]
        groups, group = np.unique(kind * parts + part, return_inverse=True)
        mean = np.bincount(group, weight * in_run / np.bincount(self._kind, self.weight)[kind])
        squares = np.bincount(self._kind, self.weight**2)[groups // parts]
        variance = np.bincount(part, weight**2 * in_run * (in_run - 2 * mean[group]), parts)
        error_ns: Floats = np.sqrt(
            np.maximum(variance + np.bincount(groups % parts, squares * mean**2, parts), 0)
        )
        return error_ns


def _ranks(group: Column, values: Column) -> Column:
    """Return the rank of each value within its group, counting from 0."""
    order = np.lexsort((values, group))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return ranks


def _weights(group: Column, duration_ns: Column) -> Floats:
    """Return each run's weight. The weights in each group add up to 1.

    Runs outside the range of quantiles get no weight. A run on the edge gets a partial weight.
    """
    rank, count = _ranks(group, duration_ns), np.bincount(group)[group]
    return _overlap(rank / count, (rank + 1) / count)


def _overlap(start: Floats, end: Floats) -> Floats:
    inside: Floats = np.clip(end, _LOW_QUANTILE, _HIGH_QUANTILE) - np.clip(
        start, _LOW_QUANTILE, _HIGH_QUANTILE
    )
    return inside / (_HIGH_QUANTILE - _LOW_QUANTILE)


def _own_times(profile: ProfileData, timed: Column) -> tuple[Column, Column, Column, int]:
    """Return the runs' own times as the arguments of `_RunWeights.estimates`."""
    table, tree = profile.run_table, profile.tree
    run = run_of_each_event(table.event_count)
    part, ns = tree.own_time_terms(table.event_operator, table.event_duration_ns)
    # The whole duration of each timed run is one more term, which belongs to the remainder.
    return (
        np.concatenate([run, run, timed]),
        np.concatenate([part, np.full(len(timed), tree.run_position)]),
        np.concatenate([ns, table.duration_ns[timed]]),
        tree.run_position + 1,
    )


def _parts_from_totals(profile: ProfileData) -> tuple[Estimates, bool]:
    """Estimate the parts from lifetime statistics. Also return whether any estimate is a mean.

    An operator's median is used if it is known, and the operator has no children and is called once
    per run. Otherwise the operator's mean own time is used.
    """
    runs = max(profile.timed_runs, 1)
    ns, error_ns, has_means = [], [], False
    for at, operator in enumerate(profile.operators):
        time, median_ns = operator.time, operator.time.percentile(50)
        if median_ns is not None and time.count == runs and not profile.tree.children[at]:
            ns.append(float(median_ns))
        else:
            ns.append(operator.self_ns / runs)
            has_means = runs > 1
        # The further the mean is from the median, the larger the error is taken to be.
        skew_ns = 0 if median_ns is None else abs(time.total_ns - median_ns * time.count) / runs
        error_ns.append(min(skew_ns, abs(ns[-1])) / 4)
    ns.append((profile.remainder_ns or 0) / runs)
    return Estimates.of_totals(ns, [*error_ns, 0]), has_means


def _run_from_totals(latency: Stats) -> Estimates:
    ranks = np.linspace(_LOW_QUANTILE, _HIGH_QUANTILE, 41).tolist()
    known = [ns for rank in ranks if (ns := latency.percentile(100 * rank)) is not None]
    if not len(histogram_of(latency).buckets):
        return Estimates.of_totals([latency.total_ns / latency.count], [0])
    return Estimates.of_totals([float(np.mean(known))], [float(np.std(known))])
