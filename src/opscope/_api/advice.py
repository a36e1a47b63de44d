"""The public `Advice`: one thing to change, and why."""

from dataclasses import dataclass, field

from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._text.advice import advice_texts


@dataclass(frozen=True, slots=True, eq=False)
class Advice:
    """One thing to change or look at. `str()` gives the evidence, the change and how to prove it.

    `rule` names the rule that gave it. `operators` are those that it concerns, with the largest
    time first. There are none if it concerns the whole session. `share` is the time at stake, as a
    fraction of the recorded time. That is the time that the change acts on, not a promised gain.
    """

    rule: str
    operators: tuple[Operator, ...] = field(repr=False)
    share: float
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def advice(profile: ProfileData) -> list[Advice]:
    return [
        Advice(text.rule, text.operators, text.share, text.paragraph)
        for text in advice_texts(profile)
    ]
