"""Splits the history into steady periods, and finds what is behind each change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.size_changes import MIX_CHANGE, Mix, SizeEffect, SizeHistory, moved_share
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow
from opscope._profile.operator import Operator
from opscope._profile.stats import Stats

# A new period starts when the median latency changes by this factor.
_CHANGE = 1.25
# The p99 is noisier than the median. It is used only in a minute that has this many runs, and it
# must change by the factor raised to this power.
_RUNS_FOR_A_TAIL = 300
_TAIL_POWER = 3
_MAX_PERIODS = 12


@dataclass(frozen=True, slots=True)
class Period:
    """Consecutive minutes with about the same latency and the same mix of sizes.

    `operator` is the operator that accounts for at least half of the change from the previous
    period. It is None if there is no such operator, or if the sizes may be behind the change.
    """

    first_minute: int
    last_minute: int
    latency: Stats
    operator: Operator | None
    # The change in that operator's own time per run, without what a new mix of classes adds.
    operator_change_ns: float
    sizes: SizeEffect


class _Level(NamedTuple):
    median_ns: int
    tail_ns: int | None
    mix: Mix


def periods(profile: ProfileData) -> list[Period]:
    """Return at most _MAX_PERIODS periods, oldest first, split at the largest changes."""
    minutes = [row for row in profile.minutes if row.latency.count]
    levels = [_level(row) for row in minutes]
    change = _CHANGE
    while len(starts := _starts(levels, change)) > _MAX_PERIODS:
        change *= _CHANGE
    groups = [minutes[start:end] for start, end in pairwise([*starts, len(minutes)])]
    history = SizeHistory(profile)
    result: list[Period] = []
    before_ns = None
    for at, group in enumerate(groups):
        latency = reduce(add, (row.latency for row in group))
        own_ns = _own_ns_per_run(profile, group)
        sizes = history.effect(groups[at - 1], group) if at else SizeEffect()
        operator, change_ns = None, 0.0
        if own_ns is not None and before_ns is not None:
            before = result[-1].latency
            # A period that only a new mix started has no change of latency to account for.
            if _latency_differs(levels[starts[at - 1]], levels[starts[at]], _CHANGE):
                whole_ns = (latency.mean_ns or 0) - (before.mean_ns or 0)
                operator, change_ns = _behind(profile, own_ns - before_ns, whole_ns, sizes)
        result.append(
            Period(group[0].number, group[-1].number, latency, operator, change_ns, sizes)
        )
        before_ns = own_ns
    return result


def largest_step(found: Sequence[Period]) -> tuple[Period, Period] | None:
    """Return the periods before and after the largest change of latency, if there is a change.

    A change is weighted by its number of runs, so a minute with only a few runs counts for little.
    """

    def weight(step: tuple[Period, Period]) -> float:
        before, after = (period.latency for period in step)
        return abs((after.mean_ns or 0) - (before.mean_ns or 0)) * min(before.count, after.count)

    return max(pairwise(found), key=weight, default=None)


def _behind(
    profile: ProfileData, changes_ns: NDArray[np.float64], whole_ns: float, sizes: SizeEffect
) -> tuple[Operator | None, float]:
    if sizes.explains or sizes.is_unknown or not whole_ns:
        return None, 0
    if sizes.own_ns is not None:
        changes_ns = changes_ns - sizes.own_ns[:-1]
        whole_ns -= float(sizes.own_ns.sum())
    at = int(np.argmax(changes_ns * np.sign(whole_ns)))
    if whole_ns and changes_ns[at] / whole_ns >= 0.5:
        return profile.operators[at], float(changes_ns[at])
    return None, 0


def _level(row: MinuteRow) -> _Level:
    latency = row.latency
    tail_ns = latency.percentile(99) if latency.count >= _RUNS_FOR_A_TAIL else None
    return _Level(latency.percentile(50) or 1, tail_ns, row.class_runs)


def _latency_differs(first: _Level, level: _Level, change: float) -> bool:
    def differ(a: int | None, b: int | None, factor: float) -> bool:
        return bool(a and b and max(a, b) >= factor * min(a, b))

    return differ(level.median_ns, first.median_ns, change) or differ(
        level.tail_ns, first.tail_ns, change**_TAIL_POWER
    )


def _starts(levels: Sequence[_Level], change: float) -> list[int]:
    """Return the position of the first minute of each period.

    A minute is compared with the first minute of its period, and not with the previous minute. So a
    slow drift also starts a new period.
    """
    mix_change = MIX_CHANGE * change / _CHANGE
    starts = [0] if levels else []
    for at, level in enumerate(levels):
        first = levels[starts[-1]]
        if (
            _latency_differs(first, level, change)
            or moved_share(first.mix, level.mix) >= mix_change
        ):
            starts.append(at)
    return starts


def _own_ns_per_run(
    profile: ProfileData, minutes: Sequence[MinuteRow]
) -> NDArray[np.float64] | None:
    calls = np.array([row.operator_calls for row in minutes], np.float64).sum(axis=0)
    # An outermost operator is called once in each run that is timed.
    timed_runs = calls[profile.tree.children[-1]].max(initial=0)
    if not timed_runs:
        return None
    totals_ns = np.array([row.operator_ns for row in minutes], np.float64).sum(axis=0)
    return profile.tree.own_times(totals_ns / timed_runs)[:-1]
