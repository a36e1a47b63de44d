"""Words for operators' costs, which the brief summary and its details share."""

from opscope._analysis.stalls import Stall
from opscope._profile.data import ProfileData, TimeUnit
from opscope._profile.operator_names import known_name
from opscope._text.values import duration, shorten
from opscope._words import printable

_NAME_WIDTH = 60


def per_run(profile: ProfileData, ns: int) -> str:
    return duration(ns / profile.timed_runs if profile.timed_runs else None, profile.time_unit)


def remainder(profile: ProfileData) -> list[tuple[str, int]]:
    """Return the label and the time of the remainder's row, or no row if it is not known."""
    if (ns := profile.remainder_ns) is None:
        return []
    return [("(remainder: outside operators)" if ns >= 0 else "(remainder: overlap)", ns)]


def stall_text(stall: Stall, unit: TimeUnit) -> str:
    operator = stall.operator
    name = shorten(printable(known_name(operator)), _NAME_WIDTH)
    longest, usual = (duration(ns, unit) for ns in (operator.time.max_ns, stall.usual_ns))
    calls = f"One slow call of {longest} is"
    if stall.calls > 1:
        calls = f"{stall.calls:,} slow calls of up to {longest} are"
    part = f"{stall.excess_ns / operator.self_ns:.0%}"
    return f'{calls} {part} of the time of "{name}". Its usual call takes {usual}.'
