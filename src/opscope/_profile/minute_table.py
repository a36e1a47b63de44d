"""Minutes of history as matrices, for the readers of folders and saves.

A `ProfileData` holds its minutes as `MinuteRow`s (history.py). A fleet has too many minutes to add
them up in that form, one at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opscope._profile.columns import ABSENT, Column, frozen, present
from opscope._profile.history import SUBSET_COUNT, MinuteRow, Subsets
from opscope._profile.stats import BUCKET_COUNT, Histogram, histogram_of, make_stats

# The columns of `figures` are the number of runs, their total time, the number of runs whose
# minute has no Subsets, and then the Subsets.
COUNT = 0
FIGURES = 3 + SUBSET_COUNT


@dataclass(frozen=True, eq=False)
class MinuteTable:
    """Each array has a row for each minute, except for the three `bucket` arrays."""

    number: Column
    figures: Column
    min_ns: Column
    max_ns: Column
    operator_calls: Column
    operator_ns: Column
    class_runs: Column
    # An item for each bucket that is in use, sorted by row and then by bucket.
    bucket_row: Column
    bucket: Column
    bucket_count: Column
    class_labels: Sequence[str]

    @classmethod
    def of(cls, rows: Sequence[MinuteRow], operator_count: int) -> "MinuteTable":
        labels = list(dict.fromkeys(label for row in rows for label in row.class_runs))
        histograms = [histogram_of(row.latency) for row in rows]

        def matrix(values: Sequence[Any], width: int) -> Column:
            return frozen(values).reshape(len(rows), width)

        def figures(row: MinuteRow) -> tuple[int, ...]:
            count, lacks_subsets = row.latency.count, row.subsets is None
            return count, row.latency.total_ns, count * lacks_subsets, *(row.subsets or Subsets())

        def optional(values: Sequence[int | None]) -> Column:
            return frozen([ABSENT if value is None else value for value in values])

        return cls(
            frozen([row.number for row in rows]),
            matrix(list(map(figures, rows)), FIGURES),
            optional([row.latency.min_ns for row in rows]),
            optional([row.latency.max_ns for row in rows]),
            matrix([row.operator_calls for row in rows], operator_count),
            matrix([row.operator_ns for row in rows], operator_count),
            matrix([[row.class_runs.get(x, 0) for x in labels] for row in rows], len(labels)),
            np.repeat(np.arange(len(rows)), frozen([len(each.buckets) for each in histograms])),
            np.concatenate([frozen([]), *(each.buckets for each in histograms)]),
            np.concatenate([frozen([]), *(each.counts for each in histograms)]),
            labels,
        )

    def rows(self) -> tuple[MinuteRow, ...]:
        bounds = np.searchsorted(self.bucket_row, np.arange(len(self.number) + 1)).tolist()

        def row(at: int) -> MinuteRow:
            count, total_ns, lacks_subsets, *subsets = self.figures[at].tolist()
            used = slice(bounds[at], bounds[at + 1])
            histogram = Histogram(frozen(self.bucket[used]), frozen(self.bucket_count[used]))
            extremes = present(int(self.min_ns[at])), present(int(self.max_ns[at]))
            class_runs = zip(self.class_labels, self.class_runs[at].tolist(), strict=True)
            return MinuteRow(
                int(self.number[at]),
                make_stats(count, total_ns, *extremes, histogram),
                frozen(self.operator_calls[at]),
                frozen(self.operator_ns[at]),
                {label: runs for label, runs in class_runs if runs},
                None if lacks_subsets else Subsets(*subsets),
            )

        return tuple(map(row, range(len(self.number))))

    def between(self, since: int, until: int) -> "MinuteTable":
        """Return the minutes from `since` up to, but not including, `until`."""
        start, end = np.searchsorted(self.number, [since, max(since, until)]).tolist()
        rows, used = slice(start, end), slice(*np.searchsorted(self.bucket_row, [start, end]))
        return MinuteTable(
            self.number[rows],
            self.figures[rows],
            self.min_ns[rows],
            self.max_ns[rows],
            self.operator_calls[rows],
            self.operator_ns[rows],
            self.class_runs[rows],
            self.bucket_row[used] - start,
            self.bucket[used],
            self.bucket_count[used],
            self.class_labels,
        )

    def moved(self, positions: Column, operator_count: int) -> "MinuteTable":
        """Move each operator's values to its position among `operator_count` operators."""
        if np.array_equal(positions, np.arange(operator_count)):
            return self
        calls, ns = np.zeros((2, len(self.number), operator_count), np.int64)
        calls[:, positions], ns[:, positions] = self.operator_calls, self.operator_ns
        return replace(self, operator_calls=calls, operator_ns=ns)

    def total(self) -> "MinuteTable":
        """Return the sum of all the minutes, as one row numbered 0. The table must not be empty."""
        counts = np.bincount(self.bucket, self.bucket_count, BUCKET_COUNT).astype(np.int64)
        used = np.flatnonzero(counts)
        return MinuteTable(
            frozen([0]),
            self.figures.sum(axis=0, keepdims=True),
            self.min_ns.min(keepdims=True),
            self.max_ns.max(keepdims=True),
            self.operator_calls.sum(axis=0, keepdims=True),
            self.operator_ns.sum(axis=0, keepdims=True),
            self.class_runs.sum(axis=0, keepdims=True),
            used * 0,
            used,
            counts[used],
            self.class_labels,
        )


def summed(tables: Sequence[MinuteTable]) -> MinuteTable:
    """Add up the rows of the same minute. A table may lack the last operators of another."""
    number = np.unique(np.concatenate([table.number for table in tables]))
    labels = list(dict.fromkeys(label for table in tables for label in table.class_labels))
    label_numbers = {label: at for at, label in enumerate(labels)}
    operator_count = max(table.operator_ns.shape[1] for table in tables)
    # The histograms are added up in a matrix that has only the range of buckets in use.
    lowest = min(int(table.bucket.min(initial=BUCKET_COUNT)) for table in tables)
    highest = max(int(table.bucket.max(initial=lowest)) for table in tables)
    figures, calls, ns, class_runs, counts = (
        np.zeros((len(number), width), np.int64)
        for width in (FIGURES, operator_count, operator_count, len(labels), highest + 1 - lowest)
    )
    min_ns, max_ns = (np.full(len(number), start) for start in (np.iinfo(np.int64).max, ABSENT))
    for table in tables:
        rows, width = np.searchsorted(number, table.number), table.operator_ns.shape[1]
        figures[rows] += table.figures
        # Minutes mostly follow each other, and a slice is several times faster than an index.
        is_consecutive = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        places = slice(rows[0], rows[-1] + 1) if is_consecutive else rows
        min_ns[rows] = np.minimum(min_ns[rows], table.min_ns)
        max_ns[rows] = np.maximum(max_ns[rows], table.max_ns)
        calls[places, :width] += table.operator_calls
        ns[places, :width] += table.operator_ns
        columns = frozen([label_numbers[label] for label in table.class_labels])
        class_runs[rows[:, None], columns] += table.class_runs
        counts[rows[table.bucket_row], table.bucket - lowest] += table.bucket_count
    row, bucket = counts.nonzero()
    histograms = row, bucket + lowest, counts[row, bucket]
    return MinuteTable(number, figures, min_ns, max_ns, calls, ns, class_runs, *histograms, labels)
