"""Totals since a session began. `clear` does not reset them, so they can serve as counters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from opscope._profile.columns import Column, added, frozen
from opscope._profile.stats import Stats, stats_since

OperatorKey = tuple[str, str, str]
"""An operator's name, type and placement."""


@dataclass(frozen=True, eq=False)
class Counters:
    latency: Stats = field(default_factory=Stats)
    failed_runs: int = 0
    operators: tuple[OperatorKey, ...] = ()
    operator_calls: Column = field(default_factory=lambda: frozen([]))
    # Each operator's own time. Unlike the other totals, the own time of a parent can go down. That
    # happens when its children overlap and add up to more than the parent.
    operator_self_ns: Column = field(default_factory=lambda: frozen([]))
    # The runs and the total time of each shape class, by label.
    class_runs: Mapping[str, int] = field(default_factory=dict)
    class_ns: Mapping[str, int] = field(default_factory=dict)
    replayed_runs: int = 0
    launch_only_runs: int = 0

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
            added(self.class_runs, other.class_runs),
            added(self.class_ns, other.class_ns),
            self.replayed_runs + other.replayed_runs,
            self.launch_only_runs + other.launch_only_runs,
        )

    def since(self, earlier: "Counters") -> "Counters | None":
        """Return what was added after `earlier`.

        The result is None if runs have gone missing, as when a worker's file is deleted.
        """
        latency = stats_since(self.latency, earlier.latency)
        if latency is None:
            return None
        negated = Counters(
            failed_runs=-earlier.failed_runs,
            operators=earlier.operators,
            operator_calls=frozen(-earlier.operator_calls),
            operator_self_ns=frozen(-earlier.operator_self_ns),
            class_runs={label: -runs for label, runs in earlier.class_runs.items()},
            class_ns={label: -ns for label, ns in earlier.class_ns.items()},
            replayed_runs=-earlier.replayed_runs,
            launch_only_runs=-earlier.launch_only_runs,
        )
        return replace(self + negated, latency=latency)
