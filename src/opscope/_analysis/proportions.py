"""Growth that no machine explains.

A machine that is slower or busier slows all parts of a run about alike. So where some part has
grown against the rest, the model has changed, however far the speed of whole runs wanders.
"""

import numpy as np
from numpy.typing import NDArray

from opscope._profile.columns import Column

Floats = NDArray[np.float64]

_MIN_RUNS, _MAX_RUNS = 10, 200


def medians(timed: Column, run: Column, part: Column, ns: Column, parts: int) -> Floats | None:
    """Each part's median time in the runs `timed`, from times with their run and their part."""
    if len(timed) < _MIN_RUNS:
        return None
    chosen = timed[:: -(-len(timed) // _MAX_RUNS)]
    is_chosen = np.isin(run, chosen)
    cell = np.searchsorted(chosen, run[is_chosen]) * parts + part[is_chosen]
    in_runs = np.bincount(cell, ns[is_chosen], len(chosen) * parts).reshape(-1, parts)
    median_ns: Floats = np.median(in_runs, axis=0)
    return median_ns


def median_ratio(before_ns: Floats, after_ns: Floats) -> float | None:
    """How many times as long parts took after: the median, with each weighed by its time before."""
    shared = (before_ns > 0) & (after_ns > 0)
    if not 0 < before_ns.sum() < 2 * before_ns[shared].sum():
        return None  # Too little is left to measure by.
    ratio = after_ns[shared] / before_ns[shared]
    order = np.argsort(ratio)
    weight = np.cumsum(before_ns[shared][order])
    return float(ratio[order][np.searchsorted(weight, weight[-1] / 2, side="right")])
