"""Runs and their events: stored as columns, and built into objects on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta, timezone
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from opscope._profile.columns import Column, LazySequence, chained, frozen, picked, present
from opscope._profile.operator import Operator

InputShapes = Mapping[str, tuple[int, ...]]
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_OBJECTS = ("host", "tag", "error", "input_shapes")
_OF_EVENTS = ("event_operator", "event_start_ns", "event_duration_ns")


def utc_time(ns_since_epoch: int) -> datetime:
    return _EPOCH + timedelta(microseconds=ns_since_epoch // 1000)


class Novelty(IntEnum):
    """What the session had not met before a run, and so may have had to prepare for."""

    NONE = 0
    NEW_SHAPE = 1
    FIRST_RUN = 2


@dataclass(frozen=True, slots=True)
class Event:
    """One execution of an operator. `start_ns` counts from the start of its run."""

    operator: Operator
    start_ns: int | None
    duration_ns: int


@dataclass(frozen=True, slots=True)
class Run:
    """One call of the model, with its events in the order in which they started."""

    id: int
    tag: str | None
    started_at: datetime | None
    duration_ns: int
    host: str | None
    pid: int | None
    thread: int | None
    input_shapes: InputShapes = field(hash=False)
    error: str | None
    idle_ns: int | None
    concurrency: int | None
    cpu_ns: int | None
    sampled: bool
    truncated: bool
    events: Sequence[Event] = field(hash=False)
    _novelty: Novelty = field(repr=False)
    _usual_ns: int | None = field(repr=False)


# Run is public, so the fields that are not promised to users have private names. Other packages
# read those fields through the functions below.


def novelty_of(run: Run) -> Novelty:
    return run._novelty


def usual_ns_of(run: Run) -> int | None:
    """The recorder's running median for inputs of about this size, at the time of the run."""
    return run._usual_ns


def is_abandoned(run: Run) -> bool:
    """Whether the process died during the run. Its duration then ends at its last known event."""
    return run.id == 0 and run.error is not None


@dataclass(frozen=True, eq=False)
class RunTable:
    """Runs, oldest first, a column for each field. Their events follow one another likewise."""

    id: Column
    started_at_ns: Column  # since the Unix epoch; unless dated, since some origin, or ABSENT
    duration_ns: Column
    pid: Column  # or ABSENT
    thread: Column  # or ABSENT
    idle_ns: Column  # or ABSENT
    concurrency: Column  # or ABSENT
    cpu_ns: Column  # or ABSENT
    sampled: Column
    truncated: Column
    novelty: Column
    usual_ns: Column  # the running median of runs with inputs of about this size, or ABSENT
    event_count: Column
    host: Sequence[str | None]
    tag: Sequence[str | None]
    error: Sequence[str | None]
    input_shapes: Sequence[InputShapes]

    event_operator: Column  # a position in the profile's operators
    event_start_ns: Column  # or ABSENT
    event_duration_ns: Column

    is_dated: bool = True  # Other tools' files do not tell the wall clock.

    @classmethod
    def empty(cls) -> "RunTable":
        return cls.joined([])

    @classmethod
    def joined(cls, tables: Sequence["RunTable"]) -> "RunTable":
        columns: dict[str, Any] = {}
        for name in _COLUMNS:
            parts = [getattr(table, name) for table in tables]
            columns[name] = (
                chained(parts) if name in _OBJECTS else frozen(np.concatenate([frozen([]), *parts]))
            )
        return cls(**columns, is_dated=all(table.is_dated for table in tables))

    def take(self, rows: Column) -> "RunTable":
        """The runs at these positions, in this order."""
        counts = self.event_count[rows]
        shifts = self._event_ends[rows] - np.cumsum(counts)
        events = np.arange(counts.sum()) + np.repeat(shifts, counts)
        columns: dict[str, Any] = {}
        for name in _COLUMNS:
            column = getattr(self, name)
            if name in _OBJECTS:
                columns[name] = picked(column, rows)
            else:
                columns[name] = frozen(column[events if name in _OF_EVENTS else rows])
        return RunTable(**columns, is_dated=self.is_dated)

    def oldest_first(self) -> "RunTable":
        if not self.is_dated:  # Each file has an origin of its own.
            return self
        return self.take(np.argsort(self.started_at_ns, kind="stable"))

    @cached_property
    def _event_ends(self) -> Column:
        return np.cumsum(self.event_count)

    def runs(self, operators: Sequence[Operator]) -> Sequence[Run]:
        def event(at: int) -> Event:
            return Event(
                operators[self.event_operator[at]],
                present(int(self.event_start_ns[at])),
                int(self.event_duration_ns[at]),
            )

        def run(at: int) -> Run:
            end = self._event_ends[at]
            return Run(
                id=int(self.id[at]),
                tag=self.tag[at],
                started_at=utc_time(int(self.started_at_ns[at])) if self.is_dated else None,
                duration_ns=int(self.duration_ns[at]),
                host=self.host[at],
                pid=present(int(self.pid[at])),
                thread=present(int(self.thread[at])),
                input_shapes=dict(self.input_shapes[at]),
                error=self.error[at],
                idle_ns=present(int(self.idle_ns[at])),
                concurrency=present(int(self.concurrency[at])),
                cpu_ns=present(int(self.cpu_ns[at])),
                sampled=bool(self.sampled[at]),
                truncated=bool(self.truncated[at]),
                events=LazySequence(event, range(end - self.event_count[at], end)),
                _novelty=Novelty(self.novelty[at]),
                _usual_ns=present(int(self.usual_ns[at])),
            )

        return LazySequence(run, range(len(self.id)))


_COLUMNS = tuple(entry.name for entry in fields(RunTable) if entry.name != "is_dated")
