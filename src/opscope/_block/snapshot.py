"""Turns the columns of a native snapshot into a ProfileData, or into Counters.

native/reader/snapshot.h lists the columns. They come from `Recorder.snapshots` for a session in
this process (_capture/capture.py), or from `read_block` for a file (_folder/recordings.py).
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opscope import _native
from opscope._block.classes import class_labels
from opscope._block.described_runs import described_runs
from opscope._block.metadata import Metadata
from opscope._block.operator_table import OperatorTable
from opscope._block.run_store import RunStore, host_names
from opscope._profile.columns import ABSENT, Column, LazySequence, frozen, present
from opscope._profile.counters import Counters, OperatorKey
from opscope._profile.data import ProfileData
from opscope._profile.dimensions import Dimensions
from opscope._profile.history import MINUTE_NS, SUBSET_COUNT, MinuteRow, Subsets, by_minute
from opscope._profile.operator import Operator, TimedOn, link_operators
from opscope._profile.origins import Origin
from opscope._profile.run_table import RunTable
from opscope._profile.runs import RunInFlight
from opscope._profile.shape_classes import ClassRow, by_label
from opscope._profile.stats import Histogram, Stats, make_stats
from opscope._profile.tree import OperatorTree
from opscope._profile.window import EARLIEST, Reach
from opscope._words import text_of

_RUNS = _native.RUN_SERIES  # The series of whole runs. An operator's series is its id plus one.
# A run in flight is shown once it has taken this long, and twice as long as usual.
_HANGING_NS = 100_000_000
# A block notes about once a second that it is in use. Its last run ended within this time of that.
_USE_NOTED_NS = 2 * 10**9


class _Distributions:
    """The minimum, maximum and histogram of each of several series."""

    def __init__(self, columns: Mapping[str, Column], extremes: str, histograms: str) -> None:
        self._min_ns, self._max_ns = (columns[f"{extremes}.{end}_ns"] for end in ("min", "max"))
        self._buckets, self._counts = (columns[f"{histograms}.{x}"] for x in ("bucket", "count"))
        self._bounds = np.cumsum(np.concatenate([[0], columns[f"{histograms}.size"]]))

    def stats(self, series: int, count: int, total_ns: int) -> Stats:
        if not count:
            return Stats()
        used = slice(*self._bounds[series : series + 2])
        extremes = int(self._min_ns[series]), int(self._max_ns[series])
        histogram = Histogram(self._buckets[used], self._counts[used])
        return make_stats(int(count), int(total_ns), *extremes, histogram)


def _summed(labels: Sequence[str], values: Column) -> dict[str, int]:
    sums = Counter[str]()
    for at in np.flatnonzero(values).tolist():
        sums[labels[at]] += int(values[at])
    return dict(sums)


@dataclass(frozen=True)
class SeriesTotals:
    """Calls and total times, as two rows. Each has whole runs and then every operator by its id."""

    lifetime: Column  # Of all sessions, with the runs that they cleared. They only grow.
    cleared_runs: int
    minutes: Sequence[int]  # The numbers of the history's minutes, in the order of their recording.
    history: Column  # The two rows for each of those minutes.
    operators: Sequence[OperatorKey]
    parents: Sequence[int]


class Snapshot:
    def __init__(self, copy: "_native.Copy", taken_at_ns: int = 0) -> None:
        """`taken_at_ns` is a wall-clock time from just before the copy was made."""
        self._taken_at_ns = taken_at_ns
        self._columns, self._texts = columns, texts = copy
        self._table = OperatorTable(columns, texts["text"])
        self._ring = RunStore(copy, "")
        self._kept = RunStore(copy, "kept.")
        self._distributions = _Distributions(columns, "totals", "histogram")
        self._labels: list[str] | None = None

    def _class_labels(self, declared: Dimensions | None) -> list[str]:
        if self._labels is None:
            self._labels = class_labels((self._columns, self._texts), declared or {})
        return self._labels

    def _counter(self, name: str) -> int:
        return int(self._columns[f"counters.{name}"][0])

    def _stats(self, series: int) -> Stats:
        count, total_ns = (self._columns[f"totals.{x}"][series] for x in ("count", "total_ns"))
        return self._distributions.stats(series, count, total_ns)

    @cached_property
    def _ids(self) -> list[int]:
        """The ids of the operators that ran, in execution order, each followed by its children."""
        has_run = self._columns["totals.count"][1:] > 0
        # An abandoned run is not counted in the totals. It may be the only run that reached an
        # operator, so look at the kept runs too.
        reached = self._kept["run.reached"][self._kept.flagged(_native.FLAG_ABANDONED) != 0]
        has_run[np.concatenate([self._kept["event.operator"], reached[reached != ABSENT]])] = True
        listed, parents = has_run.tolist(), self._table.parents
        for op in reversed(range(len(listed))):
            if listed[op] and parents[op] != ABSENT:
                listed[parents[op]] = True
        first_started = np.argsort(self._columns["operator.order"], kind="stable").tolist()
        return OperatorTree(parents).depth_first([op for op in first_started if listed[op]])

    def operators(self, timed_on: TimedOn = "host") -> tuple[Operator, ...]:
        positions = {op: position for position, op in enumerate(self._ids)}
        parents = self._table.parents
        return link_operators(
            [
                self._table.row(op, positions.get(parents[op]), self._stats(op + 1), timed_on)
                for op in self._ids
            ]
        )

    def _runs(self, store: RunStore, metadata: Metadata) -> RunTable:
        positions = np.zeros(len(self._table.keys), np.int64)
        if len(store["event.operator"]):
            positions[self._ids] = np.arange(len(self._ids))
        keys = self._table.keys
        names = LazySequence(lambda op: keys[op][0], range(len(keys)))
        return store.table(metadata, positions, names, self._class_labels(metadata.dimensions))

    def ring(self, metadata: Metadata) -> tuple[RunTable, dict[str, Sequence[Hashable]]]:
        """Return the runs that were copied from the ring, as `RunStore.for_bulk` does."""
        return self._ring.for_bulk(self._runs(self._ring, metadata))

    def kept_runs(self, metadata: Metadata) -> tuple[RunTable, RunTable]:
        """Return the slow runs and the usual runs. Neither table has the same run twice."""
        kept = self._runs(self._kept, metadata)
        is_usual = self._kept.flagged(_native.FLAG_USUAL) != 0
        is_slow = self._kept.flagged(_native.FLAG_USUAL | _native.FLAG_IN_FLIGHT) == 0
        sessions = self._kept["run.session"]

        def distinct(rows: Column) -> RunTable:
            # A run that was kept for two reasons has two copies. Choose the copy with more events.
            # Abandoned runs all have id 0 but are different runs, so each gets a negative key of
            # its own.
            rows = rows[np.argsort(kept.event_count[rows], kind="stable")]
            chosen = {(sessions[row], kept.id[row] or -1 - row): row for row in rows.tolist()}
            return kept.take(frozen(sorted(chosen.values()))).oldest_first()

        return distinct(np.flatnonzero(is_slow)), distinct(np.flatnonzero(is_usual))

    def in_flight(self, metadata: Metadata) -> tuple[RunInFlight, ...]:
        """Return the runs of a live writer that seem to hang."""
        elapsed_ns = self._taken_at_ns - self._kept["run.started_at_ns"]
        usual_ns, reached = self._kept["run.usual_ns"], self._kept["run.reached"]
        is_long = (elapsed_ns >= _HANGING_NS) & (elapsed_ns // 2 >= usual_ns)
        rows = np.flatnonzero(self._kept.flagged(_native.FLAG_IN_FLIGHT) & is_long).tolist()
        runs = self._runs(self._kept, metadata).runs(()) if rows else ()
        return tuple(
            RunInFlight(
                int(elapsed_ns[row]),
                present(int(usual_ns[row])),
                None if reached[row] == ABSENT else self._table.keys[reached[row]][0],
                runs[row],
            )
            for row in rows
        )

    @property
    def process(self) -> int:
        """A number that tells the latest writer's process from all others, or 0 in an old file."""
        return self._counter("process")

    @property
    def runs_written(self) -> int:
        """The position in the ring that the next run gets."""
        return self._counter("runs_written")

    def host(self, metadata: Metadata) -> str | None:
        """The host of the latest session."""
        return host_names(self._texts, metadata)[self._counter("host")]

    def series_totals(self) -> SeriesTotals:
        lifetime, history = (
            np.stack([self._columns[f"{part}.{name}"] for name in ("count", "total_ns")])
            for part in ("lifetime", "minute")
        )
        minutes = self._columns["minute.number"].tolist()
        return SeriesTotals(
            lifetime,
            self._counter("cleared_runs"),
            minutes,
            history.reshape(2, len(minutes), lifetime.shape[1]).swapaxes(0, 1),
            self._table.keys,
            self._table.parents,
        )

    @property
    def slot_id(self) -> str | None:
        """The id that the block keeps for life, or None in a file of opscope 0.2.0."""
        number = self._counter("slot")
        return f"{number:016x}" if number else None

    def origin(self, slot_id: str | None = None) -> Origin:
        """Give `slot_id` for a file, whose snapshot has all sessions. Without it, there is one."""
        session = None if slot_id else f"{self._counter('session'):016x}"
        counts = self._counter("runs_written"), self._counter("cleared_runs")
        return Origin(slot_id or self.slot_id or "", session, *counts)

    def _reach(self, minutes: Sequence[MinuteRow]) -> Reach | None:
        first, used_at_ns = self._counter("first_minute") or EARLIEST, self._counter("used_at_ns")
        if minutes:
            return Reach(min(first, minutes[0].number), minutes[0].number - 1)
        last = used_at_ns // MINUTE_NS + (used_at_ns % MINUTE_NS >= MINUTE_NS - _USE_NOTED_NS)
        return Reach(min(first, last), last) if used_at_ns and self._stats(_RUNS).count else None

    @property
    def shortfalls(self) -> list[str]:
        """What was not recorded, because of a fault or for lack of room."""
        return [text_of(self._texts[name]) for name in ("fault", "cut") if self._texts[name]]

    def _classes(self, labels: Sequence[str], declared: Dimensions) -> tuple[ClassRow, ...]:
        counts, totals_ns = (self._columns[f"class.{name}"] for name in ("count", "total_ns"))
        used = np.flatnonzero(counts).tolist()
        if not used or not len(self._columns["class.rows"]):
            return ()
        rows = self._columns["class.rows"].reshape(len(used), -1).copy()
        if used[0] == 0:  # Class 0 stores no row. Its row is the totals minus the other rows.
            whole = np.append(self._counter("timed_runs"), self._columns["totals.total_ns"][1:])
            rows[0] = np.maximum(whole - rows[1:].sum(axis=0), 0)
        distributions = _Distributions(self._columns, "class", "class.histogram")
        series = np.array(self._ids, np.int64) + 1
        copy = self._columns, self._texts
        described = described_runs(copy, declared, self._table, set(self._ids))
        return by_label(
            ClassRow(
                labels[number],
                distributions.stats(number, counts[number], totals_ns[number]),
                int(row[_RUNS]),
                frozen(row[series]),
                described.get(labels[number]),
            )
            for number, row in zip(used, rows, strict=True)
        )

    def _minutes(self, labels: Sequence[str]) -> Sequence[MinuteRow]:
        numbers = self._columns["minute.number"].tolist()
        counts, totals_ns = (
            self._columns[f"minute.{name}"].reshape(len(numbers), len(self._table.keys) + 1)
            for name in ("count", "total_ns")
        )
        distributions = _Distributions(self._columns, "minute", "minute.histogram")
        series = np.array(self._ids, np.int64) + 1
        class_runs = self._columns["minute.classes"].reshape(len(numbers), len(labels))
        subsets = self._columns["minute.subsets"].reshape(-1, SUBSET_COUNT).tolist()
        return [
            MinuteRow(
                number,
                distributions.stats(row, counts[row, _RUNS], totals_ns[row, _RUNS]),
                frozen(counts[row, series]),
                frozen(totals_ns[row, series]),
                _summed(labels, class_runs[row]),
                Subsets(*subsets[row]) if subsets else None,
            )
            for row, number in enumerate(numbers)
            if counts[row, _RUNS]
        ]

    def profile(self, metadata: Metadata, slot_id: str | None = None) -> ProfileData:
        """`slot_id` is as for `origin`."""
        slow, usual = self.kept_runs(metadata)
        labels = self._class_labels(metadata.dimensions)
        minutes = by_minute(self._minutes(labels))
        return ProfileData(
            origins=(self.origin(slot_id),),
            reach=self._reach(minutes),
            model=metadata.model,
            backend=metadata.backend,
            environment=dict(metadata.environment),
            load_ns=metadata.load_ns or None,
            capture=metadata.capture,
            capture_reason="; but ".join([metadata.capture_reason, *self.shortfalls]),
            latency=self._stats(_RUNS),
            operators=self.operators(metadata.timed_on),
            overwritten_runs=self._counter("overwritten_runs"),
            sample_every=metadata.sample_every,
            first_run_ns=present(self._counter("first_run_ns")),
            failed_runs=self._counter("failed_runs"),
            timed_runs=self._counter("timed_runs"),
            timed_ns=self._counter("timed_ns"),
            run_table=self._runs(self._ring, metadata),
            slow_table=slow,
            usual_table=usual,
            minutes=minutes,
            dimensions=metadata.dimensions,
            classes=self._classes(labels, metadata.dimensions or {}),
            replayed_runs=self._counter("replayed_runs"),
            launch_only_runs=self._counter("launch_only_runs"),
            unused_providers=metadata.unused_providers,
            options=metadata.options,
            in_flight=self.in_flight(metadata),
        )

    def counters(self, declared: Dimensions) -> Counters:
        counts, totals_ns = (self._columns[f"lifetime.{name}"] for name in ("count", "total_ns"))
        recent = self._stats(_RUNS)
        cleared = _Distributions(self._columns, "cleared", "cleared.histogram").stats(
            0, counts[_RUNS] - recent.count, totals_ns[_RUNS] - recent.total_ns
        )
        self_ns = OperatorTree(self._columns["operator.parent"]).own_times(totals_ns[1:])[:-1]
        failed_runs = self._counter("lifetime_failed_runs")
        class_runs, class_ns = (
            _summed(self._class_labels(declared), self._columns[f"class.lifetime.{name}"])
            for name in ("count", "total_ns")
        )
        operators = self._table.keys, counts[1:], frozen(self_ns)
        return Counters(
            recent + cleared,
            failed_runs,
            *operators,
            class_runs,
            class_ns,
            replayed_runs=self._counter("lifetime_replayed_runs"),
            launch_only_runs=self._counter("lifetime_launch_only_runs"),
        )
