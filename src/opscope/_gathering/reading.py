"""Reads a folder, a save or some profiles, and cuts them to a window."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from opscope._errors import OpscopeError
from opscope._gathering.gather import Gathering
from opscope._gathering.selection import EVERYTHING, OF_A_FOLDER, OF_A_TREE, Limits, Selection
from opscope._gathering.sources import Problems, Sources
from opscope._importers.source import Progress
from opscope._log import logger
from opscope._profile.data import ProfileData
from opscope._profile.window import LATEST, Window
from opscope._saves.reader import ChangedError
from opscope._words import counted

Input = str | list[ProfileData]
"""The path of a folder or of a save, or the profiles of another file."""

_Result = TypeVar("_Result")
_ATTEMPTS = 3


def with_sources(name: str, given: Input, use: Callable[[Sources], _Result]) -> _Result:
    """Call `use` with the snapshots of an input, and again if a file changed meanwhile.

    What is unreadable below a folder is skipped with a warning. In a single file it is an error.
    """
    is_folder = isinstance(given, str) and Path(given).is_dir()
    attempt = 0
    while True:
        attempt += 1
        problems = Problems(are_errors=not is_folder, may_start_again=attempt < _ATTEMPTS)
        sources = Sources(problems)
        try:
            if isinstance(given, list):
                for profile in given:
                    sources.add_profile(name, profile)
            elif is_folder:
                sources.add_folder(given)
            else:
                sources.add_save(given, name)
            result = use(sources)
        except ChangedError:
            continue
        for warning in problems.warnings.values():
            logger.warning("%s", warning)
        return result


def read(
    name: str, given: Input, selection: Selection, progress: Progress | None = None
) -> list[ProfileData]:
    """Return one profile for each model. With a window, only the models that ran in it."""

    def gathered(sources: Sources) -> Gathering:
        limits = EVERYTHING if selection.lists_runs else OF_A_FOLDER
        gathering = Gathering(selection, OF_A_TREE if sources.is_tree else limits, sources.problems)
        for group in sources.groups(progress):
            gathering.add(group)
        return gathering

    gathering = with_sources(name, given, gathered)
    profiles = gathering.profiles()
    if not (selection.window and profiles):
        return profiles
    if found := list(filter(has_runs, profiles)):
        return found
    raise OpscopeError(_why_empty(name, selection.window, profiles, gathering.life))


def each_slot(sources: Sources, selection: Selection) -> Iterator[ProfileData]:
    """Yield a profile for each slot, with all that its snapshots have together."""
    for group in sources.groups():
        limits = Limits(OF_A_TREE.ring) if len(group) > 1 else EVERYTHING
        gathering = Gathering(selection, limits, sources.problems)
        gathering.add(group)
        yield from (each for each in gathering.profiles() if not each.window or has_runs(each))


def has_runs(profile: ProfileData) -> bool:
    tables = profile.run_table, profile.slow_table
    return bool(profile.latency.count or profile.in_flight or any(len(each.id) for each in tables))


def _why_empty(
    name: str, window: Window, profiles: list[ProfileData], life: tuple[int, int]
) -> str:
    if unplaced := sum(each.window.unplaced_runs for each in profiles if each.window):
        return (
            f"{name} no longer has the history to tell which of {counted(unplaced, 'run')} ended "
            f"{window}; give a wider window, or none"
        )
    first, last = life
    if first > last:
        return f"{name} holds no runs; record some first"
    recorded = Window(first, min(last + 1, LATEST))
    return f"{name} has no run that ended {window}; its runs ended {recorded}"
