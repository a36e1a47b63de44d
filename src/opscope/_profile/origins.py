"""Tells where a profile's runs were counted, so that two snapshots of them count only once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from opscope._profile.window import EARLIEST, LATEST

FINAL = 2**53 - 1
"""The `written` of a file of opscope 0.2.0 that is now part of an archive, and so cannot grow."""


class Origin(NamedTuple):
    """A snapshot of one block: a slot of a folder, or the memory of a session without a folder."""

    slot: str  # The block's id.
    session: str | None  # None if the snapshot has the runs of all the block's sessions.
    written: int  # How many runs the block had ever counted. This never goes down.
    cleared: int  # How many of those `clear` had removed.
    since: int = EARLIEST  # The window to which the snapshot was cut.
    until: int = LATEST

    @property
    def series(self) -> tuple[Hashable, ...]:
        """A key. Among the snapshots that have the same key, a later one replaces the earlier."""
        return self.slot, self.session, self.session and self.cleared, self.since, self.until

    def overlaps(self, other: "Origin") -> bool:
        """Whether the two may have a run in common."""
        return (
            self.slot == other.slot != UNKNOWN.slot
            and (None in (self.session, other.session) or self.series[:3] == other.series[:3])
            and max(self.since, other.since) < min(self.until, other.until)
        )

    def replaces(self, other: "Origin", latest_wins: bool) -> bool:
        """Whether this counts every run of `other`.

        With `latest_wins`, a whole slot also replaces its own state from before a `clear`.
        """
        ignores_clear = self.written == FINAL or (latest_wins and other.session is None)
        return (
            self.overlaps(other)
            and self.session in (None, other.session)
            and (self.since <= other.since and other.until <= self.until)
            and self.written >= other.written
            and (self.cleared == other.cleared or ignores_clear)
        )


UNKNOWN = Origin("", None, 0, 0)
"""Stands for the runs of a file of opscope 0.2.0, or of another tool, in a merged profile."""

Origins = Sequence[Origin]


def joined(parts: Sequence[Origins]) -> tuple[Origin, ...]:
    every = (origin for part in parts for origin in part or [UNKNOWN])
    return tuple(dict.fromkeys(every)) if any(parts) else ()


def latest_first(parts: Sequence[Origins]) -> list[int]:
    """Return the positions of the snapshots. Of two equal ones, the second counts as later."""

    def progress(at: int) -> tuple[int, ...]:
        written: dict[str, int] = {}
        for each in parts[at]:
            written[each.slot] = max(each.written, written.get(each.slot, 0))
        is_whole = all(each.session is None for each in parts[at])
        return sum(written.values()), sum(each.cleared for each in parts[at]), is_whole, at

    return sorted(range(len(parts)), key=progress, reverse=True)


def replaced(parts: Sequence[Origins], *, latest_wins: bool = False) -> set[int]:
    """Return the positions of the snapshots all of whose runs the other snapshots count too."""
    order = latest_first(parts)
    holders = _by_slot((at, parts[at]) for at in order)
    found: set[int] = set()

    def is_held(origin: Origin, at: int) -> bool:
        return any(
            holder != at
            # What an archive has absorbed is in its later states too, which may not name it.
            and (holder not in found or other.written == FINAL)
            and other.replaces(origin, latest_wins)
            for holder, other in holders[origin.slot]
        )

    for at in reversed(order):
        if parts[at] and all(is_held(each, at) for each in parts[at] if each.written != FINAL):
            found.add(at)
    return found


def count_runs_twice(parts: Sequence[Origins]) -> bool:
    """Whether two of the snapshots share runs. Their sum cannot then be exact."""
    return any(
        at != other_at and one.overlaps(other) and one.cleared == other.cleared
        for holders in _by_slot(enumerate(parts)).values()
        for number, (at, one) in enumerate(holders)
        for other_at, other in holders[:number]
    )


def _by_slot(parts: Iterable[tuple[int, Origins]]) -> dict[str, list[tuple[int, Origin]]]:
    holders = defaultdict(list)
    for at, part in parts:
        for origin in part:
            holders[origin.slot].append((at, origin))
    return holders
