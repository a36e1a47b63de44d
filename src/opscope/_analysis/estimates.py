"""Means over the least disturbed runs, with the data to judge their noise.

Spikes and warm-up distort a mean. The medians of the operators do not add up to the median of the
run. So whole runs are selected by their duration, and every figure is a mean over those same runs.

A "part" is whatever is estimated: an operator's own time, the remainder, or a group's time.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope._analysis.proportions import Floats
from opscope._profile.columns import Column
from opscope._profile.stats import Stats, histogram_of

STRETCHES = 5
"""The runs are split into this many consecutive stretches, to measure how far their times drift."""
# The typical run is the mean of the runs between these quantiles of duration. The range is low
# because other work on the machine can only make a run slower.
_LOW_QUANTILE, _HIGH_QUANTILE = 0.1, 0.5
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
    by_stretch: Floats  # A row like `ns` for each stretch.

    @classmethod
    def of_totals(cls, ns: Sequence[float], error_ns: Sequence[float]) -> "Estimates":
        values = np.array(ns, float)
        return cls(values, np.array(error_ns, float), np.tile(values, (STRETCHES, 1)))

    def __add__(self, other: "Estimates") -> "Estimates":
        error_ns = np.hypot(self.error_ns, other.error_ns)
        return Estimates(self.ns + other.ns, error_ns, self.by_stretch + other.by_stretch)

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


class RunWeights:
    """The weight of each run in the typical run, and in the typical run of its own stretch.

    A run is ranked only within its group. Otherwise runs with large inputs would look like spikes.
    """

    def __init__(self, groups: Sequence[Column], shares: Sequence[float], ns: Floats) -> None:
        """`groups` has each group's rows. `ns` has the time to rank by, for each row."""
        self.rows = rows = np.concatenate(groups)
        kind = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        of_kind, share = np.bincount(kind)[kind], np.array(shares, float)[kind]
        stretch = _ranks(kind, rows) * STRETCHES // of_kind

        self.weight, self._weight_in_stretch, self._weight_in_all = np.zeros((3, len(ns)))
        self._stretch, self.group = np.zeros((2, len(ns)), np.int64)
        self._stretch[rows], self.group[rows] = stretch, kind
        self.weight[rows] = share * _weights(kind, ns[rows])
        # A group with too few runs to fill the stretches counts the same in all of them.
        is_few = of_kind < STRETCHES
        self._weight_in_all[rows] = self.weight[rows] * is_few
        in_stretch = share * _weights(kind * STRETCHES + stretch, ns[rows])
        self._weight_in_stretch[rows] = in_stretch * ~is_few

    def estimates(self, run: Column, part: Column, ns: Column | Floats, parts: int) -> Estimates:
        """Return the weighted mean of each part.

        `run`, `part` and `ns` are parallel arrays. Each entry adds `ns` to one part of the run in
        one row of the table. `parts` is the number of parts.
        """
        by_stretch = np.bincount(
            self._stretch[run] * parts + part, ns * self._weight_in_stretch[run], STRETCHES * parts
        ).reshape(STRETCHES, parts) + np.bincount(part, ns * self._weight_in_all[run], parts)
        whole = np.bincount(part, ns * self.weight[run], parts).astype(np.float64)
        return Estimates(
            whole, self._standard_error(run, part, ns, parts), by_stretch.astype(float)
        )

    def _standard_error(self, run: Column, part: Column, ns: Column | Floats, parts: int) -> Floats:
        """Return the standard error of each part's weighted mean.

        The error is large if a few spikes make up much of the mean, as on a busy machine.
        """
        is_counted = self.weight[run] > 0
        cells, cell = np.unique(run[is_counted] * parts + part[is_counted], return_inverse=True)
        in_run, (run, part) = np.bincount(cell, ns[is_counted]), np.divmod(cells, parts)
        # Each run is compared with the mean of its own group. The table of runs by parts is sparse,
        # so (x - mean)**2 is expanded to x * (x - 2 * mean) + mean**2. The first term is zero for
        # an absent cell.
        weight, kind = self.weight[run], self.group[run]
        groups, group = np.unique(kind * parts + part, return_inverse=True)
        mean = np.bincount(group, weight * in_run / np.bincount(self.group, self.weight)[kind])
        squares = np.bincount(self.group, self.weight**2)[groups // parts]
        variance = np.bincount(part, weight**2 * in_run * (in_run - 2 * mean[group]), parts)
        error_ns: Floats = np.sqrt(
            np.maximum(variance + np.bincount(groups % parts, squares * mean**2, parts), 0)
        )
        return error_ns


def _ranks(group: Column, values: Column | Floats) -> Column:
    """Return the rank of each value within its group, counting from 0."""
    order = np.lexsort((values, group))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return ranks


def _weights(group: Column, duration_ns: Floats) -> Floats:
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


def from_totals(latency: Stats) -> tuple[float, float]:
    """Return the typical time and its error, from lifetime statistics."""
    ranks = np.linspace(_LOW_QUANTILE, _HIGH_QUANTILE, 41).tolist()
    known = [ns for rank in ranks if (ns := latency.percentile(100 * rank)) is not None]
    if not known or not len(histogram_of(latency).buckets):
        return latency.total_ns / latency.count, 0
    return float(np.mean(known)), float(np.std(known))
