"""Finds out why a run was slow. `diagnose` is the entry point.

The "excess" is the run's duration minus the duration of its baseline. A cause whose cost can be
measured is named only if it accounts for at least half of the excess. docs/slow-runs.md lists the
evidence for each cause.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.baseline import MIN_SAMPLE_SIZE, SLOW, SLOWER, Baselines, median
from opscope._analysis.comparison import Comparison
from opscope._analysis.cpu_time import is_starved, like_stalls_were_off_cpu, worked_far_longer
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
Doubt = Literal[
    "nothing to compare", "not slow", "size or stall", "too brief", "likely off cpu", "no evidence"
]
"""Why no cause is named."""
_Verdict = tuple[Comparison | None, Cause | None, Doubt | None]

# Cold caches and a slow clock can add this many times the usual duration to a run, or this much
# time to a short one.
_COLD_TIMES, _COLD_NS = 2, 1_000_000
# A new shape is blamed for an excess of at most this many times the median cost of a new shape.
_NEW_SHAPE_RANGE = 10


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

    @property
    def is_notable(self) -> bool:
        """Whether the run failed or was slow, even if no cause is known."""
        return self.doubt not in ("not slow", "nothing to compare")


def diagnose(profile: ProfileData, run: Run, baselines: Baselines) -> Diagnosis:
    # Most of the run's time may be in the operator that never ended, so nothing is compared.
    if is_abandoned(run):
        return Diagnosis(profile, run, "failed", None, None, None, None)
    similar, any_size = (
        None if baseline is None else Comparison(profile, run, baseline)
        for baseline in (baselines.similar(run), baselines.any_size(run))
    )

    if run.error is not None:
        return Diagnosis(profile, run, "failed", None, similar, similar, any_size)
    on, cause, doubt = _verdict(similar, any_size)
    # Starvation that lasts slows the baseline too, so no comparison shows it. A first run may have
    # waited for the weights to be read.
    if cause in (None, "larger_input", "new_shape", "idle") and is_starved(profile, run):
        cause = "first_run" if novelty_of(run) == Novelty.FIRST_RUN else "off_cpu"
        on = similar if similar and not similar.baseline.is_doubtful else on
    return Diagnosis(profile, run, cause, None if cause else doubt, on, similar, any_size)


def _verdict(similar: Comparison | None, any_size: Comparison | None) -> _Verdict:
    is_slower_than_most = any_size is not None and any_size.is_slow
    larger = any_size if any_size and is_slower_than_most and any_size.is_larger else None
    # A doubtful baseline may be made of outliers, so it cannot show that a run is ordinary.
    if similar and (similar.is_slow or not (similar.baseline.is_doubtful and is_slower_than_most)):
        # True if runs of this size are normally slow, and that explains at least half of the excess
        # over runs of any size.
        by_size = larger and larger.explains_excess(
            similar.baseline.duration_ns - larger.baseline.duration_ns
        )
        if similar.is_slow and not (by_size and novelty_of(similar.run) == Novelty.NEW_SHAPE):
            return _judged(similar)
        return (larger, "larger_input", None) if by_size else (similar, None, "not slow")
    if any_size is None:
        return None, None, "nothing to compare"
    if not is_slower_than_most:
        return any_size, None, "not slow"
    if larger is None:
        return _judged(any_size)

    # No ordinary run of this size is known, so compare the growth in time with the growth in size.
    # The work can grow with the square of the size, so a time between linear and quadratic growth
    # proves nothing.
    is_first = novelty_of(larger.run) == Novelty.FIRST_RUN
    if not (similar or is_first) and larger.explains_excess(larger.off_cpu_ns):
        return larger, "off_cpu", None
    in_proportion_ns = 2 * larger.size_ratio * larger.baseline.duration_ns
    if larger.run.duration_ns <= in_proportion_ns:
        return larger, "larger_input", None
    if larger.run.duration_ns <= in_proportion_ns * larger.size_ratio:
        return larger, None, "size or stall"
    return _judged(larger)


def _judged(slow: Comparison) -> _Verdict:
    if cause := _circumstance(slow):
        return slow, cause, None
    if slow.is_within_jitter:
        return slow, None, "too brief"
    part = slow.culprit
    if part is None or part.holds_unrecorded:
        return slow, None, "no evidence"
    if slow.run.cpu_ns is None and like_stalls_were_off_cpu(slow.profile, slow.excess_ns):
        return slow, None, "likely off cpu"
    return slow, "one_operator" if part.operator else "outside_operators", None


def _circumstance(slow: Comparison) -> Cause | None:
    """Return the first cause that has evidence, of those that can slow any part of a run."""
    run = slow.run
    if slow.extra_turns and slow.explains_excess(slow.extra_turns.excess_ns):
        return "loop_turns"
    # This comes before "off_cpu", because a first run may wait for the weights to be read.
    if novelty_of(run) == Novelty.FIRST_RUN:
        return "first_run"
    if slow.has_high_concurrency and _concurrency_explains(slow):
        return "concurrency"
    is_own_stall = slow.culprit is not None and worked_far_longer(run, slow.baseline)
    if slow.explains_excess(slow.off_cpu_ns) and not is_own_stall:
        return "off_cpu"
    if novelty_of(run) == Novelty.NEW_SHAPE and _new_shapes_cost_as_much(slow):
        return "new_shape"
    return "idle" if slow.follows_idle and _idling_explains(slow) else None


def _median_ns_of(slow: Comparison, chosen: NDArray[np.bool_]) -> int | None:
    """The median duration of the chosen baseline runs, or None if they are too few."""
    durations_ns = slow.baseline.runs.duration_ns[chosen]
    return int(median(durations_ns)) if len(durations_ns) >= MIN_SAMPLE_SIZE else None


def _concurrency_explains(slow: Comparison) -> bool:
    """If enough other runs had as many runs in flight, they must have been slower too."""
    their_ns = _median_ns_of(slow, slow.baseline.runs.concurrency >= (slow.run.concurrency or 0))
    if their_ns is None:
        return slow.is_all_slower
    if slow.breakdown is None:
        return slow.explains_excess(their_ns - slow.baseline.duration_ns)
    return slow.is_all_slower and their_ns >= SLOWER * slow.baseline.duration_ns


def _idling_explains(slow: Comparison) -> bool:
    """Whether the run is slow as runs are after a pause.

    Cold caches do not slow all operators alike. Most of the cost may be in the one that reads the
    most memory, or in the code around the operators. So a dominant part does not rule idling out.
    """
    usual_ns = slow.baseline.duration_ns
    their_ns = _median_ns_of(slow, slow.baseline.runs.idle_ns >= (slow.run.idle_ns or 0) // 2)
    if their_ns is not None and slow.explains_excess(their_ns - usual_ns):
        return True
    if slow.breakdown is None or (their_ns is not None and their_ns <= usual_ns):
        return False
    return slow.is_all_slower or slow.excess_ns <= max(_COLD_TIMES * usual_ns, _COLD_NS)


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
