"""Events' starts as gaps, which take a few digits however long the run is.

An event's gap is the time from the end of the event before it, or from the start of the run for
the first. Both functions take only the events that have a start, and the run that each belongs to.
"""

import numpy as np

from opscope._profile.columns import Column


def gaps_from_starts(start_ns: Column, duration_ns: Column, run: Column) -> Column:
    previous_end_ns = np.roll(start_ns + duration_ns, 1)
    previous_end_ns[_first_events(run)] = 0
    return start_ns - previous_end_ns


def starts_from_gaps(gap_ns: Column, duration_ns: Column, run: Column) -> Column:
    step_ns = gap_ns + duration_ns
    # Sum over all runs at once, then take away what the runs before each one added.
    elapsed_ns: Column = np.cumsum(step_ns) - step_ns
    firsts = _first_events(run)
    before_run_ns = np.repeat(elapsed_ns[firsts], np.diff(firsts, append=len(run)))
    return elapsed_ns - before_run_ns + gap_ns


def run_of_each_event(event_count: Column) -> Column:
    return np.repeat(np.arange(len(event_count), dtype=np.int64), event_count)


def _first_events(run: Column) -> Column:
    return np.flatnonzero(np.diff(run, prepend=-1))
