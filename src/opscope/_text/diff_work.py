"""A diff's words on work and memory. They tell an operator that does more from one that slowed."""

from typing import NamedTuple

from opscope._analysis.changes import Changes, Row
from opscope._analysis.work_changes import peak_change
from opscope._profile.operator_names import known_name
from opscope._profile.shape_classes import FIXED
from opscope._profile.tensor_spec import shapes_text
from opscope._text.values import flops, size

WORK_FIGURES = ("work before", "work after", "rate before", "rate after")


class WorkLine(NamedTuple):
    name: str  # It is text from a profile, so it needs escaping.
    figures: tuple[str, ...]
    note: str


def shown_name(row: Row) -> str:
    """The row's name, or the one that the user knows if the runtime has made that up."""
    named = (each for each in row.after or row.before if each.name == row.name)
    return next(map(known_name, named), row.name)


def memory_text(changes: Changes) -> str | None:
    """Describe the change of peak memory. It may hold a class's label, so it needs escaping."""
    if (peak := peak_change(changes.before, changes.after)) is None:
        return None
    label, was, now = peak
    text = f"live peak {size(was)} -> {size(now)} ({now / was - 1:+,.0%})"
    return text if label == FIXED else f"{text}, in {label}"


def work_lines(changes: Changes, top: int | None) -> list[WorkLine]:
    """Return a line for each row with FLOPs whose time or work has changed."""
    lines = []
    for row in changes.rows:
        if (work := changes.work.of(row)) and (row.verdict, work.amount) != ("noise", "same"):
            amounts = (flops(each.flops) for each in work)
            rates = (f"{flops(each.flops_per_s)}/s" for each in work)
            note = f"{work.amount} work" + (f", {row.verdict}" if work.amount == "same" else "")
            lines.append(WorkLine(shown_name(row), (*amounts, *rates), note))
    return lines[:top]


def work_shapes(changes: Changes) -> str:
    return shapes_text(changes.work.input_shapes.items())
