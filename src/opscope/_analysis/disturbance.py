"""Estimates how much other work on the machine slowed a recording.

On a shared machine, another process can slow every run for many seconds. No statistic of whole runs
shows that. But most operators are short, so some call of each operator is not disturbed. An
operator's fastest call therefore shows its speed on a quiet machine.
"""

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.baseline import MIN_SAMPLE_SIZE
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData

_MAX_RATIO = 2.0
# An operator with a smaller share of the operators' time shows mostly the clock's resolution.
_MIN_SHARE = 0.005


def disturbance(profile: ProfileData, rows: Column, weight: NDArray[np.float64]) -> float | None:
    """Return the ratio of the operators' typical time to the time of their fastest calls.

    `rows` selects runs that all have the same input shapes. `weight` has, for each run in the ring,
    its weight in the typical run. The result is None if there is too little data.
    """
    if len(rows) < MIN_SAMPLE_SIZE:
        return None
    table, count = profile.run_table, len(profile.operators)
    is_chosen = np.zeros(len(table.id), bool)
    is_chosen[rows] = True
    events = np.repeat(is_chosen, table.event_count)
    operator, ns = table.event_operator[events], table.event_duration_ns[events]
    weight = np.repeat(weight, table.event_count)[events]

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
    return float(typical_ns.sum() / (typical_ns / ratio).sum())
