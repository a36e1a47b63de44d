"""Which stretch of time a profile covers. All times here are minutes since the Unix epoch."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from opscope._profile.history import MINUTE_NS
from opscope._profile.runs import utc_time

# These stand for an open end. Every time that a profile can hold lies between them.
LATEST = 2**63 // MINUTE_NS + 1
EARLIEST = -LATEST


@dataclass(frozen=True, slots=True)
class Window:
    """The minutes from `since` up to, but not including, `until`.

    Every figure of a profile that has a window is of the runs that ended in those minutes.
    """

    since: int = EARLIEST
    until: int = LATEST
    # The most runs that may have ended in the window and are in no figure, because no minute of
    # history has them any more.
    unplaced_runs: int = 0
    # False if some minutes do not tell how many runs failed, or how long the timed runs took.
    has_subsets: bool = True

    @property
    def ends_ns(self) -> list[int | None]:
        """`since` and `until` in nanoseconds, with None for an open end."""
        return [x * MINUTE_NS if EARLIEST < x < LATEST else None for x in (self.since, self.until)]

    def holds(self, first: int, last: int) -> bool:
        return self.since <= first and last < self.until

    def touches(self, first: int, last: int) -> bool:
        return self.since <= last and first < self.until

    def cut_to(self, other: "Window") -> "Window":
        return replace(self, since=max(self.since, other.since), until=min(self.until, other.until))

    def __add__(self, other: "Window") -> "Window":
        """The window of two profiles that are added up."""
        return Window(
            min(self.since, other.since),
            max(self.until, other.until),
            self.unplaced_runs + other.unplaced_runs,
            self.has_subsets and other.has_subsets,
        )

    def __str__(self) -> str:
        if self.until == LATEST:
            return "at any time" if self.since == EARLIEST else f"since {_text(self.since)} UTC"
        if self.since == EARLIEST:
            return f"before {_text(self.until)} UTC"
        return f"from {_text(self.since)} to {_text(self.until)} UTC"


class Reach(NamedTuple):
    """When a profile's runs ended. The "unlisted" runs are in its totals but not in its history."""

    first: int = EARLIEST  # No run ended before this minute.
    unlisted_until: int = LATEST  # No unlisted run ended after this minute.


def _text(minute: int) -> str:
    return f"{utc_time(minute * MINUTE_NS):%Y-%m-%d %H:%M}"
