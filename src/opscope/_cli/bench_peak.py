"""Measures the machine's peak. That keeps a CPU busy, so it is never done in an application."""

import functools
import time
from dataclasses import replace

import numpy as np

from opscope import _native
from opscope._descriptors import backend_named
from opscope._profile.data import ProfileData
from opscope._profile.model_info import MachinePeak

_READ_BYTES = 128 << 20  # More than the caches that one core can use, on most machines.
_PARTS = 32  # A part takes so little time that some are not interrupted, even on a busy machine.


def _memory_bytes_per_s() -> int:
    durations_ns = []
    # The buffer is written from its start, so its first half has left the caches again.
    for part in np.ones(_READ_BYTES, np.uint8).reshape(_PARTS, -1)[: _PARTS // 2]:
        start_ns = time.perf_counter_ns()
        part.max()
        durations_ns.append(time.perf_counter_ns() - start_ns)
    return round(_READ_BYTES / _PARTS * 1e9 / max(float(np.percentile(durations_ns, 25)), 1))


@functools.cache
def machine_peak() -> MachinePeak | None:
    """None on a kind of CPU that has no loop, or if there is no memory for the measurement."""
    float32, int8 = map(round, _native.peak_flops())
    try:
        return MachinePeak(float32, int8 or None, _memory_bytes_per_s()) if float32 else None
    except MemoryError:
        return None


def with_peak(profile: ProfileData) -> ProfileData:
    """The peak is the CPU's, so it says nothing of a backend that runs only on a device."""
    if not backend_named(profile.backend).cpu_placements:
        return profile
    return replace(profile, machine_peak=machine_peak())
