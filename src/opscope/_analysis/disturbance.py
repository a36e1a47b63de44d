"""How far other work on the machine slowed a recording.

On a shared machine a neighbour can slow every run for seconds on end, which no statistic of whole
runs reveals. But most operators are brief, and some call of each slips through undisturbed.
"""

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.baseline import MIN_SAMPLE_SIZE
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData

_MAX_RATIO = 2.0
_MIN_SHARE = 0.005  # Of the operators' time. Briefer ones show mostly the clock's own steps.


def disturbance(profile: ProfileData, rows: Column, weight: NDArray[np.float64]) -> float | None:
    """How many times their fastest calls operators took, in these runs of one input shape.

    `weight` has each of the table's runs' weight in the typical run.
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

    # A machine slows all operators. One that is far slower than the rest has its own reason.
    least_ns = min(_MIN_SHARE * typical_ns.sum(), np.median(typical_ns))
    median_ratio = np.median(ratio[typical_ns >= least_ns])
    ratio = np.minimum(ratio, min(median_ratio**2, _MAX_RATIO))
    return float(typical_ns.sum() / (typical_ns / ratio).sum())
