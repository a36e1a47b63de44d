"""Latency and each operator's time, by the minute."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import add
from typing import NamedTuple

from opscope._profile.columns import Column, added, frozen
from opscope._profile.operator import Operator
from opscope._profile.runs import utc_time
from opscope._profile.stats import Stats

MINUTE_NS = 60 * 10**9


@dataclass(frozen=True, slots=True)
class Minute:
    """The runs that ended in one minute of the wall clock.

    The keys of the two mappings are the names of the operators that were timed in those runs. An
    operator's time includes the time of its children.
    """

    started_at: datetime
    latency: Stats
    operator_calls: Mapping[str, int] = field(repr=False, hash=False)
    operator_ns: Mapping[str, int] = field(repr=False, hash=False)


class Subsets(NamedTuple):
    """The totals of some kinds of run. `ProfileData` has fields of the same names."""

    failed_runs: int = 0
    timed_runs: int = 0
    replayed_runs: int = 0
    launch_only_runs: int = 0
    timed_ns: int = 0


SUBSET_COUNT = len(Subsets())


@dataclass(frozen=True, slots=True, eq=False)
class MinuteRow:
    """The stored form of a `Minute`. Each column has a value for each operator of the profile."""

    number: int  # Minutes since the Unix epoch.
    latency: Stats
    operator_calls: Column
    operator_ns: Column
    class_runs: Mapping[str, int] = field(default_factory=dict)  # By the shape class's label.
    subsets: Subsets | None = None  # None in the files of opscope 0.2.0.

    def minute(self, operators: Sequence[Operator]) -> Minute:
        timed = self.operator_calls.nonzero()[0].tolist()
        calls, ns = (
            {operators[at].name: int(column[at]) for at in timed}
            for column in (self.operator_calls, self.operator_ns)
        )
        return Minute(utc_time(self.number * MINUTE_NS), self.latency, calls, ns)


def by_minute(rows: Iterable[MinuteRow]) -> tuple[MinuteRow, ...]:
    """Sort the rows by time, and add up the rows of the same minute.

    The columns of all rows must list the same operators in the same order.
    """
    sums: dict[int, MinuteRow] = {}
    for row in rows:
        if (other := sums.get(row.number)) is not None:
            subsets = row.subsets and other.subsets and map(add, row.subsets, other.subsets)
            row = MinuteRow(
                row.number,
                row.latency + other.latency,
                frozen(row.operator_calls + other.operator_calls),
                frozen(row.operator_ns + other.operator_ns),
                added(row.class_runs, other.class_runs),
                Subsets(*subsets) if subsets else None,
            )
        sums[row.number] = row
    return tuple(sums[number] for number in sorted(sums))
