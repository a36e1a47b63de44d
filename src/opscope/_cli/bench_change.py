"""How much slower one arm is than another, and how much of that could be noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope._analysis.slowdown import Verdict
from opscope._cli.bench_rounds import Measured, Turn

# Other work on the machine can only make a run slower, so a turn counts by its faster runs.
_PERCENTILE = 25
_MIN_SESSIONS = 3
_TRIMMED_SHARE = 0.2
# The 99th percentile of Student's t, for 2, 3, 4 ... degrees of freedom. The last serves for more.
_STUDENT_T = (6.96, 4.54, 3.75, 3.36, 3.14, 3.00, 2.90, 2.82, 2.76, 2.72, 2.68, 2.65, 2.62, 2.60)


@dataclass(frozen=True, slots=True)
class Change:
    """`change` and `noise` are fractions of the reference's time. `noise` may be infinite."""

    change: float
    noise: float
    by_cpu_time: bool

    def verdict(self, limit: float) -> Verdict:
        if self.change > max(limit, self.noise):
            return "failed"
        return "passed" if self.change + self.noise <= limit else "inconclusive"

    def is_clear_of(self, limit: float) -> bool:
        """Whether the change is so far from the limit that more sessions would not move it past."""
        return abs(self.change - limit) > self.noise


def change_between(reference: Measured, other: Measured) -> Change:
    """Compare the turns of the same round, and then take the sessions as the samples."""
    by_cpu_time = _is_all_cpu_time(reference) and _is_all_cpu_time(other)

    def logarithms(turns: Sequence[Turn]) -> list[float]:
        times = (turn.thread_ns if by_cpu_time else turn.wall_ns for turn in turns)
        return [math.log(max(float(np.percentile(ns, _PERCENTILE)), 1)) for ns in times]

    by_session = [
        float(np.median(np.subtract(logarithms(after), logarithms(before))))
        for before, after in zip(reference.turns, other.turns, strict=True)
    ]
    middle, margin = _trimmed_mean(by_session)
    return Change(math.expm1(middle), math.exp(middle) * math.expm1(margin), by_cpu_time)


def _is_all_cpu_time(measured: Measured) -> bool:
    """Whether the calling thread's CPU time is what a run would take on an idle machine."""
    if measured.threads != 1 or measured.arm.backend.timed_on != "host":
        return False
    turns = measured.all_turns
    waits_by_itself = 2 * sum(turn.sleeps >= len(turn.wall_ns) for turn in turns) > len(turns)
    # In some sandboxes the CPU clock moves in steps that are longer than a run.
    thread_ns = np.concatenate([turn.thread_ns for turn in turns])
    has_fine_clock = bool(np.percentile(thread_ns, 10) > 0)
    return has_fine_clock and not waits_by_itself


def _trimmed_mean(values: Sequence[float]) -> tuple[float, float]:
    """Return the mean without the extremes at each end, and its margin of error (Yuen's method)."""
    if len(values) < _MIN_SESSIONS:
        return float(np.mean(values)), math.inf
    cut = int(_TRIMMED_SHARE * len(values))
    kept = sorted(values)[cut : len(values) - cut]
    squares = float(np.var(np.clip(values, kept[0], kept[-1]))) * len(values)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return float(np.mean(kept)), error * _STUDENT_T[min(len(kept) - 3, len(_STUDENT_T) - 1)]
