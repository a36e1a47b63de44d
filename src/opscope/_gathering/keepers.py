"""Holds the most important runs and the latest minutes of a stream, in bounded memory."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opscope._gathering.selection import Limit
from opscope._profile.columns import Column
from opscope._profile.minute_table import MinuteTable, summed
from opscope._profile.run_table import EVENT_COLUMNS, RunTable
from opscope._profile.window import EARLIEST, LATEST

Ranks = NDArray[np.float64]
_SLACK = 1.25  # A keeper is trimmed once it holds this many times its limit.
_BATCH_EVENTS = 1 << 16  # Smaller pieces are joined, because each table has a fixed cost.
_PENDING_MINUTES, _PENDING_TABLES = 4096, 128


class RunKeeper:
    """Keeps the runs with the lowest ranks."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._pieces: list[tuple[RunTable, Ranks]] = []
        self._runs = self._events = 0
        self.cutoff = math.inf  # A run of this rank or higher would be dropped.

    def add(self, table: RunTable, ranks: Ranks) -> None:
        self._pieces.append((_narrow(table), ranks))
        self._runs += len(ranks)
        self._events += len(table.event_operator)
        if self._runs > _SLACK * self._limit.runs or self._events > _SLACK * self._limit.events:
            self._trim()

    def pop_tables(self) -> list[RunTable]:
        """Return what was kept, and let go of it. The events are still as `_narrow` left them."""
        if self._runs > self._limit.runs or self._events > self._limit.events:
            self._trim()
        pieces, self._pieces = self._pieces, []
        return [table for table, _ in pieces]

    def _trim(self) -> None:
        ranks = np.concatenate([each for _, each in self._pieces])
        order = np.argsort(ranks, kind="stable")
        events = np.concatenate([table.event_count for table, _ in self._pieces])[order].cumsum()
        # One run is kept even if it has more events than the limit.
        count = min(max(int(np.count_nonzero(events <= self._limit.events)), 1), self._limit.runs)
        if count == len(order):
            return
        self.cutoff, self._runs, self._events = ranks[order[count]], count, int(events[count - 1])
        is_kept = np.zeros(len(order), np.bool_)
        is_kept[order[:count]] = True
        pieces, self._pieces, end = self._pieces, [], len(order)
        while pieces:  # Each batch is freed before the next is copied.
            batch = [pieces.pop()[0]]
            size = len(batch[0].event_operator)
            while pieces and (size := size + len(pieces[-1][0].event_operator)) <= _BATCH_EVENTS:
                batch.insert(0, pieces.pop()[0])
            table = RunTable.joined(batch) if len(batch) > 1 else batch[0]
            end = start = end - len(table.id)
            if len(rows := np.flatnonzero(is_kept[start : start + len(table.id)])):
                self._pieces.append((_narrow(table.take(rows).detached()), ranks[start + rows]))
        self._pieces.reverse()


def _narrow(table: RunTable) -> RunTable:
    """Store the events in as few bytes as they need. `RunTable.interleaved` widens them again."""

    def narrow(column: Column) -> Any:
        largest = int(column.max(initial=1))
        return column.astype(np.min_scalar_type(-largest - 1))

    return replace(table, **{name: narrow(getattr(table, name)) for name in EVENT_COLUMNS})


class MinuteKeeper:
    """Adds up minutes, and keeps the latest."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._tables: list[MinuteTable] = []
        self._pending = 0
        self.cutoff = EARLIEST  # An older minute would be dropped.
        self.has_left_out = False

    def add(self, table: MinuteTable) -> None:
        if len(table.number) and table.number[0] < self.cutoff:
            table, self.has_left_out = table.between(self.cutoff, LATEST), True
        if not len(table.number):
            return
        self._tables.append(table)
        self._pending += len(table.number)
        if self._pending > _PENDING_MINUTES or len(self._tables) > _PENDING_TABLES:
            self.sum()

    def sum(self) -> MinuteTable | None:
        if not self._tables:
            return None
        whole = summed(self._tables)
        if len(whole.number) > self._limit:
            self.cutoff, self.has_left_out = int(whole.number[-self._limit]), True
            whole = whole.between(self.cutoff, LATEST)
        self._tables, self._pending = [whole], 0
        return whole
