"""Finds the operators that look costly only because a few of their calls were very slow."""

from dataclasses import dataclass

import numpy as np

from opscope._analysis.totals import costliest
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.stats import Stats, histogram_of

MIN_SHARE = 1 / 3
"""A stall is reported if it is this much of the operator's own time."""
# A call counts as stalled if it takes this many times the usual call, and few calls do.
_TIMES_USUAL = 20
_FEW_CALLS = 3
_FEW_SHARE = 0.01
_COSTLIEST = 10


@dataclass(frozen=True, slots=True)
class Stall:
    """The few calls of an operator that took far longer than its usual call."""

    operator: Operator
    calls: int
    usual_ns: int
    excess_ns: int  # What those calls took beyond the usual. Within 2% if there are several.


def stalls(profile: ProfileData) -> list[Stall]:
    """Return the stalls among the costliest operators, starting with the costliest operator."""
    found = []
    for operator in costliest(profile.operators, _COSTLIEST):
        if stall := _stall_of(operator):
            # A parent's calls include its children, so the stall may be a child's.
            children = (_stall_of(each) for each in profile.operators if each.parent is operator)
            own_ns = stall.excess_ns - sum(each.excess_ns for each in children if each)
            if own_ns >= MIN_SHARE * operator.self_ns:
                found.append(stall)
    return found


def _stall_of(operator: Operator) -> Stall | None:
    time = operator.time
    if time.count < 2 or time.max_ns is None:
        return None
    usual_ns = time.percentile(50)
    if usual_ns is None:
        usual_ns = (time.total_ns - time.max_ns) // (time.count - 1)
    limit_ns = _TIMES_USUAL * max(usual_ns, 1)
    if time.max_ns < limit_ns:
        return None
    calls, ns = _calls_from(time, limit_ns)
    excess_ns = min(ns - calls * usual_ns, operator.self_ns)
    is_rare = calls <= max(_FEW_CALLS, _FEW_SHARE * time.count)
    # More than the own time, even allowing for the histogram's error, was spent in its children.
    is_own = ns - calls * usual_ns <= 1.05 * operator.self_ns
    if is_rare and is_own and excess_ns >= MIN_SHARE * operator.self_ns > 0:
        return Stall(operator, calls, usual_ns, excess_ns)
    return None


def _calls_from(time: Stats, limit_ns: int) -> tuple[int, int]:
    """Return the number of calls that took `limit_ns` or longer, and their total time."""
    calls, total_ns = 1, time.max_ns or 0
    counts = histogram_of(time).counts.copy()
    samples = int(counts.sum())
    counts[-1:] -= 1  # The longest call is known exactly, and is already counted.
    for count, rank in zip(counts[::-1].tolist(), np.cumsum(counts)[::-1].tolist(), strict=True):
        if count:
            ns = time.percentile(100 * (rank - 0.5) / samples) or 0
            if ns < limit_ns:
                break
            calls, total_ns = calls + count, total_ns + count * ns
    return calls, total_ns
