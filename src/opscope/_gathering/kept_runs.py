"""Chooses which runs of one model are kept."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from opscope._gathering.keepers import Ranks, RunKeeper
from opscope._gathering.selection import Limits, Selection
from opscope._profile.columns import Column, frozen
from opscope._profile.data import LeftOut
from opscope._profile.run_table import RunTable
from opscope._profile.runs import ShapesKey, shapes_key
from opscope._profile.seen import Seen
from opscope._profile.window import Window
from opscope._saves.parts import Part, Runs, lost_ns


@dataclass
class SlotState:
    """What has been taken from the snapshots of one slot."""

    seen: Seen = field(default_factory=Seen)
    ring_runs: int = 0


class KeptRuns:
    """The runs that are kept of one model.

    From the rings, these are each slot's latest runs, up to the same number for every slot. From
    the slow runs, they are the runs that lost most time, and the latest runs that failed.
    """

    def __init__(self, selection: Selection, limits: Limits) -> None:
        self._window, self._wanted = selection.window, selection.wanted
        self._ring, self._failed = RunKeeper(limits.ring), RunKeeper(limits.failed)
        self._usual = RunKeeper(limits.usual)
        self._slow, self._found_in_ring, self._found_slow = (
            RunKeeper(limits.slow) for _ in range(3)
        )

    def add(self, part: Part, positions: Column, slot: SlotState, is_counted: bool) -> None:
        """`positions` has the number that the model gives to each of the part's operators."""
        outline, window = part.outline, self._window or Window()

        def rows_of(name: str) -> _Rows:
            return _Rows(part.runs(name), name, positions, slot.seen, self._window, is_counted)

        if window.touches(*outline.ring) and (self._wanted or slot.ring_runs < self._ring.cutoff):
            ring = rows_of("run_table")
            self._add_wanted(ring, self._found_in_ring)
            latest_first = np.argsort(-ring.table.started_at_ns[ring.left], kind="stable")
            ranks = slot.ring_runs + np.argsort(latest_first)
            slot.ring_runs += len(ranks)
            ring.offer(self._ring, ring.left, ranks)
        if window.touches(*outline.slow) and (
            self._wanted
            or -outline.most_lost_ns < self._slow.cutoff
            or (outline.last_failure_ns >= 0 and -outline.last_failure_ns < self._failed.cutoff)
        ):
            ranks_by_shapes = self._add_slow(rows_of("slow_table"))
            if min(ranks_by_shapes.values(), default=math.inf) < self._usual.cutoff:
                usual = rows_of("usual_table")
                shapes = (shapes_key(usual.table.input_shapes[at]) for at in usual.left.tolist())
                ranks = np.array([ranks_by_shapes.get(each, 0) for each in shapes])
                usual.offer(self._usual, usual.left, ranks)

    def _add_wanted(self, rows: "_Rows", keeper: RunKeeper) -> Column:
        """Offer the runs that the caller searches for, and return the rows that were taken.

        The other keepers are still offered these runs. A baseline would lack them otherwise.
        """
        left = rows.left
        if not self._wanted:
            return left[:0]
        found = np.intersect1d(left, frozen(self._wanted(rows.table)))
        found = rows.offer(keeper, found, -lost_ns(rows.table)[found])
        rows.left = left
        return found

    def _add_slow(self, rows: "_Rows") -> dict[ShapesKey, float]:
        """Offer the slow runs, and return a rank for the usual runs of each set of input shapes.

        That is the best rank among the slow runs with those shapes that were taken.
        """
        table, ranks = rows.table, -lost_ns(rows.table).astype(float)
        found = self._add_wanted(rows, self._found_slow)
        failed = rows.left[table.has_failed()[rows.left]]
        failed = rows.offer(self._failed, failed, -table.started_at_ns[failed])
        slow = rows.offer(self._slow, rows.left, ranks[rows.left])
        ranks[found] = -math.inf
        kept = np.concatenate([found, failed, slow])
        worst_last = kept[np.argsort(-ranks[kept])].tolist()
        return {shapes_key(table.input_shapes[at]): ranks[at] for at in worst_last}

    def pop_tables(self, positions: Column) -> dict[str, RunTable]:
        """`positions` has each operator's final position, by the number that the model gave it."""

        def joined(*keepers: RunKeeper, found: RunKeeper | None = None) -> RunTable:
            tables = [table for keeper in keepers for table in keeper.pop_tables()]
            if found and (extra := found.pop_tables()):
                seen = Seen()
                for table in tables:
                    seen.note_runs("kept", table)
                tables += (table.take(seen.new_rows("kept", table)) for table in extra)
            if len(tables) == 1:  # One ring stays in the order in which its runs ended.
                whole = tables[0].take(tables[0].every_row)
            else:
                whole = RunTable.interleaved(tables)
            if np.array_equal(positions, np.arange(len(positions))):
                return whole
            return replace(whole, event_operator=frozen(positions[whole.event_operator]))

        return {
            "run_table": joined(self._ring, found=self._found_in_ring),
            "slow_table": joined(self._slow, self._failed, found=self._found_slow),
            "usual_table": joined(self._usual),
        }

    @property
    def left_out(self) -> list[LeftOut]:
        keepers: dict[LeftOut, list[RunKeeper]] = {
            "runs": [self._ring],
            "slow runs": [self._slow, self._failed],
        }
        return [what for what, of in keepers.items() if any(k.cutoff < math.inf for k in of)]


class _Rows:
    """The runs of one table of a part. `left` has those that no keeper has been offered yet."""

    def __init__(
        self,
        runs: Runs,
        name: str,
        positions: Column,
        seen: Seen,
        window: Window | None,
        is_counted: bool,
    ) -> None:
        self.table, self._take = runs
        self._name, self._positions, self._seen = name, positions, seen
        self.left = self.table.every_row if is_counted else seen.new_rows(name, self.table)
        if window:
            ends = self.table.end_minutes()[self.left]
            self.left = self.left[(window.since <= ends) & (ends < window.until)]

    def offer(self, keeper: RunKeeper, rows: Column, ranks: Column | Ranks) -> Column:
        """Return the rows that the keeper has taken. It may drop them later for better ones."""
        if not len(rows):
            return rows
        self.left = np.setdiff1d(self.left, rows, assume_unique=True)
        has_chance = ranks < keeper.cutoff
        if len(rows := rows[has_chance]):
            table = self._take(rows)
            if len(rows) < len(self.table.id):
                table = table.detached()
            table = replace(table, event_operator=self._positions[table.event_operator])
            keeper.add(table, ranks[has_chance].astype(float))
            self._seen.note_runs(self._name, self.table, rows)
        return rows
