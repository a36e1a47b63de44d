"""The totals of any stretch of time, in the form of one minute of history.

A window's totals are a sum of such rows. So a window has only the figures that a `MinuteRow` has.
"""

from dataclasses import replace

import numpy as np

from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow, Subsets
from opscope._profile.operator import link_operators, rows_of
from opscope._profile.run_table import RunTable
from opscope._profile.stats import Stats, make_stats, subtract_stats


def lifetime_row(profile: ProfileData) -> MinuteRow:
    subsets = Subsets(
        profile.failed_runs,
        profile.timed_runs,
        profile.replayed_runs,
        profile.launch_only_runs,
        profile.timed_ns,
    )
    return MinuteRow(
        0,
        profile.latency,
        frozen([each.time.count for each in profile.operators]),
        frozen([each.time.total_ns for each in profile.operators]),
        subsets=None if profile.lacks_subsets else subsets,
    )


def minutes_with_subsets(profile: ProfileData) -> list[MinuteRow]:
    """Return the minutes. Those of opscope 0.2.0 get their subsets, if the totals imply them."""
    whole, count = lifetime_row(profile).subsets, profile.latency.count

    def with_subsets(row: MinuteRow) -> MinuteRow:
        if whole == Subsets():
            return replace(row, subsets=whole)
        if whole == Subsets(timed_runs=count, timed_ns=profile.latency.total_ns):
            timed = Subsets(timed_runs=row.latency.count, timed_ns=row.latency.total_ns)
            return replace(row, subsets=timed)
        return row

    return [row if row.subsets else with_subsets(row) for row in profile.minutes]


def difference(whole: MinuteRow, part: MinuteRow) -> MinuteRow:
    """Return the runs of `whole` that `part` lacks. Both must list the same operators."""
    subsets = None
    if whole.subsets and part.subsets:
        subsets = Subsets(
            *(max(a - b, 0) for a, b in zip(whole.subsets, part.subsets, strict=True))
        )
    return MinuteRow(
        0,
        subtract_stats(whole.latency, part.latency),
        frozen(np.maximum(whole.operator_calls - part.operator_calls, 0)),
        frozen(np.maximum(whole.operator_ns - part.operator_ns, 0)),
        subsets=subsets,
    )


def without_runs(profile: ProfileData) -> ProfileData:
    """Return the totals alone."""
    empty = RunTable.empty()
    return replace(
        profile,
        run_table=empty,
        slow_table=empty,
        usual_table=empty,
        minutes=(),
        reach=profile.ends,
    )


def with_totals(profile: ProfileData, row: MinuteRow | None) -> ProfileData:
    """Return the profile with the totals of `row`, or with none. No other total is left in it."""
    nothing = frozen([0] * len(profile.operators))
    row = row or MinuteRow(0, Stats(), nothing, nothing, subsets=Subsets())
    times = map(make_stats, row.operator_calls.tolist(), row.operator_ns.tolist())
    operators = link_operators(
        [
            replace(each, time=time, host_ns=None)
            for each, time in zip(rows_of(profile.operators), times, strict=True)
        ]
    )
    outermost = [each.time for each in operators if each.parent is None]
    subsets = row.subsets or Subsets(
        timed_runs=min(max((time.count for time in outermost), default=0), row.latency.count),
        timed_ns=sum(time.total_ns for time in outermost),
    )
    return replace(
        profile,
        latency=row.latency,
        operators=operators,
        classes=(),
        first_run_ns=None,
        overwritten_runs=0,
        in_flight=(),
        window=profile.window
        and replace(profile.window, unplaced_runs=0, has_subsets=row.subsets is not None),
        **subsets._asdict(),
    )
