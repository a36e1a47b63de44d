"""Totals since a session began. `clear` leaves them alone, so they never go down."""

from dataclasses import dataclass, field, replace

import numpy as np

from opscope._profile.columns import Column, frozen
from opscope._profile.stats import Stats, stats_since

OperatorKey = tuple[str, str, str]
"""A name, a type and a placement."""


@dataclass(frozen=True, eq=False)
class Counters:
    latency: Stats = field(default_factory=Stats)
    failed_runs: int = 0
    operators: tuple[OperatorKey, ...] = ()
    operator_calls: Column = field(default_factory=lambda: frozen([]))
    # Without their children's. A parent's alone can fall, when its children overlap.
    operator_self_ns: Column = field(default_factory=lambda: frozen([]))

    def __add__(self, other: "Counters") -> "Counters":
        keys = self.operators
        theirs: slice | list[int] = slice(None)
        if other.operators != keys:
            positions = {key: at for at, key in enumerate(keys)}
            theirs = [positions.setdefault(key, len(positions)) for key in other.operators]
            keys = tuple(positions)

        def total(ours: Column, others: Column) -> Column:
            column = np.pad(ours, (0, len(keys) - len(ours)))
            column[theirs] += others
            return frozen(column)

        return Counters(
            self.latency + other.latency,
            self.failed_runs + other.failed_runs,
            keys,
            total(self.operator_calls, other.operator_calls),
            total(self.operator_self_ns, other.operator_self_ns),
        )

    def since(self, earlier: "Counters") -> "Counters | None":
        """What was added after `earlier`. None if runs went missing, as when a file is deleted."""
        latency = stats_since(self.latency, earlier.latency)
        if latency is None:
            return None
        negated = Counters(
            failed_runs=-earlier.failed_runs,
            operators=earlier.operators,
            operator_calls=frozen(-earlier.operator_calls),
            operator_self_ns=frozen(-earlier.operator_self_ns),
        )
        return replace(self + negated, latency=latency)
