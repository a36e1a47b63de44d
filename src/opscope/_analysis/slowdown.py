"""How much a run slowed, as far as noise lets one tell, and the verdict of the gate on that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from opscope._analysis.estimates import STRETCHES
from opscope._analysis.proportions import Floats
from opscope._analysis.typical import Typical

# A lower limit for the noise, as a fraction of the time before. Two sessions of one model differ in
# speed because their memory is laid out differently, even if each recording is steady.
RUN_FLOOR = 0.05
DEVIATIONS = 2
# The noise that a pass must leave room for, if there are too few runs to measure it.
_UNMEASURED_NOISE = 0.25
_ROUNDING = 1e-9

Verdict = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True, slots=True)
class Slowdown:
    """The change in a run's judged time. All but the two times are fractions of `before_ns`."""

    before_ns: float
    after_ns: float
    change: float
    noise: float  # A change that is no larger than this may be noise.
    proven: float  # The run surely slowed by this much. It is 0 if it may not have slowed.
    highest: float  # The change, plus what a quieter machine or smaller inputs may have hidden.
    scatter: float  # The noise that was measured within the recordings.

    def at_most(self, limit: float) -> float:
        """The largest slowdown that a gate with this limit cannot rule out."""
        return self.highest + max(self.scatter, RUN_FLOOR if limit < RUN_FLOOR else 0)

    def verdict(self, limit: float) -> Verdict:
        if self.proven > limit + _ROUNDING:
            return "failed"
        return "passed" if self.at_most(limit) <= limit + _ROUNDING else "inconclusive"

    def wall_noise_ns(self, before_ns: float, after_ns: float) -> float:
        """Return the noise of the same change in wall time.

        The part of that change which the judged time does not bear out is noise too.
        """
        change_ns = after_ns - before_ns
        confirmed_ns = abs(self.change) * before_ns if change_ns * self.change > 0 else 0
        return self.noise * before_ns + max(abs(change_ns) - confirmed_ns, 0)


def slowdown(
    old: Typical, new: Typical, exponent_errors: Floats, groups: Sequence[int] | None = None
) -> Slowdown:
    """Judge the change in these groups of runs, or in all of them."""
    was, now = (
        each.judged.sums([range(len(each.judged.ns)) if groups is None else groups])
        for each in (old, new)
    )
    before_ns, after_ns = float(was.ns[0]), float(now.ns[0])
    unit_ns = before_ns or 1
    change = (after_ns - before_ns) / unit_ns
    scatter = DEVIATIONS * math.hypot(was.deviation_ns[0], now.deviation_ns[0]) / unit_ns

    # How much slower and how much faster the side after may look for reasons outside the model.
    added, hidden = (ns / unit_ns for ns in _due_to_sizes(old, new, exponent_errors, groups))
    may_hide = hidden
    if old.disturbance and new.disturbance:
        due = (1 - old.disturbance.judged / new.disturbance.judged) * after_ns / unit_ns
        added, hidden = added + max(due, 0), hidden + max(-due, 0)
        may_hide += max(old.disturbance.at_most / new.disturbance.at_most - 1, 0) * (1 + change)
    noise = max(scatter, RUN_FLOOR) + (added if change > 0 else hidden if change < 0 else 0)
    if min(old.runs, new.runs) < STRETCHES:
        scatter = max(scatter, _UNMEASURED_NOISE)
    proven = change - added if change > noise else 0
    return Slowdown(before_ns, after_ns, change, noise, proven, change + may_hide, scatter)


def _due_to_sizes(
    old: Typical, new: Typical, exponent_errors: Floats, groups: Sequence[int] | None
) -> tuple[float, float]:
    """Return how much time other sizes within the groups may have added after, and hidden."""
    if not len(exponent_errors):
        return 0, 0
    chosen = slice(None) if groups is None else list(groups)
    growth = (new.log_size - old.log_size)[chosen]
    too_high, too_low = exponent_errors[chosen].T
    # The time after at the sizes before, for the lowest and for the highest exponent.
    changes_ns = new.judged.ns[chosen] * (np.exp([too_high * growth, -too_low * growth]) - 1)
    return float(-changes_ns.min(axis=0).sum()), float(changes_ns.max(axis=0).sum())
