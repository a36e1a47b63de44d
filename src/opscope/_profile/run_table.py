"""Runs and their events, stored as columns. The fields of `RunTable` declare the columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from opscope._profile.column_specs import AddedIn, columns_of, fields_by_column
from opscope._profile.columns import ABSENT, Column, LazySequence, chained, frozen, picked, present
from opscope._profile.history import MINUTE_NS
from opscope._profile.operator import Operator
from opscope._profile.runs import Event, InputShapes, Novelty, Run, utc_time


class RunKind(Enum):
    """The kind of value in a column. It decides how a column is saved, and its default value."""

    # Arrays with an integer for each run.
    ID = auto()
    # Nanoseconds since the Unix epoch, or since an unknown origin if `is_dated` is false.
    START = auto()
    DURATION = auto()
    COUNT = auto()
    OPTIONAL_NUMBER = auto()  # Zero or more, or ABSENT.
    FLAG = auto()
    NOVELTY = auto()
    # Sequences with a Python object for each run.
    LABEL = auto()  # A short text, or None.
    TEXT = auto()  # A long text, or None.
    SHAPES = auto()
    # An array with an integer for each event.
    PER_EVENT = auto()


@dataclass(frozen=True)
class _Rules:
    not_recorded: Any
    for_run: Callable[[Any], Any]  # Turns a stored value into the value of a Run's field.
    is_array: bool = True


_RULES = {
    RunKind.ID: _Rules(0, int),
    RunKind.START: _Rules(ABSENT, int),
    RunKind.DURATION: _Rules(0, int),
    RunKind.COUNT: _Rules(0, int),
    RunKind.OPTIONAL_NUMBER: _Rules(ABSENT, lambda value: present(int(value))),
    RunKind.FLAG: _Rules(0, bool),
    RunKind.NOVELTY: _Rules(Novelty.NONE, Novelty),
    RunKind.LABEL: _Rules(None, lambda text: text, is_array=False),
    RunKind.TEXT: _Rules(None, lambda text: text, is_array=False),
    RunKind.SHAPES: _Rules({}, dict, is_array=False),
    RunKind.PER_EVENT: _Rules(ABSENT, int),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class RunTable:
    """Runs, oldest first. The events of each run follow those of the run before."""

    id: Annotated[Column, RunKind.ID]
    started_at_ns: Annotated[Column, RunKind.START]
    duration_ns: Annotated[Column, RunKind.DURATION]
    pid: Annotated[Column, RunKind.OPTIONAL_NUMBER]
    thread: Annotated[Column, RunKind.OPTIONAL_NUMBER]
    idle_ns: Annotated[Column, RunKind.OPTIONAL_NUMBER]
    concurrency: Annotated[Column, RunKind.OPTIONAL_NUMBER]
    cpu_ns: Annotated[Column, RunKind.OPTIONAL_NUMBER]
    sampled: Annotated[Column, RunKind.FLAG]
    truncated: Annotated[Column, RunKind.FLAG]
    novelty: Annotated[
        Column, RunKind.NOVELTY, "1 for a new input shape, 2 for a session's first run, else 0."
    ]
    usual_ns: Annotated[
        Column,
        RunKind.OPTIONAL_NUMBER,
        "The running median of runs with inputs of about this size.",
    ]
    event_count: Annotated[Column, RunKind.COUNT]
    host: Annotated[Sequence[str | None], RunKind.LABEL]
    tag: Annotated[Sequence[str | None], RunKind.LABEL]
    error: Annotated[Sequence[str | None], RunKind.TEXT]
    input_shapes: Annotated[Sequence[InputShapes], RunKind.SHAPES]
    session_id: Annotated[
        Sequence[str | None],
        RunKind.LABEL,
        AddedIn(1),
        "Tells sessions apart, also across containers. With `id`, it tells one run.",
    ]
    shape_class: Annotated[
        Sequence[str | None], RunKind.LABEL, AddedIn(1), "The label of its shape class."
    ]
    waiting_ns: Annotated[
        Column,
        RunKind.OPTIONAL_NUMBER,
        AddedIn(1),
        "Its thread waited for a CPU at least this long.",
    ]
    throttled_ns: Annotated[
        Column,
        RunKind.OPTIONAL_NUMBER,
        AddedIn(1),
        "The part of `waiting_ns` for which its cgroup was throttled.",
    ]
    page_faults: Annotated[
        Column, RunKind.OPTIONAL_NUMBER, AddedIn(1), "Of its thread, up to 65,534."
    ]
    strided_input: Annotated[Column, RunKind.FLAG, AddedIn(1), "An input was not contiguous."]
    launch_only: Annotated[
        Column, RunKind.FLAG, AddedIn(1), "It may have ended before the device had done its work."
    ]
    trace_id: Annotated[
        Sequence[str | None],
        RunKind.LABEL,
        AddedIn(1),
        "The id of the OpenTelemetry trace that it ran in, as 32 hex digits.",
    ]

    event_operator: Annotated[Column, RunKind.PER_EVENT]  # A position in the profile's operators.
    event_start_ns: Annotated[Column, RunKind.PER_EVENT]  # From the run's start, or ABSENT.
    event_duration_ns: Annotated[Column, RunKind.PER_EVENT]

    is_dated: bool = True  # False for other tools' files, which do not have the wall clock.

    @classmethod
    def of(cls, *, is_dated: bool = True, **given: Any) -> "RunTable":
        """Make a table from the given columns. All other columns get their "not recorded" value."""
        runs, events = len(given.get("id", ())), len(given.get("event_operator", ()))
        for column in RUN_COLUMNS:
            rules = _RULES[column.kind]
            if rules.is_array:
                size = events if column.kind is RunKind.PER_EVENT else runs
                values = given.get(column.name)
                given[column.name] = frozen(
                    np.full(size, rules.not_recorded) if values is None else values
                )
            elif column.name not in given:
                given[column.name] = (rules.not_recorded,) * runs
        return cls(**given, is_dated=is_dated)

    @classmethod
    def empty(cls) -> "RunTable":
        return cls.of()

    @classmethod
    def joined(cls, tables: Sequence["RunTable"]) -> "RunTable":
        columns: dict[str, Any] = {}
        for column in RUN_COLUMNS:
            parts = [getattr(table, column.name) for table in tables]
            if _RULES[column.kind].is_array:
                columns[column.name] = frozen(np.concatenate([frozen([]), *parts]))
            else:
                columns[column.name] = chained(parts)
        return cls(**columns, is_dated=all(table.is_dated for table in tables))

    @classmethod
    def interleaved(cls, tables: Sequence["RunTable"]) -> "RunTable":
        """Return `joined(tables).oldest_first()`, but copy each event only once."""
        no_events: dict[str, Any] = dict.fromkeys(EVENT_COLUMNS, frozen([]))
        runs = cls.joined([replace(table, **no_events) for table in tables])
        counts = runs.event_count
        order = np.argsort(runs.started_at_ns * runs.is_dated, kind="stable")
        ends = np.empty_like(counts)
        ends[order] = np.cumsum(counts[order])
        events = {name: np.empty(counts.sum(), np.int64) for name in EVENT_COLUMNS}
        first = 0
        for table in tables:
            shifts = ends[first : (first := first + len(table.id))] - table._event_ends
            places = np.arange(len(table.event_operator)) + np.repeat(shifts, table.event_count)
            for name, column in events.items():
                column[places] = getattr(table, name)
        columns: dict[str, Any] = {name: frozen(column) for name, column in events.items()}
        return replace(runs.take(order, with_events=False), **columns)

    def detached(self) -> "RunTable":
        """Return a copy that does not keep alive the larger table that it was taken from."""
        lazy = (column.name for column in RUN_COLUMNS if not _RULES[column.kind].is_array)
        columns: dict[str, Any] = {name: tuple(getattr(self, name)) for name in lazy}
        return replace(self, **columns)

    @property
    def every_row(self) -> Column:
        return np.arange(len(self.id))

    def has_failed(self) -> NDArray[np.bool_]:
        return np.array([error is not None for error in self.error], np.bool_)

    def end_minutes(self) -> Column:
        """The minute in which each run ended, which is the minute of history that counts it."""
        # The start is split first, so that the sum stays within 64 bits.
        minutes, within_ns = np.divmod(self.started_at_ns, MINUTE_NS)
        return frozen(minutes + (within_ns + self.duration_ns) // MINUTE_NS)

    def over_usual_ns(self) -> Column:
        """Each run's duration minus the running median, or all of it if there was no median."""
        return self.duration_ns - np.maximum(self.usual_ns, 0)

    def events_of(self, rows: Column) -> Column:
        """Return the positions of the events of these runs."""
        counts = self.event_count[rows]
        shifts = self._event_ends[rows] - np.cumsum(counts)
        return np.arange(counts.sum()) + np.repeat(shifts, counts)

    def take(self, rows: Column, *, with_events: bool = True) -> "RunTable":
        """Return a table of the runs at these positions, in this order.

        Without its events the table is not complete, and the caller must add them.
        """
        events = self.events_of(rows if with_events else rows[:0])
        columns: dict[str, Any] = {}
        for column in RUN_COLUMNS:
            values = getattr(self, column.name)
            if _RULES[column.kind].is_array:
                is_per_event = column.kind is RunKind.PER_EVENT
                columns[column.name] = frozen(values[events if is_per_event else rows])
            else:
                columns[column.name] = picked(values, rows)
        return RunTable(**columns, is_dated=self.is_dated)

    def decoded(self) -> "RunTable":
        """Return the same table with its hosts, session ids and input shapes already decoded."""
        names = ("host", "session_id", "input_shapes")
        columns: dict[str, Any] = {name: list(getattr(self, name)) for name in names}
        return replace(self, **columns)

    def oldest_first(self) -> "RunTable":
        if not self.is_dated:  # Each file has its own origin, so starts cannot be compared.
            return self
        return self.take(np.argsort(self.started_at_ns, kind="stable"))

    @cached_property
    def _event_ends(self) -> Column:
        return np.cumsum(self.event_count)

    def runs(self, operators: Sequence[Operator]) -> Sequence[Run]:
        def event(at: int) -> Event:
            return Event(
                operator=operators[self.event_operator[at]],
                start_ns=present(int(self.event_start_ns[at])),
                duration_ns=int(self.event_duration_ns[at]),
            )

        def run(at: int) -> Run:
            end = self._event_ends[at]
            return Run(
                **{
                    field: convert(getattr(self, name)[at])
                    for name, field, convert in _COLUMNS_IN_RUN
                },
                started_at=utc_time(int(self.started_at_ns[at])) if self.is_dated else None,
                events=LazySequence(event, range(end - self.event_count[at], end)),
            )

        return LazySequence(run, range(len(self.id)))


RUN_COLUMNS = columns_of(RunTable, RunKind)
EVENT_COLUMNS = [column.name for column in RUN_COLUMNS if column.kind is RunKind.PER_EVENT]
# The columns for which Run has a field of the same name.
_COLUMNS_IN_RUN = [
    (column.name, field, _RULES[column.kind].for_run)
    for column in RUN_COLUMNS
    if (field := fields_by_column(Run).get(column.name))
]


def run_of_each_event(event_count: Column) -> Column:
    """Return, for each event, the position of its run in the table."""
    return np.repeat(np.arange(len(event_count), dtype=np.int64), event_count)
