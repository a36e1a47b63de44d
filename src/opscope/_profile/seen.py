"""Finds the runs and the minutes that only an earlier snapshot of a session or a slot still has."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from opscope._profile.columns import Column, frozen
from opscope._profile.origins import Origin, Origins
from opscope._profile.run_table import RunTable
from opscope._profile.window import LATEST

TABLES = ("run_table", "slow_table", "usual_table")
"""The fields of `ProfileData` that hold runs."""
COUNTED_TWICE = (
    "some runs are counted twice: two profiles share a session, and neither holds all of the "
    "other. Give the whole recordings that they were merged or cut from"
)


class Seen:
    """What has been taken from some snapshots. Give it the latest snapshot first."""

    def __init__(self) -> None:
        self._runs: dict[str, Column] = defaultdict(lambda: frozen([]))
        self._oldest: dict[str, dict[Hashable, tuple[Origin, int]]] = defaultdict(dict)

    def new_rows(self, name: str, table: RunTable) -> Column:
        """Return the rows of `table` that have not been noted under this name."""
        return np.flatnonzero(~np.isin(_keys(table), self._runs[name]))

    def note_runs(self, name: str, table: RunTable, rows: Column | slice = slice(None)) -> None:
        self._runs[name] = np.concatenate([self._runs[name], _keys(table)[rows]])

    def oldest_minute(self, origins: Origins) -> int:
        """From this minute on, a later snapshot has given the history of these origins."""
        return min(
            (
                minute
                for origin in origins
                for other, minute in self._oldest[origin.slot].values()
                if other.overlaps(origin)
            ),
            default=LATEST,
        )

    def note_minutes(self, origins: Origins, oldest: int) -> None:
        for origin in origins:
            known = self._oldest[origin.slot]
            _, before = known.get(origin.series, (origin, LATEST))
            known[origin.series] = origin, min(oldest, before)


def _keys(table: RunTable) -> Column:
    """Return a hash of each run.

    The id alone is not unique: each session counts from 1, and every abandoned run has the id 0.
    """
    return table.started_at_ns * 1_000_000_007 + table.id * 1_000_003 + table.thread
