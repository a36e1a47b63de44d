"""The events in the saved file.

An event's start is saved as a gap: the time since the end of the previous event of its run, or
since the start of the run. A gap takes only a few digits, however long the run is. Events that
have no start are skipped when gaps are counted.
"""

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from opscope._profile.columns import ABSENT, Column, frozen
from opscope._profile.run_table import RunTable, run_of_each_event
from opscope._storage.json_values import Integer, Natural, require, with_nulls


class SavedEvents(Struct):
    """The events of all the runs, one run after another. `operator` is a position in `operators`.

    `gap_ns` counts from the end of the run's previous event with a start, or from the run's start.
    """

    operator: list[Natural]
    gap_ns: list[Integer | None]
    duration_ns: list[Natural]


def gaps_of(table: RunTable) -> tuple[Column, NDArray[np.bool_]]:
    """Return each event's gap, and whether the event has a start."""
    known = table.event_start_ns != ABSENT
    gap_ns = np.zeros(len(known), np.int64)
    gap_ns[known] = _gaps_from_starts(
        table.event_start_ns[known],
        table.event_duration_ns[known],
        run_of_each_event(table.event_count)[known],
    )
    return gap_ns, known


def write_events(table: RunTable) -> SavedEvents:
    gap_ns, known = gaps_of(table)
    return SavedEvents(
        operator=table.event_operator.tolist(),
        gap_ns=with_nulls(gap_ns, ~known),
        duration_ns=table.event_duration_ns.tolist(),
    )


def read_events(
    saved: SavedEvents, where: str, event_count: Column, operator_count: int
) -> dict[str, Column]:
    """Check the saved events, and return the event columns of a RunTable by name."""
    total = sum(event_count.tolist())
    for key, values in structs.asdict(saved).items():
        require(len(values) == total, f"{where}.{key} has {len(values)} values for {total} events")
    gaps = np.array(saved.gap_ns, object)
    known = np.not_equal(gaps, np.array(None))
    gaps[~known] = 0
    columns = frozen(saved.operator), gaps.astype(np.int64), frozen(saved.duration_ns)
    return checked_events(*columns, known, where, event_count, operator_count)


def checked_events(
    operator: Column,
    gap_ns: Column,
    duration_ns: Column,
    known: NDArray[np.bool_],
    where: str,
    event_count: Column,
    operator_count: int,
) -> dict[str, Column]:
    """Like `read_events`, for arrays of the right length. `known` marks the events with a start."""
    # The first sum that overflows 64 bits wraps around to a negative value.
    require(
        np.all(duration_ns >= 0) and np.all(duration_ns.cumsum() >= 0),
        f"{where}.duration_ns adds up past 64 bits",
    )
    require(
        np.all((operator >= 0) & (operator < operator_count)),
        f"{where}.operator has a position past the operators",
    )
    known_start_ns = _starts_from_gaps(
        gap_ns[known], duration_ns[known], run_of_each_event(event_count)[known]
    )
    # The first start or end that overflows 64 bits wraps around to a negative value.
    require(
        np.all(known_start_ns >= 0) and np.all(known_start_ns + duration_ns[known] >= 0),
        f"{where}.gap_ns puts an event before its run or past 64 bits",
    )
    start_ns = np.full(len(known), ABSENT, np.int64)
    start_ns[known] = known_start_ns
    return {
        "event_operator": frozen(operator),
        "event_start_ns": frozen(start_ns),
        "event_duration_ns": frozen(duration_ns),
    }


def _gaps_from_starts(start_ns: Column, duration_ns: Column, run: Column) -> Column:
    previous_end_ns = np.roll(start_ns + duration_ns, 1)
    previous_end_ns[_first_events(run)] = 0
    return start_ns - previous_end_ns


def _starts_from_gaps(gap_ns: Column, duration_ns: Column, run: Column) -> Column:
    step_ns = gap_ns + duration_ns
    # Take one cumulative sum over all runs. Then, for each run, subtract the sum of the earlier
    # runs.
    elapsed_ns: Column = np.cumsum(step_ns) - step_ns
    firsts = _first_events(run)
    before_run_ns = np.repeat(elapsed_ns[firsts], np.diff(firsts, append=len(run)))
    return elapsed_ns - before_run_ns + gap_ns


def _first_events(run: Column) -> Column:
    """Return the position of each run's first event. `run` has the run of each event."""
    return np.flatnonzero(np.diff(run, prepend=-1))
