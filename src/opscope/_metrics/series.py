"""One model's counters as the values of series, which never go down."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from opscope._profile.counters import Counters
from opscope._profile.stats import bucket_of, histogram_of
from opscope._words import printable

# Four to an octave, from 1 us to 69 s. Each is an edge of the recorder's own buckets.
EDGES_NS = np.array([quarters << shift for shift in range(8, 34) for quarters in range(4, 8)])
EDGES_NS = np.append(EDGES_NS, 1 << 36)
_FIRST_BUCKETS_ABOVE = bucket_of(EDGES_NS)

# What has been missing for this long, in this many readings, is taken to be gone for good.
PATIENCE_S = 60
PATIENCE_READINGS = 3

Key = tuple[str, tuple[str, ...]]
"""What is counted, and the values of its labels."""
Values = Counter[Key]


def bucket_key(index: int) -> Key:
    """Of the runs that are shorter than `EDGES_NS[index]`, and than no edge before it."""
    return "bucket", (str(index),)


@dataclass
class _Shortfall:
    values: Values
    since_s: float
    readings: int = 0


class Series:
    """Follows one model from reading to reading.

    A reading falls short when a file is skipped, or deleted. Values are then held, so that a file
    that comes back is not counted twice. If it stays away, they go on from where they were held.
    """

    def __init__(self, max_operators: int) -> None:
        self.values = Values()
        self._max_operators = max_operators
        self._operators_with_series: set[tuple[str, ...]] = set()
        self._lost = Values()
        self._shortfall: _Shortfall | None = None

    def update(self, counters: Counters, now_s: float) -> None:
        reading = _of_runs(counters)
        reading.update(self._of_operators(counters))
        reading.update(self._lost)
        missing = self.values - reading
        # Only runs tell: an operator's own time can fall by itself, when its children overlap.
        if not any(kind in ("runs", "bucket") for kind, _ in missing):
            self._shortfall = None
        else:
            shortfall = self._shortfall = self._shortfall or _Shortfall(missing, now_s)
            shortfall.readings += 1
            if shortfall.readings >= PATIENCE_READINGS and now_s - shortfall.since_s >= PATIENCE_S:
                self._lost.update(shortfall.values)
                reading.update(shortfall.values)
                self._shortfall = None
        for key, value in reading.items():
            self.values[key] = max(self.values[key], value)

    def _of_operators(self, counters: Counters) -> Values:
        values = Values()
        for at in np.argsort(-counters.operator_self_ns, kind="stable").tolist():
            labels = tuple(map(printable, counters.operators[at]))
            calls, self_ns = int(counters.operator_calls[at]), int(counters.operator_self_ns[at])
            values["type_calls", labels[1:]] += calls
            values["type_ns", labels[1:]] += self_ns
            # A place is never taken back, or the series ever seen would have no bound.
            if calls and len(self._operators_with_series) < self._max_operators:
                self._operators_with_series.add(labels)
            if labels in self._operators_with_series:
                values["operator_calls", labels] += calls
                values["operator_ns", labels] += self_ns
        return values


def _of_runs(counters: Counters) -> Values:
    latency = counters.latency
    values = Values()
    values["runs", ()] = latency.count
    values["failed", ()] = counters.failed_runs
    values["runs_ns", ()] = latency.total_ns
    histogram = histogram_of(latency)
    indices = np.searchsorted(_FIRST_BUCKETS_ABOVE, histogram.buckets, side="right")
    for index, count in zip(indices.tolist(), histogram.counts.tolist(), strict=True):
        values[bucket_key(index)] += count
    return values
