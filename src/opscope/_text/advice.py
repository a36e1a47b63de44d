"""Advice in words, for the summary, the page and `opscope advise`."""

from dataclasses import dataclass

from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator


@dataclass(frozen=True, slots=True)
class AdviceText:
    """One piece of advice. Its texts hold users' names as they are, so escape them for output."""

    rule: str
    headline: str  # One sentence with the finding and the change.
    paragraph: str  # All of it, which ends with `command` if there is one.
    command: str | None  # A command that measures whether the change helps.
    operators: tuple[Operator, ...]  # The largest time is first.
    share: float  # The time at stake, as a fraction of the recorded time.


def advice_texts(profile: ProfileData) -> list[AdviceText]:
    """Return the advice for a profile, with the most time at stake first."""
    return []
