"""Statistics of a duration: its count, total, minimum, maximum and histogram."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opscope._errors import UsageError
from opscope._profile.columns import Column, frozen

# Buckets are numbered as in native/recorder/histogram.h. Saved files hold these numbers, so the
# numbering must never change.
_SUB_BUCKET_BITS = 5
BUCKET_COUNT = 40 << _SUB_BUCKET_BITS
_PARTS_OF_A_PERCENT = 10**12


class Histogram(NamedTuple):
    """The buckets that are in use, in ascending order, and how many samples each one holds."""

    buckets: Column
    counts: Column


_NO_HISTOGRAM = Histogram(frozen([]), frozen([]))


@dataclass(frozen=True, slots=True, eq=False)
class Stats:
    """An exact count, total, minimum and maximum, with a histogram for percentiles.

    With no samples, every figure but `count` and `total_ns` is `None`. `a + b` merges two.
    Another tool's profile may give only some of the figures, and the rest are then `None`.
    """

    count: int = 0
    total_ns: int = 0
    min_ns: int | None = None
    max_ns: int | None = None
    # Stats is public, and these fields are not. Other packages use the functions below the class.
    _buckets: Column = field(default_factory=lambda: _NO_HISTOGRAM.buckets, repr=False)
    _bucket_counts: Column = field(default_factory=lambda: _NO_HISTOGRAM.counts, repr=False)
    _median_ns: int | None = field(default=None, repr=False)

    @property
    def mean_ns(self) -> float | None:
        return self.total_ns / self.count if self.count else None

    def percentile(self, q: float) -> int | None:
        """The duration in nanoseconds that `q` percent of samples do not exceed, within 2%."""
        if not (isinstance(q, numbers.Real) and 0 <= float(q) <= 100):
            raise UsageError(f"a percentile must be between 0 and 100, not {q!r}")
        if self.min_ns is None or self.max_ns is None or not len(self._buckets):
            return (
                {0: self.min_ns, 50: self._median_ns, 100: self.max_ns}.get(int(q))
                if q % 50 == 0
                else None
            )
        below = np.cumsum(self._bucket_counts)
        # The float 99.9 is slightly above 99.9, which could select the next rank. So use integers.
        parts = round(float(q) * _PARTS_OF_A_PERCENT)
        rank = -(-parts * int(below[-1]) // (100 * _PARTS_OF_A_PERCENT))
        if rank <= 1:
            return self.min_ns
        if rank >= below[-1]:
            return self.max_ns
        return self._middle_ns(int(self._buckets[np.searchsorted(below, rank)]))

    def _middle_ns(self, bucket: int) -> int:
        """The middle of a bucket, limited to the range from the minimum to the maximum."""
        shift = max((bucket >> _SUB_BUCKET_BITS) - 1, 0)
        lowest = (bucket - (shift << _SUB_BUCKET_BITS)) << shift
        return min(max(lowest + ((1 << shift) >> 1), self.min_ns or 0), self.max_ns or 0)

    def __add__(self, other: "Stats") -> "Stats":
        return sum_stats([self, other]) if isinstance(other, Stats) else NotImplemented

    def _figures(self) -> tuple[int | None, ...]:
        return self.count, self.total_ns, self.min_ns, self.max_ns, self._median_ns

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Stats)
            and self._figures() == other._figures()
            and np.array_equal(self._buckets, other._buckets)
            and np.array_equal(self._bucket_counts, other._bucket_counts)
        )

    def __hash__(self) -> int:
        return hash(self._figures())


def make_stats(
    count: int,
    total_ns: int,
    min_ns: int | None = None,
    max_ns: int | None = None,
    histogram: Histogram = _NO_HISTOGRAM,
    stated_median_ns: int | None = None,
) -> Stats:
    return Stats(count, total_ns, min_ns, max_ns, *histogram, stated_median_ns)


def histogram_of(stats: Stats) -> Histogram:
    return Histogram(stats._buckets, stats._bucket_counts)


def stated_median_of(stats: Stats) -> int | None:
    """Return the median that an imported file gives in place of a histogram, if any."""
    return stats._median_ns


def bucket_of(durations_ns: Column) -> Column:
    shift = np.maximum(np.frexp(durations_ns)[1] - 1 - _SUB_BUCKET_BITS, 0).astype(np.int64)
    buckets = (shift << _SUB_BUCKET_BITS) + (durations_ns >> shift)
    return frozen(np.minimum(buckets, BUCKET_COUNT - 1))


def stats_of_durations(durations_ns: Column) -> Stats:
    if not len(durations_ns):
        return Stats()
    histogram = Histogram(*map(frozen, np.unique(bucket_of(durations_ns), return_counts=True)))
    total_ns, min_ns, max_ns = (int(of(durations_ns)) for of in (np.sum, np.min, np.max))
    return make_stats(len(durations_ns), total_ns, min_ns, max_ns, histogram)


def sum_stats(parts: Sequence[Stats]) -> Stats:
    """Add up statistics. If a part has samples but lacks a figure, the sum lacks it too."""
    filled = [part for part in parts if part.count]
    counts = np.zeros(BUCKET_COUNT, np.int64)
    if all(len(part._buckets) for part in filled):
        for part in parts:
            counts[part._buckets] += part._bucket_counts
    minima = [part.min_ns for part in parts if part.min_ns is not None]
    maxima = [part.max_ns for part in parts if part.max_ns is not None]
    return make_stats(
        sum(part.count for part in parts),
        sum(part.total_ns for part in parts),
        min(minima, default=None) if all(p.min_ns is not None for p in filled) else None,
        max(maxima, default=None) if all(p.max_ns is not None for p in filled) else None,
        _used_buckets(counts),
        filled[0]._median_ns if len(filled) == 1 else None,
    )


def stats_since(now: Stats, earlier: Stats) -> Stats | None:
    """Return statistics of the samples that were added after `earlier`.

    The result is None if `now` lacks some of the samples in `earlier`. The minimum and the maximum
    of the new samples are known only to the nearest bucket.
    """
    if now.count < earlier.count or (_bucket_differences(now, earlier) < 0).any():
        return None
    return subtract_stats(now, earlier)


def _bucket_differences(now: Stats, earlier: Stats) -> Column:
    counts = np.zeros(BUCKET_COUNT, np.int64)
    if all(len(each._buckets) for each in (now, earlier) if each.count):
        counts[now._buckets] += now._bucket_counts
        counts[earlier._buckets] -= earlier._bucket_counts
    return counts


def subtract_stats(now: Stats, earlier: Stats) -> Stats:
    """Like `stats_since`, but no figure goes below zero.

    A histogram that was read during a run may hold one sample more than its count says.
    """
    if not earlier.count or now.count <= earlier.count:
        return Stats() if earlier.count else now
    histogram = _used_buckets(np.maximum(_bucket_differences(now, earlier), 0))
    used = histogram.buckets.tolist()
    min_ns, max_ns = (now._middle_ns(used[end]) if used else None for end in (0, -1))
    count, total_ns = now.count - earlier.count, max(now.total_ns - earlier.total_ns, 0)
    return make_stats(count, total_ns, min_ns, max_ns, histogram)


def _used_buckets(counts: Column) -> Histogram:
    buckets = np.flatnonzero(counts)
    return Histogram(frozen(buckets), frozen(counts[buckets]))
