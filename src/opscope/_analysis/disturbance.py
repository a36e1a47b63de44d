"""Estimates how much other work on the machine slowed a recording.

On a shared machine, another process can slow every run for many seconds. No statistic of whole runs
shows that. But most operators are short, so some call of each operator is not disturbed. An
operator's fastest call therefore shows its speed on a quiet machine.
"""

from typing import NamedTuple

import numpy as np

from opscope._analysis.estimates import STRETCHES, RunWeights
from opscope._analysis.proportions import Floats
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.run_table import run_of_each_event

_MAX_RATIO = 2.0
# An operator with a smaller share of the operators' time shows mostly the clock's resolution.
_MIN_SHARE = 0.005


class Disturbance(NamedTuple):
    """Ratios of a typical time to the time of the operators' fastest calls."""

    wall: float  # For wall time, and only as far as a busy machine can explain it.
    judged: float  # The same, for the time that a change is judged by.
    at_most: float  # For the judged time, whatever the cause is.


def disturbance(profile: ProfileData, rows: Column, judged_ns: Floats) -> Disturbance | None:
    """Return how much the machine slowed the runs, or None if there is too little data.

    `rows` selects timed runs that all have the same input shapes. `judged_ns` has a time for each
    run in the ring.
    """
    if len(rows) < STRETCHES:
        return None
    table, count = profile.run_table, len(profile.operators)
    of_run = RunWeights([rows], [1], table.duration_ns.astype(float)).weight
    is_chosen = np.zeros(len(table.id), bool)
    is_chosen[rows] = True
    events = np.repeat(is_chosen, table.event_count)
    operator, ns = table.event_operator[events], table.event_duration_ns[events]
    weight = np.repeat(of_run, table.event_count)[events]

    fastest_ns = np.full(count, ns.max())
    np.minimum.at(fastest_ns, operator, ns)
    undisturbed_ns = fastest_ns * np.bincount(operator, weight, count)
    typical_ns = np.bincount(operator, weight * ns, count)
    is_counted = (undisturbed_ns > 0) & [not children for children in profile.tree.children[:-1]]
    if not is_counted.any():
        return None
    typical_ns, ratio = typical_ns[is_counted], typical_ns[is_counted] / undisturbed_ns[is_counted]

    # A busy machine slows all operators. If one operator is slowed far more than the rest, the
    # cause is something else, so its ratio is capped.
    least_ns = min(_MIN_SHARE * typical_ns.sum(), np.median(typical_ns))
    median_ratio = np.median(ratio[typical_ns >= least_ns])
    ratio = np.minimum(ratio, min(median_ratio**2, _MAX_RATIO))
    wall = float(typical_ns.sum() / (typical_ns / ratio).sum())

    # The time that is in none of these operators is taken from the run that had least of it.
    run = run_of_each_event(table.event_count)[events]
    inside_ns = np.bincount(run, ns * is_counted[operator], len(table.id))
    rest_ns = max((table.duration_ns - inside_ns)[rows].min(), 0)
    judged = RunWeights([rows], [1], judged_ns).weight @ judged_ns
    at_most = max(float(judged / (undisturbed_ns[is_counted].sum() + rest_ns)), 1)
    return Disturbance(wall, min(wall, at_most), at_most)
