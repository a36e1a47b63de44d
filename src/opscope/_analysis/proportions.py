"""Helps to find growth in a run's time that the machine's speed cannot explain.

A slower or busier machine slows all parts of a run by about the same factor. So if one part has
grown relative to the rest, the model has changed. That holds however much the speed of whole runs
drifts.
"""

import numpy as np
from numpy.typing import NDArray

from opscope._profile.columns import Column

Floats = NDArray[np.float64]

_MIN_RUNS, _MAX_RUNS = 10, 200


def medians(timed: Column, run: Column, part: Column, ns: Column, parts: int) -> Floats | None:
    """Return each part's median time in the runs `timed`, or None if there are too few runs.

    `run`, `part` and `ns` are parallel arrays. Each entry adds `ns` to one part of one run. `parts`
    is the number of parts.
    """
    if len(timed) < _MIN_RUNS:
        return None
    chosen = timed[:: -(-len(timed) // _MAX_RUNS)]
    is_chosen = np.isin(run, chosen)
    cell = np.searchsorted(chosen, run[is_chosen]) * parts + part[is_chosen]
    in_runs = np.bincount(cell, ns[is_chosen], len(chosen) * parts).reshape(-1, parts)
    median_ns: Floats = np.median(in_runs, axis=0)
    return median_ns


def median_ratio(before_ns: Floats, after_ns: Floats) -> float | None:
    """Return the median of the parts' ratios of after to before, weighted by their time before."""
    shared = (before_ns > 0) & (after_ns > 0)
    if not 0 < before_ns.sum() < 2 * before_ns[shared].sum():
        # The parts that are on both sides make up no more than half of the time before.
        return None
    ratio = after_ns[shared] / before_ns[shared]
    order = np.argsort(ratio)
    weight = np.cumsum(before_ns[shared][order])
    return float(ratio[order][np.searchsorted(weight, weight[-1] / 2, side="right")])
