"""The runs that seem to hang, for `summary` and `explain`."""

from collections.abc import Iterable

from opscope._profile.runs import RunInFlight
from opscope._text.values import duration
from opscope._words import printable


def longest_first(runs: Iterable[RunInFlight]) -> list[RunInFlight]:
    return sorted(runs, key=lambda each: -each.elapsed_ns)


def in_flight_text(flying: RunInFlight) -> str:
    run = flying.run
    name = "A run" if run.tag is None else f'A run (tag "{run.tag}")'
    usual = "" if flying.usual_ns is None else f", where {duration(flying.usual_ns)} is usual"
    reached = "" if flying.operator is None else f" It has reached operator {flying.operator}."
    return printable(
        f"{name} of process {run.pid} has been in flight for {duration(flying.elapsed_ns)}{usual}."
        + reached
    )
