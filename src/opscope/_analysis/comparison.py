"""A run beside one baseline: the evidence from which _analysis/causes.py chooses a cause."""

from dataclasses import dataclass
from functools import cached_property

from opscope._analysis.baseline import SLOWER, Baseline, median
from opscope._analysis.breakdown import Breakdown, ExtraTurns, Part, break_down
from opscope._analysis.cpu_time import extra_off_cpu_ns, lost_ns
from opscope._analysis.dimensions import growth
from opscope._profile.data import ProfileData
from opscope._profile.runs import Run

# The ratio to the baseline from which an input counts as larger.
_LARGER = 1.5
_LONG_IDLE_NS = 100_000_000
_IDLE_TIMES_BASELINE = 3
# An interrupt or a few page faults can add this much time to any operator.
_JITTER_NS = 100_000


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
        return growth(self.run.input_shapes, self.baseline.shapes)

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
        """The extra time that the thread spent off the CPU, or None if that cannot be known."""
        return extra_off_cpu_ns(self.profile, self.run, self.baseline)

    @cached_property
    def lost_ns(self) -> int:
        """All the time for which the thread is known to have been kept off the CPU."""
        return lost_ns(self.profile, self.run) or 0

    @cached_property
    def lasting_loss_ns(self) -> int | None:
        """The time that the thread was kept off the CPU, if the baseline hides much of it.

        That happens when the baseline's runs were kept off the CPU too.
        """
        hidden_ns = self.lost_ns - max(min(self.off_cpu_ns or 0, self.excess_ns), 0)
        return self.lost_ns if hidden_ns >= max(self.run.duration_ns / 4, _JITTER_NS) else None

    @cached_property
    def dominant_part(self) -> Part | None:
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

    @property
    def culprit(self) -> Part | None:
        """The dominant part, unless it stands out only because the thread left the CPU in it."""
        part, off_cpu_ns = self.dominant_part, self.off_cpu_ns or 0
        if part and 2 * (part.excess_ns - off_cpu_ns) >= max(self.excess_ns - off_cpu_ns, 1):
            return part
        return None

    @cached_property
    def is_all_slower(self) -> bool:
        """Whether the slowdown is spread over the operators, with no dominant part.

        The operators that were slower must make up over half of the operators' baseline time.
        """
        if self.breakdown is None or self.dominant_part:
            return False
        parts = [part for part in self.breakdown.parts if part.operator and part.baseline_ns > 0]
        slower_ns = sum(p.baseline_ns for p in parts if p.actual_ns >= SLOWER * p.baseline_ns)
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
