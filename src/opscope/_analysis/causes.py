"""Finds out why a run was slow. `diagnose` is the entry point.

The "excess" is the run's duration minus the duration of its baseline. A cause whose cost can be
measured is named only if it accounts for at least half of the excess. docs/slow-runs.md lists the
evidence for each cause.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.baseline import (
    MIN_SAMPLE_SIZE,
    SLOW,
    Baseline,
    Baselines,
    element_count,
    median,
)
from opscope._analysis.breakdown import Breakdown, ExtraTurns, Part, break_down
from opscope._profile.columns import ABSENT
from opscope._profile.data import ProfileData
from opscope._profile.runs import Novelty, Run, is_abandoned, novelty_of

Cause = Literal[
    "failed",
    "first_run",
    "new_shape",
    "larger_input",
    "loop_turns",
    "off_cpu",
    "one_operator",
    "outside_operators",
    "concurrency",
    "idle",
]
Doubt = Literal["nothing to compare", "not slow", "size or stall", "too brief", "no evidence"]
"""Why no cause is named."""

# The ratios to the baseline from which a time counts as slower, and an input as larger.
_SLOWER = 1.25
_LARGER = 1.5
_LONG_IDLE_NS = 100_000_000
_IDLE_TIMES_BASELINE = 10
# An interrupt or a few page faults can add this much time to any operator.
_JITTER_NS = 100_000
# A new shape is blamed for an excess of at most this many times the median cost of a new shape.
_NEW_SHAPE_RANGE = 10


@dataclass(frozen=True)
class Comparison:
    """A run compared with one baseline. Each property is a piece of evidence for `diagnose`."""

    profile: ProfileData
    run: Run
    baseline: Baseline

    @property
    def excess_ns(self) -> int:
        return self.run.duration_ns - self.baseline.duration_ns

    @property
    def is_slow(self) -> bool:
        return self.baseline.is_exceeded_by(self.run)

    @property
    def is_within_jitter(self) -> bool:
        return self.profile.time_unit == "ns" and self.excess_ns < _JITTER_NS

    @property
    def size_ratio(self) -> float:
        return element_count(self.run.input_shapes) / self.baseline.elements

    @property
    def is_larger(self) -> bool:
        return self.size_ratio >= _LARGER

    def explains_excess(self, ns: float | None) -> bool:
        """Whether `ns` is at least half of the excess."""
        return ns is not None and 2 * ns >= self.excess_ns

    @cached_property
    def breakdown(self) -> Breakdown | None:
        return break_down(self.profile, self.run, self.baseline.runs)

    @property
    def extra_turns(self) -> ExtraTurns | None:
        return self.breakdown.extra_turns if self.breakdown else None

    @cached_property
    def off_cpu_ns(self) -> int | None:
        """The extra time that the thread spent off the CPU, or None if that cannot be known.

        It is the run's duration, minus the time that a baseline run would need for the same CPU
        time.
        """
        run, baseline = self.run, self.baseline.runs
        if run.cpu_ns is None:
            return None
        # The recorder measures CPU time more often in slow runs than in ordinary runs. Slow runs
        # would therefore bias the median, and are left out.
        is_ordinary = (baseline.duration_ns > 0) & (
            baseline.duration_ns <= _SLOWER * self.baseline.duration_ns
        )
        measured = (baseline.cpu_ns != ABSENT) & is_ordinary
        if measured.any():
            off_cpu = 1 - baseline.cpu_ns[measured] / baseline.duration_ns[measured]
            on_cpu = 1 - max(float(median(off_cpu)), 0)
        elif self.profile.environment.get("threads") == 1:
            on_cpu = 1
        else:
            return None
        # If the thread normally spends most of a run waiting for a thread pool or a device, any
        # slowdown there also adds time off the CPU. That time is then no evidence of a cause.
        return max(run.duration_ns - round(run.cpu_ns / on_cpu), 0) if on_cpu >= 0.5 else None

    @cached_property
    def culprit(self) -> Part | None:
        """The part with the largest excess, if it accounts for at least half of the run's excess.

        If the rest of the run was slower too, the same slowdown is first discounted from this part.
        """
        if self.breakdown is None:
            return None
        part = self.breakdown.parts[0]
        rest_baseline_ns = sum(other.baseline_ns for other in self.breakdown.parts[1:])
        rest_ns = self.run.duration_ns - part.actual_ns
        shared = max(rest_ns / rest_baseline_ns, 1) if rest_baseline_ns > 0 else 1
        return part if self.explains_excess(part.actual_ns - shared * part.baseline_ns) else None

    @cached_property
    def is_all_slower(self) -> bool:
        """Whether the slowdown is spread over the operators, with no single culprit.

        The operators that were slower must make up over half of the operators' baseline time.
        """
        if self.breakdown is None or self.culprit:
            return False
        parts = [part for part in self.breakdown.parts if part.operator and part.baseline_ns > 0]
        slower_ns = sum(p.baseline_ns for p in parts if p.actual_ns >= _SLOWER * p.baseline_ns)
        return 2 * slower_ns > sum(part.baseline_ns for part in parts)

    @property
    def has_high_concurrency(self) -> bool:
        baseline = self.baseline.runs.concurrency
        concurrency = self.run.concurrency
        return concurrency is not None and concurrency > (
            int(median(baseline)) if len(baseline) else 1
        )

    @property
    def follows_idle(self) -> bool:
        baseline = self.baseline.runs.idle_ns
        baseline_ns = int(median(baseline)) if len(baseline) else 0
        return (self.run.idle_ns or 0) >= max(_LONG_IDLE_NS, _IDLE_TIMES_BASELINE * baseline_ns)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The cause of a slow run, or the reason why none is named, with the comparison behind it."""

    profile: ProfileData
    run: Run
    cause: Cause | None
    doubt: Doubt | None
    comparison: Comparison | None
    similar: Comparison | None  # Against runs with the same shapes or a similar input size.
    any_size: Comparison | None  # Against runs with inputs of any size.


def diagnose(profile: ProfileData, run: Run, baselines: Baselines) -> Diagnosis:
    # Most of the run's time may be in the operator that never ended, so nothing is compared.
    if is_abandoned(run):
        return Diagnosis(profile, run, "failed", None, None, None, None)
    similar, any_size = (
        None if baseline is None else Comparison(profile, run, baseline)
        for baseline in (baselines.similar(run), baselines.any_size(run))
    )

    def diagnosis(
        on: Comparison | None, cause: Cause | None, doubt: Doubt | None = None
    ) -> Diagnosis:
        return Diagnosis(profile, run, cause, None if cause else doubt, on, similar, any_size)

    def judged(on: Comparison) -> Diagnosis:
        return diagnosis(on, _cause(on), "too brief" if on.is_within_jitter else "no evidence")

    if run.error is not None:
        return diagnosis(similar, "failed")
    larger = any_size if any_size and any_size.is_larger and any_size.is_slow else None
    if similar is not None:
        # True if runs of this size are normally slow, and that explains at least half of the excess
        # over runs of any size.
        by_size = larger and larger.explains_excess(
            similar.baseline.duration_ns - larger.baseline.duration_ns
        )
        if similar.is_slow and not (by_size and novelty_of(run) == Novelty.NEW_SHAPE):
            return judged(similar)
        return (
            diagnosis(larger, "larger_input") if by_size else diagnosis(similar, None, "not slow")
        )
    if any_size is None:
        return diagnosis(None, None, "nothing to compare")
    if not any_size.is_slow:
        return diagnosis(any_size, None, "not slow")
    if larger is None:
        return judged(any_size)

    # No other run of this size is known, so compare the growth in time with the growth in size. The
    # work can grow with the square of the size, so a time between linear and quadratic growth
    # proves nothing.
    if larger.explains_excess(larger.off_cpu_ns):
        return diagnosis(larger, "off_cpu")
    in_proportion_ns = 2 * larger.size_ratio * larger.baseline.duration_ns
    if run.duration_ns <= in_proportion_ns:
        return diagnosis(larger, "larger_input")
    if run.duration_ns <= in_proportion_ns * larger.size_ratio:
        return diagnosis(larger, None, "size or stall")
    return judged(larger)


def _cause(slow: Comparison) -> Cause | None:
    """Return the first cause that has evidence, or None."""
    run = slow.run
    if slow.extra_turns and slow.explains_excess(slow.extra_turns.excess_ns):
        return "loop_turns"
    # This comes before "off_cpu", because a first run may wait for the weights to be read.
    if novelty_of(run) == Novelty.FIRST_RUN:
        return "first_run"
    baseline = slow.baseline.runs
    if slow.has_high_concurrency and _condition_explains(
        slow, baseline.concurrency >= (run.concurrency or 0)
    ):
        return "concurrency"
    if slow.explains_excess(slow.off_cpu_ns):
        return "off_cpu"
    if novelty_of(run) == Novelty.NEW_SHAPE and _new_shapes_cost_as_much(slow):
        return "new_shape"
    if slow.follows_idle and _condition_explains(slow, baseline.idle_ns >= (run.idle_ns or 0) // 2):
        return "idle"
    part = slow.culprit
    if part is None or part.holds_unrecorded or slow.is_within_jitter:
        return None
    return "one_operator" if part.operator else "outside_operators"


def _condition_explains(slow: Comparison, had_condition: NDArray[np.bool_]) -> bool:
    """Whether a condition, such as high concurrency or a long idle time, explains the slow run.

    `had_condition` marks the baseline runs that had the same condition. If there are enough of
    those runs, they must have been slower too.
    """
    others_ns = slow.baseline.runs.duration_ns[had_condition]
    if len(others_ns) < MIN_SAMPLE_SIZE:
        return slow.is_all_slower
    their_ns = int(median(others_ns))
    if slow.breakdown is None:
        return slow.explains_excess(their_ns - slow.baseline.duration_ns)
    return slow.is_all_slower and their_ns >= _SLOWER * slow.baseline.duration_ns


def _new_shapes_cost_as_much(slow: Comparison) -> bool:
    """Whether a new input shape could cost as much as this run's excess.

    The ring's runs with new shapes are the evidence. The answer is no if they were not slow, or if
    their excess was far smaller. With too few such runs, the answer is yes.
    """
    table = slow.profile.run_table
    others = (table.novelty == Novelty.NEW_SHAPE) & (table.usual_ns != ABSENT)
    if np.count_nonzero(others) < MIN_SAMPLE_SIZE:
        return True
    took_ns, usual_ns = table.duration_ns[others], table.usual_ns[others]
    return bool(
        median(took_ns / np.maximum(usual_ns, 1)) >= SLOW
        and _NEW_SHAPE_RANGE * int(median(took_ns - usual_ns)) >= slow.excess_ns
    )
