"""What a reader is asked to keep."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opscope._profile.run_table import RunTable
from opscope._profile.window import Window


class Limit(NamedTuple):
    runs: int = sys.maxsize
    events: int = sys.maxsize


class Limits(NamedTuple):
    """The most that is kept of one model. Totals are exact whatever these are."""

    ring: Limit = Limit()
    slow: Limit = Limit()  # The runs that are searched for have a limit of the same size.
    failed: Limit = Limit()
    minutes: int = sys.maxsize
    usual: Limit = Limit()


# docs/saving.md states these.
EVERYTHING = Limits()
OF_A_TREE = Limits(
    Limit(65_536, 1 << 20), Limit(1024, 1 << 18), Limit(256, 1 << 17), 1440, Limit(256, 1 << 17)
)
OF_A_FOLDER = Limits(OF_A_TREE.ring)


@dataclass(frozen=True)
class Selection:
    window: Window | None = None
    # Whether the caller gives out every run. The runs of a single folder or save are then all kept.
    lists_runs: bool = True
    # Returns the rows that the caller searches for. They are kept however old they are.
    wanted: Callable[[RunTable], Sequence[int]] | None = None
