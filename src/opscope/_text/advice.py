"""Advice in words, for the summary, the page and `opscope advise`."""

from dataclasses import dataclass

from opscope._analysis.advice.finding import Finding
from opscope._analysis.advice.rules import findings
from opscope._analysis.coverage import lacks_details, window_sentence
from opscope._analysis.totals import costliest
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._text.advice_wording import wording
from opscope._text.layout import paragraph, section
from opscope._words import counted, printable


@dataclass(frozen=True, slots=True)
class AdviceText:
    """One piece of advice. Its texts are printable, but a page must still escape them."""

    rule: str
    headline: str  # One sentence with the finding and the change.
    paragraph: str  # All of it, which ends with `command` if there is one.
    command: str | None  # A command that measures whether the change helps.
    operators: tuple[Operator, ...]  # The largest time is first.
    share: float  # The time at stake, as a fraction of the recorded time.


def advice_texts(profile: ProfileData) -> list[AdviceText]:
    """Return the advice for a profile, with the most time at stake first."""
    return [_text_of(profile, finding) for finding in findings(profile)]


def _text_of(profile: ProfileData, finding: Finding) -> AdviceText:
    words = wording(finding, profile)
    parts = words.evidence, words.change, words.proof, words.command
    return AdviceText(
        finding.rule,
        printable(words.headline),
        printable(" ".join(filter(None, parts))),
        words.command,
        tuple(costliest(finding.operators, len(finding.operators))),
        finding.share,
    )


def advice_report(profile: ProfileData) -> str:
    """All the advice for one model, as `opscope advise` prints it."""
    runs = profile.run_count
    parts = [paragraph(f"{profile.model.name} on {profile.backend}, {counted(runs, 'run')}")]
    if window := window_sentence(profile):
        parts[0] += f"\n{paragraph(window)}"
    for number, text in enumerate(advice_texts(profile), 1):
        stake = f"{text.share:.0%} of the time" if text.share else "no time"
        lines = [paragraph(text.paragraph.removesuffix(text.command or ""))]
        # A command stays on one line, so that it can be copied.
        lines += [f"\n    {text.command}"] if text.command else []
        parts.append(section(f"{number}. {text.rule}: {stake} is at stake", *lines))
    if len(parts) == 1:
        parts.append("Nothing stands out." if runs else "No runs have been recorded.")
    if runs and (gap := _not_recorded(profile)):
        parts.append(paragraph(f"Some rules could not be checked, because {gap}."))
    return "\n\n".join(parts)


def _not_recorded(profile: ProfileData) -> str | None:
    if not profile.operators:
        return "no operator was timed"
    if profile.is_imported:
        return "another tool's profile has less in it than a recording"
    if lacks_details(profile):
        return "a window of time has less in it than the whole recording"
    if profile.dimensions is None:
        return "an older opscope made this recording"
    return None
