"""Tells from a run's CPU time how long its thread was kept off the CPU.

Time off the CPU is not always lost time. A thread also leaves the CPU to wait for a device or for a
thread pool, and a slow operator there makes that wait longer.
"""

import numpy as np

from opscope._analysis.baseline import MIN_SAMPLE_SIZE, SLOWER, Baseline, median
from opscope._descriptors import backend_named
from opscope._profile.columns import ABSENT
from opscope._profile.data import ProfileData
from opscope._profile.runs import Run, evidence_of, usual_ns_of

# A run is starved if it took this many times as long as it would with a CPU to itself.
_STARVED = 3
# The calling thread does its share of a CPU thread pool's work. So if it was on the CPU for less
# than this part of a run, the pool's work does not explain that.
_LEAST_SHARE_IN_POOL = 0.1
# Two stalls are alike if neither lost more than this many times what the other lost.
_ALIKE = 4
# Interrupts and the clocks' errors can account for less time than this.
_LEAST_LOST_NS = 1_000_000
# Copies of kLongRunNs and kCpuReadingLifeNs in native/recorder/thread_watch.cc, because analysis
# does not import the native module. If a run's usual duration is below _LONG_RUN_NS, its CPU time
# is counted from an earlier reading of the clock. That reading is at most _CPU_READING_LIFE_NS old.
_LONG_RUN_NS, _CPU_READING_LIFE_NS = 2_000_000, 8_000_000


def cpu_error_ns(run: Run) -> int:
    """By how much the run's CPU time may be too high."""
    is_short = (usual_ns_of(run) or _LONG_RUN_NS) < _LONG_RUN_NS
    return min(_CPU_READING_LIFE_NS, run.duration_ns // 2) if is_short else 0


def worked_far_longer(run: Run, baseline: Baseline) -> bool:
    """Whether more work multiplied the run's duration by more than time off the CPU did.

    A busy neighbour doubles a stall too. Half of the excess is then off the CPU, but the stall is
    still the cause.
    """
    if run.cpu_ns is None or run.duration_ns >= _STARVED * run.cpu_ns:
        return False
    return run.cpu_ns - cpu_error_ns(run) >= _STARVED * baseline.duration_ns


def lost_ns(profile: ProfileData, run: Run) -> int | None:
    """All the time for which the run's thread is known to have been kept off the CPU."""
    if run.cpu_ns is not None and works_alone(profile):
        return run.duration_ns - run.cpu_ns
    return evidence_of(run).waiting_ns


def is_starved(profile: ProfileData, run: Run) -> bool:
    """Whether the run lost most of its time. This needs no baseline, which may be starved too."""
    lost = lost_ns(profile, run) or 0
    return lost >= _LEAST_LOST_NS and run.duration_ns >= _STARVED * (run.duration_ns - lost)


def usual_share_on_cpu(baseline: Baseline) -> float | None:
    """The part of a baseline run that its thread spends on the CPU, if that was measured."""
    runs = baseline.runs
    # The recorder measures CPU time more often in slow runs than in ordinary runs. Slow runs would
    # therefore bias the median, and are left out.
    is_ordinary = (runs.duration_ns > 0) & (runs.duration_ns <= SLOWER * baseline.duration_ns)
    measured = (runs.cpu_ns != ABSENT) & is_ordinary
    if not measured.any():
        return None
    return 1 - max(float(median(1 - runs.cpu_ns[measured] / runs.duration_ns[measured])), 0)


def extra_off_cpu_ns(profile: ProfileData, run: Run, baseline: Baseline) -> int | None:
    """The extra time that the thread spent off the CPU, or None if that cannot be known.

    It is the run's duration, minus the time that a baseline run would need for the same CPU time.
    """
    if run.cpu_ns is None:
        return None
    on_cpu, is_alone = usual_share_on_cpu(baseline), works_alone(profile)
    if on_cpu is None:
        is_stopped = run.cpu_ns < _LEAST_SHARE_IN_POOL * run.duration_ns and _runs_on_cpu(profile)
        on_cpu = 1 if is_alone or is_stopped else 0
    if on_cpu >= 0.5 or (is_alone and on_cpu > 0):
        return max(run.duration_ns - round(run.cpu_ns / on_cpu), 0)
    # The thread normally waits for others. Only its wait for a CPU is evidence then.
    if not (waiting_ns := evidence_of(run).waiting_ns):
        return None
    usual_ns = int(median(baseline.runs.waiting_ns)) if len(baseline.runs.id) else 0
    return max(waiting_ns - max(usual_ns, 0), 0)


def like_stalls_were_off_cpu(profile: ProfileData, excess_ns: int) -> bool:
    """Whether most of the ring's stalls of about this length, if measured, were off the CPU."""
    ring = profile.run_table
    their_excess_ns = ring.duration_ns - ring.usual_ns
    alike = (
        (ring.cpu_ns != ABSENT)
        & (ring.usual_ns != ABSENT)
        & (their_excess_ns >= excess_ns / _ALIKE)
        & (their_excess_ns / _ALIKE <= excess_ns)
    )
    off_cpu = alike & (ring.duration_ns - ring.cpu_ns >= their_excess_ns / 2)
    count = int(np.count_nonzero(off_cpu))
    return count >= MIN_SAMPLE_SIZE and 2 * count > alike.sum() and _runs_on_cpu(profile)


def works_alone(profile: ProfileData) -> bool:
    """Whether the calling thread does all of the work, with no thread pool and no device."""
    return profile.threads == 1 and _runs_on_cpu(profile)


def _runs_on_cpu(profile: ProfileData) -> bool:
    on_cpu = backend_named(profile.backend).cpu_placements
    return bool(on_cpu) and all(each.placement in (*on_cpu, None) for each in profile.operators)
