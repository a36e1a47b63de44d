"""The public `Run` and `Event`. A `RunTable` stores them, and builds them on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from opscope._profile.column_specs import default_of_field
from opscope._profile.operator import Operator

InputShapes = Mapping[str, tuple[int, ...]]
ShapesKey = tuple[tuple[str, tuple[int, ...]], ...]
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def utc_time(ns_since_epoch: int) -> datetime:
    return _EPOCH + timedelta(microseconds=ns_since_epoch // 1000)


class Novelty(IntEnum):
    """What was new to the session in a run. The runtime may need extra time to prepare for it."""

    NONE = 0
    NEW_SHAPE = 1
    FIRST_RUN = 2


@dataclass(frozen=True, slots=True)
class Event:
    """One call of an operator in a run. `start_ns` counts from the start of the run."""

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
    session_id: str | None = None
    shape_class: str | None = None
    _waiting_ns: int | None = field(default=None, repr=False)
    _throttled_ns: int | None = field(default=None, repr=False)
    _page_faults: int | None = field(default=None, repr=False)
    _strided_input: bool = field(default=False, repr=False)
    _launch_only: bool = field(default=False, repr=False)
    trace_id: str | None = None

    if not TYPE_CHECKING:
        __getattr__ = default_of_field


@dataclass(frozen=True)
class RunInFlight:
    """A run of a live process that has not ended, although it has taken unusually long."""

    elapsed_ns: int
    usual_ns: int | None
    operator: str | None  # The name of the operator that started last.
    run: Run  # It has no id, duration or events yet.


# Run is public, so the fields that are not promised to users have private names. Other packages
# read those fields through the functions below.


def novelty_of(run: Run) -> Novelty:
    return run._novelty


def usual_ns_of(run: Run) -> int | None:
    """The recorder's running median for inputs of about this size, at the time of the run."""
    return run._usual_ns


def is_launch_only(run: Run) -> bool:
    """Whether the run left its outputs on a device, and so may not have waited for its work."""
    return run._launch_only


class Evidence(NamedTuple):
    """What the recorder saw of why a run was slow. A value that was not measured is None."""

    waiting_ns: int | None  # The thread waited for a CPU at least this long.
    throttled_ns: int | None  # For this much of that wait, its cgroup was throttled.
    page_faults: int | None
    has_strided_input: bool


def evidence_of(run: Run) -> Evidence:
    return Evidence(run._waiting_ns, run._throttled_ns, run._page_faults, run._strided_input)


def is_abandoned(run: Run) -> bool:
    """Whether the process died during the run. Its duration then ends at its last known event."""
    return run.id == 0 and run.error is not None


def shapes_key(shapes: InputShapes) -> ShapesKey:
    """Return a hashable key for a run's input shapes. The order of the inputs does not matter."""
    return tuple(sorted(shapes.items()))
