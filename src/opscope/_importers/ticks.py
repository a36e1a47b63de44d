"""Converts a profile from a device's ticks to nanoseconds."""

import dataclasses
import math
import numbers
from collections.abc import Collection

import numpy as np

from opscope._errors import UsageError
from opscope._importers.building import slowest, stats_of_each
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.operator import link_operators, rows_of
from opscope._profile.run_table import run_of_each_event
from opscope._storage.json_values import MAX_INTEGER, NS_PER_S

# Times are whole nanoseconds, so a faster clock's short events would round to 0.
MAX_TICK_RATE = 1e10


def check_rate(rate: object) -> None:
    if isinstance(rate, bool) or not (
        isinstance(rate, numbers.Real) and 0 < float(rate) <= MAX_TICK_RATE
    ):
        raise UsageError(
            f"the tick rate must be the ticks in a second, above 0 and up to {MAX_TICK_RATE:g}, "
            f"not {rate!r}"
        )


def rate_of(ticks_and_ms: Collection[tuple[int, int]]) -> int | None:
    """Return the roundest rate that fits all the pairs, if they fix it to within 5%.

    The milliseconds were rounded down, so each pair gives a lowest and a highest rate.
    """
    # The board may have divided in single precision.
    lowest = max((1000 * ticks / (ms + 1) for ticks, ms in ticks_and_ms), default=0) * (1 - 1e-6)
    highest = min((1000 * ticks / ms for ticks, ms in ticks_and_ms if ms), default=0) * (1 + 1e-6)
    if not 1 <= lowest <= highest <= min(1.05 * lowest, MAX_TICK_RATE):
        return None
    steps = (10**power for power in range(10, -1, -1))
    rates = (math.floor(highest / step) * step for step in steps)
    return next((rate for rate in rates if rate >= lowest), None)


def in_nanoseconds(profile: ProfileData, rate: float) -> ProfileData:
    """Return the profile with its times in nanoseconds. `rate` is in ticks per second.

    A profile in ticks keeps every event, so all its statistics are computed again from the events.
    """
    table, tick_ns = profile.run_table, NS_PER_S / float(rate)
    ticks = table.event_duration_ns
    if not (float(ticks.sum(dtype=np.float64)) + (profile.load_ns or 0)) * tick_ns < MAX_INTEGER:
        raise UsageError(f"at {rate:g} ticks a second, {profile.model.name} lasts for centuries")
    duration_ns = frozen(np.rint(ticks * tick_ns))
    run_ns = np.zeros(len(table.id), np.int64)
    np.add.at(run_ns, run_of_each_event(table.event_count), duration_ns)
    table = dataclasses.replace(table, duration_ns=frozen(run_ns), event_duration_ns=duration_ns)
    times = stats_of_each(table.event_operator, duration_ns, len(profile.operators))
    rows = [
        dataclasses.replace(row, parent=None, time=time)  # A log does not say how operators nest.
        for row, time in zip(rows_of(profile.operators), times, strict=True)
    ]
    return dataclasses.replace(
        profile,
        time_unit="ns",
        capture_reason=f"{profile.capture_reason}, at {rate:,.10g} ticks a second",
        load_ns=None if profile.load_ns is None else round(profile.load_ns * tick_ns),
        operators=link_operators(rows),
        timed_ns=int(run_ns.sum()),
        run_table=table,
        slow_table=slowest(table),
    )
