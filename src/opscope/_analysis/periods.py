"""Splits the history into periods of steady latency, and finds the operator behind each change."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from numpy.typing import NDArray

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


@dataclass(frozen=True, slots=True)
class Period:
    """Consecutive minutes with about the same latency.

    `operator` is the operator that accounts for at least half of the change from the previous
    period, or None if there is no such operator.
    """

    first_minute: int
    last_minute: int
    latency: Stats
    operator: Operator | None
    operator_change_ns: float  # The change in that operator's own time per run.


def periods(profile: ProfileData, max_periods: int) -> list[Period]:
    """Return at most `max_periods` periods, oldest first, split at the largest changes."""
    minutes = [row for row in profile.minutes if row.latency.count]
    levels = [_levels(row.latency) for row in minutes]
    change = _CHANGE
    while len(starts := _starts(levels, change)) > max_periods:
        change *= _CHANGE
    groups = [minutes[start:end] for start, end in pairwise([*starts, len(minutes)])]
    result: list[Period] = []
    before_ns = None
    for group in groups:
        latency = reduce(add, (row.latency for row in group))
        own_ns = _own_ns_per_run(profile, group)
        operator, change_ns = None, 0.0
        if own_ns is not None and before_ns is not None:
            whole_ns = (latency.mean_ns or 0) - (result[-1].latency.mean_ns or 0)
            changes_ns = own_ns - before_ns
            at = int(np.argmax(changes_ns * np.sign(whole_ns)))
            if whole_ns and changes_ns[at] / whole_ns >= 0.5:
                operator, change_ns = profile.operators[at], float(changes_ns[at])
        result.append(Period(group[0].number, group[-1].number, latency, operator, change_ns))
        before_ns = own_ns
    return result


def _levels(latency: Stats) -> tuple[int, int | None]:
    tail_ns = latency.percentile(99) if latency.count >= _RUNS_FOR_A_TAIL else None
    return latency.percentile(50) or 1, tail_ns


def _starts(levels: Sequence[tuple[int, int | None]], change: float) -> list[int]:
    """Return the position of the first minute of each period.

    A minute is compared with the first minute of its period, and not with the previous minute. So a
    slow drift also starts a new period.
    """

    def differ(a: int | None, b: int | None, factor: float) -> bool:
        return bool(a and b and max(a, b) >= factor * min(a, b))

    starts = [0] if levels else []
    for at, (median_ns, tail_ns) in enumerate(levels):
        first_median_ns, first_tail_ns = levels[starts[-1]]
        if differ(median_ns, first_median_ns, change) or differ(
            tail_ns, first_tail_ns, change**_TAIL_POWER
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
