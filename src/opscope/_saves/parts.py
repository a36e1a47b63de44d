"""A part is one snapshot of a slot, wherever it is stored. Its pieces can be read one by one."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow
from opscope._profile.minute_table import MinuteTable
from opscope._profile.origins import UNKNOWN, Origin
from opscope._profile.period_totals import (
    difference,
    lifetime_row,
    minutes_with_subsets,
    without_runs,
)
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Novelty
from opscope._profile.window import EARLIEST, LATEST
from opscope._storage.json_values import Integer, Natural
from opscope._storage.json_writer import encode

Minutes = tuple[Integer, Integer]  # The first and the last.


class Outline(msgspec.Struct, frozen=True):
    """What a reader needs to know to skip a part's pieces. Times are minutes since the epoch."""

    layout: str  # A hash of the model, the level of capture and the list of operators.
    operators: Natural
    runs: Natural
    unlisted_runs: Natural  # The runs that no minute of its history has.
    life: Minutes  # All of its runs ended in these minutes.
    unlisted_until: Integer  # No unlisted run ended after this minute.
    history: Minutes
    ring_runs: Natural
    ring: Minutes  # When the ring's runs ended.
    slow: Minutes  # When the slow runs ended.
    most_lost_ns: Integer  # The largest `lost_ns` of a slow run.
    last_failure_ns: Integer  # When the latest failed or abandoned slow run started, or -1.


class Runs(NamedTuple):
    table: RunTable  # Its events may be missing.
    take: Callable[[Column], RunTable]  # Returns these rows, with their events.


class Periods(NamedTuple):
    lifetime: MinuteRow
    unlisted: MinuteRow  # What the history leaves of the lifetime.


class Part(Protocol):
    """The methods may raise any of the errors of a damaged file."""

    @property
    def origins(self) -> tuple[Origin, ...]: ...
    @property
    def outline(self) -> Outline: ...
    def totals(self) -> ProfileData: ...
    def runs(self, name: str) -> Runs: ...
    def minutes(self, since: int, until: int) -> Iterator[MinuteTable]: ...
    def periods(self) -> Periods: ...


class ProfilePart:
    """A part that is in memory as a whole."""

    def __init__(self, profile: ProfileData) -> None:
        self.profile = profile

    @cached_property
    def origins(self) -> tuple[Origin, ...]:
        """Runs of unknown origin get a hash of the totals as an id, so that a copy counts once."""
        given = self.profile.origins or (UNKNOWN,)
        if all(each.slot for each in given):
            return given
        content = encode(replace(without_runs(self.profile), left_out=()))
        return tuple(each._replace(slot=each.slot or _hash(content)) for each in given)

    @cached_property
    def outline(self) -> Outline:
        profile, slow = self.profile, self.profile.slow_table
        operators = [
            (op.name, op.op_type, op.placement, op.timed_on, op.parent and op.parent.name)
            for op in profile.operators
        ]
        kind = profile.model, profile.backend, profile.capture, profile.time_unit
        states = bool(profile.latency.count), bool(profile.window)
        numbers = [row.number for row in profile.minutes]
        first, unlisted_until = profile.ends
        return Outline(
            layout=_hash(ascii((kind, states, operators)).encode()),
            operators=len(operators),
            runs=profile.latency.count,
            unlisted_runs=profile.unlisted_runs,
            life=(first, max([unlisted_until, *numbers])),
            unlisted_until=unlisted_until,
            history=(min(numbers, default=LATEST), max(numbers, default=EARLIEST)),
            ring_runs=len(profile.run_table.id),
            ring=_range(profile.run_table.end_minutes()),
            slow=_range(slow.end_minutes()),
            most_lost_ns=int(lost_ns(slow).max(initial=-1)),
            last_failure_ns=int(slow.started_at_ns[slow.has_failed()].max(initial=-1)),
        )

    def totals(self) -> ProfileData:
        return replace(without_runs(self.profile), origins=self.origins)

    def runs(self, name: str) -> Runs:
        table = getattr(self.profile, name)

        def take(rows: Column) -> RunTable:
            return table if len(rows) == len(table.id) else table.take(rows)  # type: ignore[no-any-return]

        return Runs(table, take)

    @cached_property
    def _minutes(self) -> MinuteTable:
        return MinuteTable.of(minutes_with_subsets(self.profile), len(self.profile.operators))

    def minutes(self, since: int, until: int) -> Iterator[MinuteTable]:
        yield self._minutes.between(since, until)

    def periods(self) -> Periods:
        whole = lifetime_row(self.profile)
        if not self.profile.minutes:
            return Periods(whole, whole)
        return Periods(whole, difference(whole, *self._minutes.total().rows()))


def lost_ns(table: RunTable) -> Column:
    """How much longer than usual each run took. A session's first run is only warm-up."""
    excess_ns = np.maximum(table.over_usual_ns(), 0)
    return np.where(table.novelty == Novelty.FIRST_RUN, 0, excess_ns)


def _range(minutes: Column) -> tuple[int, int]:
    return int(minutes.min(initial=LATEST)), int(minutes.max(initial=EARLIEST))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
