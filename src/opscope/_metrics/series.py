"""Turns one model's counters into the values of Prometheus series, which must never go down."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from opscope._profile.counters import Counters
from opscope._profile.shape_classes import OTHER
from opscope._profile.stats import bucket_of, histogram_of
from opscope._words import printable

# The edges of the latency histogram: four for each doubling, from 1 us to 69 s. Each one is also an
# edge of the recorder's buckets, so the counts are exact.
EDGES_NS = np.array([quarters << shift for shift in range(8, 34) for quarters in range(4, 8)])
EDGES_NS = np.append(EDGES_NS, 1 << 36)
_FIRST_BUCKETS_ABOVE = bucket_of(EDGES_NS)

# Runs count as lost for good once they have been missing for this many seconds and for this many
# readings.
PATIENCE_S = 60
PATIENCE_READINGS = 3

# Each worker has its own classes, so a model can have more than one recording holds.
MAX_CLASSES = 63

Key = tuple[str, tuple[str, ...]]
"""The kind of value that is counted, and the values of its labels."""
Values = Counter[Key]


def bucket_key(index: int) -> Key:
    """Return the key of one bucket of the latency histogram.

    The bucket counts the runs from `EDGES_NS[index - 1]` up to, but not including,
    `EDGES_NS[index]`. The first bucket has no lower edge, and the last has no upper edge.
    """
    return "bucket", (str(index),)


@dataclass
class _Shortfall:
    """The amounts that went missing from a reading, when, and for how many readings so far."""

    values: Values
    since_s: float
    readings: int = 0


class Series:
    """The values of one model's series, updated from each reading of its counters.

    A reading is too low when a worker's file was skipped or deleted. The values then stay where
    they were, so that a file that comes back is not counted twice. If the file does not come back,
    the missing amounts are added to every later reading, so that the values can rise again.
    """

    def __init__(self, max_operators: int, with_classes: bool = False) -> None:
        self.values = Values()
        self._with_classes = with_classes
        self._classes_with_series: set[str] = set()
        self._max_operators = max_operators
        self._operators_with_series: set[tuple[str, ...]] = set()
        self._lost = Values()
        self._shortfall: _Shortfall | None = None

    def update(self, counters: Counters, now_s: float) -> None:
        reading = _of_runs(counters)
        reading.update(self._of_operators(counters))
        if self._with_classes:
            reading.update(self._of_classes(counters))
        reading.update(self._lost)
        missing = self.values - reading
        # Only the counts of runs show that data is missing. An operator's own time can also fall
        # when its children overlap.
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
            # The costliest operators get their own series first. An operator never loses its
            # series. Otherwise the number of series that Prometheus has seen could pass the limit.
            if calls and len(self._operators_with_series) < self._max_operators:
                self._operators_with_series.add(labels)
            if labels in self._operators_with_series:
                values["operator_calls", labels] += calls
                values["operator_ns", labels] += self_ns
        return values

    def _of_classes(self, counters: Counters) -> Values:
        values = Values()
        for label in sorted(counters.class_runs, key=lambda each: -counters.class_ns.get(each, 0)):
            if not (runs := counters.class_runs[label]):
                continue
            # Like an operator, a class never loses its series.
            if label != OTHER and len(self._classes_with_series) < MAX_CLASSES:
                self._classes_with_series.add(label)
            labels = (printable(label) if label in self._classes_with_series else OTHER,)
            values["class_runs", labels] += runs
            values["class_ns", labels] += counters.class_ns.get(label, 0)
        return values


def _of_runs(counters: Counters) -> Values:
    latency = counters.latency
    values = Values()
    values["runs", ()] = latency.count
    values["failed", ()] = counters.failed_runs
    # Only a model on an accelerator has these two series.
    for kind, runs in (
        ("launch_only", counters.launch_only_runs),
        ("replayed", counters.replayed_runs),
    ):
        if runs:
            values[kind, ()] = runs
    values["runs_ns", ()] = latency.total_ns
    histogram = histogram_of(latency)
    indices = np.searchsorted(_FIRST_BUCKETS_ABOVE, histogram.buckets, side="right")
    for index, count in zip(indices.tolist(), histogram.counts.tolist(), strict=True):
        values[bucket_key(index)] += count
    return values
