"""Chooses the runs that a page holds, and numbers them so that the analysis can refer to them."""

from dataclasses import dataclass, replace

import numpy as np

from opscope._analysis.baseline import Identity, identity_at
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable


@dataclass(frozen=True, slots=True)
class Limits:
    """How much a page holds of one profile's ring, and how much analysis it holds."""

    runs: int
    events: int
    explained: int
    requests: int = 100


class PageRuns:
    """The runs of one profile in a page.

    A run's position counts through the ring, then the slow runs, then the usual runs. `readProfile`
    in scripts/profile.js counts in the same way.
    """

    def __init__(self, profile: ProfileData, limits: Limits) -> None:
        self.profile = profile
        self.ring = _latest(profile.run_table, limits)
        self._added: list[RunTable] = []
        tables = self.ring, profile.slow_table, profile.usual_table
        identities = [identity_at(table, at) for table in tables for at in range(len(table.id))]
        self._positions = {each: at for at, each in enumerate(identities)}
        self._count = len(identities)

    def position_of(self, run: Identity) -> int | None:
        return self._positions.get(run)

    def position_of_slow_run(self, row: int) -> int:
        """Abandoned runs have no id, so only their row tells them apart."""
        return len(self.ring.id) + row

    def include(self, table: RunTable, row: int) -> int:
        """Return a run's position. If the page lacks the run, add it after the usual runs."""
        run = identity_at(table, row)
        if run not in self._positions:
            self._positions[run] = self._count + len(self._added)
            self._added.append(table.take(frozen([row])))
        return self._positions[run]

    def cut_profile(self) -> ProfileData:
        """Return the profile with only the page's runs."""
        usual = RunTable.joined([self.profile.usual_table, *self._added])
        return replace(self.profile, run_table=self.ring, usual_table=usual)


def _latest(ring: RunTable, limits: Limits) -> RunTable:
    """Return the latest runs that fit in the limits. One run is kept even if it is too long."""
    fitting = int(np.count_nonzero(np.cumsum(ring.event_count[::-1]) <= limits.events))
    count = min(max(fitting, 1), limits.runs)
    return ring if count >= len(ring.id) else ring.take(np.arange(len(ring.id))[-count:])
