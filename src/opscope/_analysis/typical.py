"""Estimates a profile's typical run for `diff`: its duration, its parts, and their noise.

The typical run is a mean of the typical runs of the groups, weighted by the traffic.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope._analysis.class_pairs import NO_ROWS, Group, Traffic
from opscope._analysis.disturbance import Disturbance, disturbance
from opscope._analysis.estimates import Estimates, RunWeights, from_totals
from opscope._analysis.judged_times import JudgedTimes
from opscope._analysis.proportions import Floats, medians
from opscope._descriptors import backend_named
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.run_table import run_of_each_event
from opscope._profile.runs import ShapesKey

# A group with very few runs cannot show its own noise, and its only run may be a stall. So its
# error is at least this share of its time, divided by the square of its number of runs.
_ERROR_OF_ONE_RUN, _ERROR_OF_ONE_CPU_TIME = 0.5, 0.1


@dataclass(frozen=True, slots=True, eq=False)
class Typical:
    """One profile's typical run, and the other facts that `changes.compare` needs about it."""

    runs: int  # The number of runs that the estimates were made from.
    wall: Estimates  # What each group adds to the duration of the run.
    judged: Estimates  # The same, in the times of `judged_times`.
    log_size: Floats  # For each group, the mean `JudgedTimes.log_size` of the runs that count.
    parts: Estimates  # Each operator's own time, and then the remainder.
    is_whole: bool  # True if `wall` was measured. False if it is the sum of the operators.
    has_means: bool  # True if some of `parts` are plain means, as no whole run was kept for them.
    shapes: Counter[ShapesKey]  # The number of runs with each set of input shapes.
    disturbance: Disturbance | None
    median_parts_ns: Floats | None  # The median of each of `parts`, if enough runs were timed.


def typical(
    side: Traffic, groups: Sequence[Group], times: JudgedTimes, alike: Column, *, whole: bool
) -> Typical:
    """Estimate the typical run. If `whole` is false, a run counts as the sum of its operators.

    `alike` selects runs of one shape, which show how busy the machine was.
    """
    profile, table = side.profile, side.profile.run_table
    is_timed = (table.event_count > 0) & (table.truncated == 0)
    wall_ns = table.duration_ns * times.size_factor
    timed = [group.rows[is_timed[group.rows]] for group in groups]
    parts, has_means, medians_ns = _parts(side, groups, timed, wall_ns)
    slowdown = disturbance(profile, alike[is_timed[alike]], times.ns / times.size_factor)
    if whole and profile.latency.count:
        rows = [NO_ROWS if each.totals else _not_slowed(profile, each.rows) for each in groups]
        runs = sum(each.totals.count if each.totals else 0 for each in groups) + sum(map(len, rows))
        wall, _ = _by_group(groups, rows, wall_ns, table.duration_ns, _ERROR_OF_ONE_RUN)
        error = _ERROR_OF_ONE_CPU_TIME if times.is_cpu else _ERROR_OF_ONE_RUN
        judged, weights = _by_group(groups, rows, times.ns, times.ns, error)
        sizes = np.bincount(weights.group, weights.weight * times.log_size, len(groups))
        log_size = sizes / np.array([group.weight for group in groups])
    else:
        whole, runs = False, sum(map(len, timed)) or profile.timed_runs
        wall = judged = parts.sums([range(len(profile.operators))])
        log_size = np.zeros(1)
    return Typical(
        runs, wall, judged, log_size, parts, whole, has_means, side.mix, slowdown, medians_ns
    )


def _not_slowed(profile: ProfileData, rows: Column) -> Column:
    """Leave out the runs that a device's profiler slowed, if any others remain."""
    is_plain = profile.run_table.sampled[rows] == 0
    is_wanted = backend_named(profile.backend).timing_slows_runs and is_plain.any()
    return rows[is_plain] if is_wanted else rows


def _by_group(
    groups: Sequence[Group],
    rows: Sequence[Column],
    rank_ns: Floats,
    ns: Column | Floats,
    error_of_one_run: float,
) -> tuple[Estimates, RunWeights]:
    weights = RunWeights(rows, [group.weight for group in groups], rank_ns)
    run = weights.rows
    in_ring = weights.estimates(run, weights.group[run], ns[run], len(groups))
    totals_ns, error_ns = np.transpose(
        [np.multiply(from_totals(g.totals), g.weight) if g.totals else (0, 0) for g in groups]
    )
    if len(groups) > 1:
        runs = [g.totals.count if g.totals else len(r) for g, r in zip(groups, rows, strict=True)]
        least_ns = (in_ring.ns + totals_ns) * error_of_one_run / np.square(runs)
        error_ns = np.maximum(error_ns, least_ns)
    return in_ring + Estimates.of_totals(totals_ns.tolist(), error_ns.tolist()), weights


def _parts(
    side: Traffic, groups: Sequence[Group], timed: Sequence[Column], rank_ns: Floats
) -> tuple[Estimates, bool, Floats | None]:
    """Return the `parts`, `has_means` and `median_parts_ns` of a `Typical`."""
    profile = side.profile
    in_class: defaultdict[str, float] = defaultdict(float)
    timed_in_class: defaultdict[str, float] = defaultdict(float)
    for group, rows in zip(groups, timed, strict=True):
        in_class[group.label] += group.weight
        timed_in_class[group.label] += group.weight * bool(len(rows))
    if not any(timed_in_class.values()) and len(in_class) == 1:
        return *_parts_from_totals(profile), None

    # A group with no timed run leaves its weight to the other groups of its class.
    shares = [g.weight * in_class[g.label] / (timed_in_class[g.label] or 1) for g in groups]
    weights = RunWeights(timed, shares, rank_ns)
    rows = np.sort(weights.rows)
    times = _own_times(profile, rows)
    parts, has_means = weights.estimates(*times), False
    for label, weight in in_class.items():
        if not timed_in_class[label] and (row := side.lifetime.get(label)) and row.timed_runs:
            own_ns = profile.tree.own_times(row.operator_ns) * weight / row.timed_runs
            own_ns[-1] = 0  # A class does not record the remainder of its timed runs.
            parts += Estimates.of_totals(own_ns.tolist(), [0] * len(own_ns))
            has_means = True
    return parts, has_means, medians(rows, *times)


def _own_times(profile: ProfileData, timed: Column) -> tuple[Column, Column, Column, int]:
    """Return the runs' own times as the arguments of `RunWeights.estimates`."""
    table, tree = profile.run_table, profile.tree
    run = run_of_each_event(table.event_count)
    part, ns = tree.own_time_terms(table.event_operator, table.event_duration_ns)
    # The whole duration of each timed run is one more term, which belongs to the remainder.
    return (
        np.concatenate([run, run, timed]),
        np.concatenate([part, np.full(len(timed), tree.run_position)]),
        np.concatenate([ns, table.duration_ns[timed]]),
        tree.run_position + 1,
    )


def _parts_from_totals(profile: ProfileData) -> tuple[Estimates, bool]:
    """Estimate the parts from lifetime statistics. Also return whether any estimate is a mean.

    An operator's median is used if it is known, and the operator has no children and is called once
    per run. Otherwise the operator's mean own time is used.
    """
    runs = max(profile.timed_runs, 1)
    ns, error_ns, has_means = [], [], False
    for at, operator in enumerate(profile.operators):
        time, median_ns = operator.time, operator.time.percentile(50)
        if median_ns is not None and time.count == runs and not profile.tree.children[at]:
            ns.append(float(median_ns))
        else:
            ns.append(operator.self_ns / runs)
            has_means = runs > 1
        # The further the mean is from the median, the larger the error is taken to be.
        skew_ns = 0 if median_ns is None else abs(time.total_ns - median_ns * time.count) / runs
        error_ns.append(min(skew_ns, abs(ns[-1])) / 4)
    ns.append((profile.remainder_ns or 0) / runs)
    return Estimates.of_totals(ns, [*error_ns, 0]), has_means
