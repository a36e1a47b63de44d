"""What every rule returns, and the helpers that several rules use."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from opscope._analysis.totals import own_time_ns
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator

NOTABLE = 0.1
"""A group of operators is worth advice if it takes this share of the time."""


@dataclass(frozen=True)
class Finding:
    """Each rule has a subclass, which adds the rule's evidence."""

    rule: ClassVar[str]  # It is public, as `Advice.rule`.
    # The fraction of the recorded time that the change acts on. It is not the expected gain.
    share: float
    operators: tuple[Operator, ...]


def share_of(profile: ProfileData, operators: Iterable[Operator]) -> float:
    """The operators' own time, as a fraction of the run. Overlapping operators can exceed it."""
    if profile.timed_ns <= 0:
        return 0.0
    return min(max(own_time_ns(operators) / profile.timed_ns, 0.0), 1.0)


def share_in_ring(profile: ProfileData, ns: Column) -> float:
    """A column's sum, as a fraction of the time of the ring's runs. Only some runs measure it."""
    whole_ns = profile.run_table.duration_ns.sum(dtype=float)
    return min(float(ns[ns > 0].sum(dtype=float) / whole_ns), 1.0) if whole_ns > 0 else 0.0
