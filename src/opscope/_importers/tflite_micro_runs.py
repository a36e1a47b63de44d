"""Splits MicroProfiler's output into runs. The output does not mark where a run begins or ends."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from opscope._importers.source import Source

Group = list[tuple[str, int]]
"""Tags and their ticks that were printed together, with no other line between them."""

# The fewest operator types that a repeated sequence must have to count as several runs. With fewer
# types, the repetition may just as well be the model's own layers.
_TYPES_IN_A_RUN = 3


def runs_in(source: Source, groups: list[Group], are_whole: bool) -> list[Group]:
    """Split the groups into runs.

    If `are_whole` is false, an unrelated line may have split one run into several groups.
    """
    groups = _without_partial_ends(source, _without_reprints(groups))
    if not are_whole:
        groups = _rejoined(groups)
    return [run for group in groups for run in _repeats(group)]


def _tags(group: Group) -> list[str]:
    return [tag for tag, _ in group]


def _without_reprints(groups: list[Group]) -> list[Group]:
    """Remove events that were printed again.

    If a program does not call ClearEvents, each group repeats the previous group and then adds the
    new run.
    """
    return [
        group[len(before) :]
        if len(group) > len(before) and group[: len(before)] == before
        else group
        for before, group in pairwise([[], *groups])
    ]


def _without_partial_ends(source: Source, groups: list[Group]) -> list[Group]:
    """Drop a partial run at either end. A log can begin or end in the middle of a run."""

    def is_part(part: Group, whole: Group, at: int) -> bool:
        is_telling = len(groups) > 2 or len(set(_tags(whole))) > 1
        same = _tags(part) == _tags(whole)[at:][: len(part)]
        return is_telling and len(part) < len(whole) and same

    if len(groups) < 2 or _period(groups):
        return groups
    start = int(is_part(groups[0], groups[1], -len(groups[0])))
    end = len(groups) - is_part(groups[-1], groups[-2], 0)
    if end - start < len(groups):
        source.warn("begins or ends in the middle of a run, which is left out")
    return groups[start:end]


def _period(groups: Sequence[Group]) -> int | None:
    """Return the number of events in a run, if the groups form several runs with the same tags.

    Every run must end where a group ends. Return None if there is no such number.
    """
    tags = [tag for group in groups for tag, _ in group]
    ends = set(accumulate(map(len, groups)))
    for length in sorted(ends)[:-1]:
        if (
            len(tags) % length == 0
            and ends.issuperset(range(length, len(tags), length))
            and tags[length:] == tags[:-length]
        ):
            return length
    return None


def _rejoined(groups: list[Group]) -> list[Group]:
    """Join the groups that belong to the same run."""
    events = [event for group in groups for event in group]
    if length := _period(groups):
        return _cut(events, length)
    # Runs that took different branches, or lost a line, still have the same first and last tags.
    first, last = events[0][0], events[-1][0]
    if first == last:
        return [events]
    runs: list[Group] = []
    for group in groups:
        if not runs or (group[0][0] == first and runs[-1][-1][0] == last):
            runs.append([])
        runs[-1] += group
    return runs


def _repeats(group: Group) -> list[Group]:
    """Split a group that holds several runs, printed directly after each other."""
    tags = _tags(group)
    length = tags.index(tags[-1]) + 1
    is_repeated = len(tags) % length == 0 and tags[length:] == tags[:-length]
    return _cut(group, length) if is_repeated and len(set(tags)) >= _TYPES_IN_A_RUN else [group]


def _cut(events: Group, length: int) -> list[Group]:
    return [events[at : at + length] for at in range(0, len(events), length)]
