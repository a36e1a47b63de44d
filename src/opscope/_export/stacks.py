"""Lifetime totals as stacks, for flame graphs: the model, then parents, then the operator."""

from dataclasses import dataclass

from opscope._errors import UsageError
from opscope._export.models import Models, labelled
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._text.values import duration
from opscope._words import counted

REMAINDER = "(remainder)"
UNTIMED = "(operators not timed)"
NO_TOTALS = "It never ran, so it has no totals."


@dataclass(frozen=True, slots=True)
class Stack:
    """One frame of a flame graph, with the path that leads to it and its own time.

    Each stack ends in a different frame. So a frame is identified by the position of its stack in
    the result of `stacks`.
    """

    model: str | None  # The model's name, if the file holds several models.
    name: str
    operator: Operator | None
    frames: tuple[int, ...]  # Positions of frames, outermost first.
    calls: int
    self_ns: int

    @property
    def is_root(self) -> bool:
        return len(self.frames) == 1

    @property
    def frame_name(self) -> str:
        """The name to show. Two models may have operators of the same name."""
        return self.name if self.is_root else labelled(self.model, self.name)


def require_totals(profile: ProfileData, notes: list[str]) -> None:
    """Raise UsageError if there are no totals to export. Add notes on the limits of the totals."""
    if not profile.operators and not profile.latency.count:
        raise UsageError(f"{profile.model.name} holds no runs, so nothing to export; record some")
    if profile.operators and profile.timed_runs < profile.latency.count:
        timed = f"{profile.timed_runs:,} of {counted(profile.latency.count, 'run')}"
        notes.append(f"Operators were timed on {timed}. Totals cover only those.")
    if profile.operators and profile.has_only_operators:
        notes.append("Whole runs were not timed, so the total is that of the operators.")
    if any(each.timed_on == "device" for each in profile.operators):
        notes.append("Operators were timed on the device.")
    if profile.time_unit == "ticks":
        notes.append("Times are in ticks.")


def outside_operators(profile: ProfileData) -> tuple[str, int, int] | None:
    """Return a name, a number of runs and a total for the time that is in no operator.

    That is the remainder, or the whole time of the runs if there are no operators. The result is
    None if the remainder is unknown.
    """
    if not profile.operators:
        return UNTIMED, profile.latency.count, profile.latency.total_ns
    remainder_ns = profile.remainder_ns
    return None if remainder_ns is None else (REMAINDER, profile.timed_runs, remainder_ns)


def stacks(models: Models, notes: list[str]) -> list[Stack]:
    """Return each model's stacks: the model, each operator, and then the time outside operators.

    A model is a root frame, and has no own time.
    """
    found: list[Stack] = []
    models.parts(
        lambda profile, own: _add_stacks(found, profile, models.label(profile), own),
        notes,
        NO_TOTALS,
    )
    return found


def _add_stacks(
    found: list[Stack], profile: ProfileData, model: str | None, notes: list[str]
) -> None:
    require_totals(profile, notes)
    root = len(found)
    found.append(Stack(model, profile.model.name, None, (root,), 0, 0))
    frames: dict[str | None, tuple[int, ...]] = {None: (root,)}
    own_ns = []
    for each in profile.operators:
        path = frames[each.name] = (*frames[each.parent.name if each.parent else None], len(found))
        found.append(Stack(model, each.name, each, path, each.time.count, max(each.self_ns, 0)))
        own_ns.append(each.self_ns)
    if outside := outside_operators(profile):
        name, _, ns = outside
        found.append(Stack(model, name, None, (root, len(found)), 0, max(ns, 0)))
        own_ns.append(ns)
    # A flame graph has no negative widths.
    if overlap_ns := -sum(ns for ns in own_ns if ns < 0):
        excess = duration(overlap_ns, profile.time_unit)
        notes.append(f"Operators overlap, so they add up to {excess} more than the runs.")
