"""The times by which `diff` judges a change. The figures that it shows are wall time.

They differ from wall time in two ways. They are CPU time, if both sides ran on one CPU thread. And
within a group, they are scaled to one input size.
"""

from dataclasses import dataclass

import numpy as np

from opscope._analysis.class_pairs import Group, Pairs, Traffic
from opscope._analysis.cpu_time import works_alone
from opscope._analysis.proportions import Floats
from opscope._profile.columns import ABSENT, Column
from opscope._profile.run_table import RunTable

# The recorder measures the CPU time of one ordinary run in seven, if runs take 2 ms or more.
_MIN_MEASURED_SHARE = 0.1
# A thread that is never on the CPU for this share of a run only waits while other threads work.
_MIN_SHARE_ON_CPU = 0.1
# Time is taken to grow as a power of the size, from not at all up to its square, as in attention.
_MAX_EXPONENT, _MIN_EXPONENT_ERROR = 2.0, 0.1
_MIN_LOG_STEP, _MIN_SLOPES, _MAX_FITTED_RUNS = 0.03, 10, 200


@dataclass(frozen=True, slots=True, eq=False)
class JudgedTimes:
    """Each array has a value for each run in the ring."""

    ns: Floats
    is_cpu: bool
    log_size: Floats  # The logarithm of the run's size, relative to the middle of its group.
    size_factor: Floats  # It scales the run's time to the middle size of its group.


def judged_times(pairs: Pairs) -> tuple[list[JudgedTimes], Floats]:
    """Return the times of both sides, and how wrong the scaling to one size may be.

    The last value has a row for each group: how far its exponent may be too high, and too low.
    """
    tables = [side.profile.run_table for side in pairs.sides]
    is_cpu = all(map(_has_cpu_times, pairs.sides, pairs.groups))
    times = [table.duration_ns.astype(float) for table in tables]
    sizes, factors = ([np.full(len(ns), value) for ns in times] for value in (0.0, 1.0))
    if is_cpu:
        for table, groups, ns in zip(tables, pairs.groups, times, strict=True):
            for group in groups:
                ns[group.rows] = _cpu_ns(table, group.rows)
    errors = []
    for pair in zip(*pairs.groups, strict=True) if pairs.is_paired else ():
        logs = _log_sizes(pairs.sides, pair)
        exponent, *error = _exponent(logs, [ns[g.rows] for ns, g in zip(times, pair, strict=True)])
        errors.append(error)
        for group, log, size, factor in zip(pair, logs, sizes, factors, strict=True):
            size[group.rows], factor[group.rows] = log, np.exp(-exponent * log)
    judged = [
        JudgedTimes(ns * factor, is_cpu, size, factor)
        for ns, size, factor in zip(times, sizes, factors, strict=True)
    ]
    return judged, np.array(errors, float)


def _has_cpu_times(side: Traffic, groups: list[Group]) -> bool:
    """Whether CPU time is all of the work, and is known for groups that take most of the time."""
    table = side.profile.run_table
    if not works_alone(side.profile):
        return False
    known_ns = total_ns = 0.0
    for group in groups:
        if group.totals:
            total_ns += group.weight * (group.totals.percentile(50) or 0)
        elif len(group.rows):
            ns = group.weight * float(np.median(table.duration_ns[group.rows]))
            total_ns += ns
            known_ns += ns * (np.mean(table.cpu_ns[group.rows] != ABSENT) >= _MIN_MEASURED_SHARE)
    is_working = table.cpu_ns[side.rows] >= _MIN_SHARE_ON_CPU * table.duration_ns[side.rows]
    return bool(2 * known_ns > total_ns and is_working.any())


def _cpu_ns(table: RunTable, rows: Column) -> Floats:
    """Return the CPU time of each run of a group, with an estimate where it was not measured.

    The recorder measures slow runs more often than others, so the measured runs alone would
    mislead. A run that was not measured gets the CPU time of the next longer run that was, but
    never more than its own duration.
    """
    wall_ns, cpu_ns = table.duration_ns[rows], table.cpu_ns[rows]
    measured = np.flatnonzero((cpu_ns != ABSENT) & (wall_ns > 0))
    if not len(measured):
        return wall_ns.astype(float)
    measured = measured[np.argsort(wall_ns[measured])]
    longer = measured[np.minimum(np.searchsorted(wall_ns[measured], wall_ns), len(measured) - 1)]
    # A run that is longer than all measured runs is on the CPU for the same share as the longest.
    estimate_ns = cpu_ns[longer] * np.maximum(wall_ns / wall_ns[longer], 1)
    return np.where(cpu_ns == ABSENT, np.minimum(estimate_ns, wall_ns), cpu_ns)


def _log_sizes(sides: tuple[Traffic, Traffic], pair: tuple[Group, Group]) -> list[Floats]:
    """Return the logarithm of each run's size, for each side.

    The size is the product of the dimensions that vary in the group. Dimensions that are always
    equal, such as the lengths of a text and its mask, count once.
    """
    numbers = [
        np.unique(side.shape[group.rows], return_inverse=True)
        for side, group in zip(sides, pair, strict=True)
    ]
    dimensions = [
        [size for _, shape in side.keys[at] for size in shape]
        for side, (distinct, _) in zip(sides, numbers, strict=True)
        for at in distinct.tolist()
    ]
    is_unknown = any(group.totals for group in pair) or len(set(map(len, dimensions))) != 1
    if is_unknown or all(each == dimensions[0] for each in dimensions):
        return [np.zeros(len(group.rows)) for group in pair]
    logs = np.log(np.maximum(np.unique(dimensions, axis=1), 1)).sum(axis=1)
    (distinct, old), (_, new) = numbers
    was, now = logs[old], logs[len(distinct) + new]
    middle = (was.mean() + now.mean()) / 2
    return [was - middle, now - middle]


def _exponent(log_sizes: list[Floats], times_ns: list[Floats]) -> tuple[float, float, float]:
    """Return the power of the size by which time grows, and how far it may be too high and too low.

    It is the median slope between two runs of the same side, so that neither spikes nor the change
    between the sides affect it.
    """
    found = [np.zeros(0)]
    for log_size, ns in zip(log_sizes, times_ns, strict=True):
        if len(ns) and np.ptp(log_size) >= _MIN_LOG_STEP:
            step = -(-len(ns) // _MAX_FITTED_RUNS)
            x, y = log_size[::step], np.log(np.maximum(ns[::step], 1))
            dx, dy = np.subtract.outer(x, x), np.subtract.outer(y, y)
            found.append(dy[dx >= _MIN_LOG_STEP] / dx[dx >= _MIN_LOG_STEP])
    slopes = np.concatenate(found)
    if len(slopes) < _MIN_SLOPES:
        return 0, 0, _MAX_EXPONENT
    low, middle, high = np.quantile(slopes, [0.25, 0.5, 0.75]).tolist()
    # The slopes come from about sqrt(len(slopes)) runs.
    error = max((high - low) / len(slopes) ** 0.25, _MIN_EXPONENT_ERROR)
    exponent = min(max(middle, 0), _MAX_EXPONENT)
    return exponent, min(error, exponent), min(error, _MAX_EXPONENT - exponent)
