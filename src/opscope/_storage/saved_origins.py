"""A profile's origins, window and reach in the saved file. A minute that is null is an open end."""

from typing import Annotated

from msgspec import Meta, Struct

from opscope._profile.origins import Origin
from opscope._profile.window import EARLIEST, LATEST, Reach, Window
from opscope._storage.json_values import Natural
from opscope._storage.saved_classes import Label
from opscope._words import well_formed

MinuteNumber = Annotated[int, Meta(gt=EARLIEST, lt=LATEST)]


class SavedOrigin(Struct, omit_defaults=True):
    """A snapshot that the profile counts: of one session, or of all the sessions of a slot.

    `written` is how many runs the slot had ever counted, and `cleared` how many of those `clear`
    had removed. `since` and `until` are there if the snapshot was cut to a window.
    """

    slot: Label
    session: Label | None
    written: Natural
    cleared: Natural
    since: MinuteNumber | None = None
    until: MinuteNumber | None = None


class SavedWindow(Struct):
    """Every figure is of the runs that ended from the minute `since` up to the minute `until`.

    Up to `unplaced_runs` more may have ended then. Without `has_subsets`, the failed runs and the
    time outside operators are not known.
    """

    since: MinuteNumber | None
    until: MinuteNumber | None
    unplaced_runs: Natural
    has_subsets: bool


class SavedReach(Struct):
    """No run ended before the minute `first`. The history has every run after `unlisted_until`."""

    first: MinuteNumber | None
    unlisted_until: MinuteNumber | None


def _closed(minute: int) -> int | None:
    return minute if EARLIEST < minute < LATEST else None


def _opened(since: int | None, until: int | None) -> tuple[int, int]:
    return EARLIEST if since is None else since, LATEST if until is None else until


def write_origin(origin: Origin) -> SavedOrigin:
    slot, session, written, cleared, *ends = origin
    return SavedOrigin(well_formed(slot), session, written, cleared, *map(_closed, ends))


def read_origin(saved: SavedOrigin) -> Origin:
    ends = _opened(saved.since, saved.until)
    return Origin(saved.slot, saved.session, saved.written, saved.cleared, *ends)


def write_window(window: Window) -> SavedWindow:
    ends = _closed(window.since), _closed(window.until)
    return SavedWindow(*ends, window.unplaced_runs, window.has_subsets)


def read_window(saved: SavedWindow) -> Window:
    return Window(*_opened(saved.since, saved.until), saved.unplaced_runs, saved.has_subsets)


def write_reach(reach: Reach) -> SavedReach:
    return SavedReach(*map(_closed, reach))


def read_reach(saved: SavedReach) -> Reach:
    return Reach(*_opened(saved.first, saved.unlisted_until))
