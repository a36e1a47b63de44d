"""Adds up all that a stream has of one model."""

from dataclasses import replace
from typing import Any

from opscope._errors import DamagedFileError
from opscope._gathering.keepers import MinuteKeeper
from opscope._gathering.kept_runs import KeptRuns
from opscope._gathering.selection import Limits, Selection
from opscope._profile.columns import Column, frozen
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow
from opscope._profile.merge import add_up, why_incompatible
from opscope._profile.minute_table import MinuteTable
from opscope._profile.operator import positions_by_name
from opscope._profile.period_totals import with_totals
from opscope._profile.window import EARLIEST, LATEST, Reach, Window
from opscope._saves.parts import Part

_BATCH = 8  # Adding several totals in one step is faster than adding each.


class ModelSum:
    """One model's totals, runs and minutes. Operators are numbered as they first appear."""

    def __init__(self, selection: Selection, limits: Limits) -> None:
        self._window = selection.window
        self.runs = KeptRuns(selection, limits)
        self._history = MinuteKeeper(limits.minutes)
        self._numbers: dict[str, int] = {}
        self._positions: dict[str, Column] = {}  # By a part's layout.
        # Lifetime totals. With a window, they serve only to describe the model.
        self._totals: list[ProfileData] = []
        self._ring_runs = 0
        # A window's totals are the slots that lie wholly inside it, plus periods of the others.
        self._inside: list[ProfileData] = []
        self._periods = MinuteKeeper(1)
        self._is_all_inside = True
        self.unplaced_runs = 0

    def accepts(self, totals: ProfileData, layout: str) -> bool:
        return layout in self._positions or all(
            each.model == totals.model and not why_incompatible(totals, each)
            for each in self._totals
        )

    def add_totals(self, part: Part, totals: ProfileData, is_inside: bool) -> None:
        self._number_operators(part, totals)
        _append(self._totals, totals)
        self._ring_runs += part.outline.ring_runs
        self._is_all_inside &= is_inside
        if self._window and is_inside:
            _append(self._inside, totals)

    def positions_of(self, part: Part) -> Column:
        """Return the number of each of the part's operators."""
        if part.outline.layout not in self._positions:
            totals = with_totals(part.totals(), None)
            if any(each.name not in self._numbers for each in totals.operators):
                like = self._totals[0]
                _append(self._totals, replace(with_totals(like, None), operators=totals.operators))
            self._number_operators(part, totals)
        positions = self._positions[part.outline.layout]
        if len(positions) != part.outline.operators:
            raise DamagedFileError("it is damaged: two slots with one layout differ")
        return positions

    def _number_operators(self, part: Part, totals: ProfileData) -> None:
        numbers = self._numbers
        self._positions[part.outline.layout] = frozen(
            [numbers.setdefault(each.name, len(numbers)) for each in totals.operators]
        )

    def add_minutes(self, part: Part, until: int, in_totals: bool) -> None:
        """Add the minutes before `until` to the history, and perhaps to a window's totals."""
        window, positions = self._window or Window(), self.positions_of(part)
        since, until = window.since, min(window.until, until)
        if max(since, part.outline.history[0]) < min(self._history.cutoff, until):
            self._history.has_left_out |= since <= part.outline.history[1]
        for table in part.minutes(since if in_totals else max(since, self._history.cutoff), until):
            if len(table.number):
                table = table.moved(positions, len(self._numbers))
                self._history.add(table)
                if in_totals:
                    self._periods.add(table.total())

    def add_period(self, row: MinuteRow) -> None:
        """Add runs that no minute has to a window's totals. Take the row from `renumbered`."""
        if row.latency.count:
            self._periods.add(MinuteTable.of([row], len(row.operator_ns)))

    def renumbered(self, row: MinuteRow, part: Part) -> MinuteRow:
        """Return a part's row with a value for each operator that the model has so far."""
        positions = self.positions_of(part)
        table = MinuteTable.of([replace(row, number=0)], len(positions))
        return table.moved(positions, len(self._numbers)).rows()[0]

    def profile(self) -> ProfileData:
        whole = add_up(self._totals)
        places = positions_by_name(whole.operators)
        positions = frozen([places[name] for name in self._numbers])

        def rows(keeper: MinuteKeeper) -> tuple[MinuteRow, ...]:
            if (table := keeper.sum()) is None:
                return ()
            return table.moved(positions[: table.operator_ns.shape[1]], len(places)).rows()

        ever_in_ring = whole.overwritten_runs + self._ring_runs
        if self._window and not self._is_all_inside:
            whole = self._of_window(whole, *rows(self._periods) or [None])
            ever_in_ring = whole.latency.count
        tables: dict[str, Any] = self.runs.pop_tables(positions)
        minutes, left_out = rows(self._history), {*whole.left_out, *self.runs.left_out}
        reach = whole.reach
        if self._history.has_left_out:
            left_out.add("minutes")
            first, unlisted_until = whole.ends
            reach = Reach(first, max(unlisted_until, self._history.cutoff - 1))
        return replace(
            whole,
            **tables,
            minutes=minutes,
            reach=reach,
            left_out=tuple(sorted(left_out)),
            overwritten_runs=max(ever_in_ring - len(tables["run_table"].id), 0),
        )

    def _of_window(self, lifetime: ProfileData, periods: MinuteRow | None) -> ProfileData:
        window = lifetime.window
        assert window is not None
        totals = add_up([with_totals(lifetime, periods), *self._inside])
        assert totals.window is not None
        first, unlisted_until = lifetime.reach or (EARLIEST, LATEST)
        return replace(
            totals,
            classes=(),  # Only some slots have classes here, which would give a wrong mix of sizes.
            first_run_ns=None,
            origins=lifetime.origins,
            in_flight=lifetime.in_flight,
            reach=Reach(max(first, window.since), min(unlisted_until, window.until - 1)),
            window=replace(totals.window, unplaced_runs=window.unplaced_runs + self.unplaced_runs),
        )


def _append(parts: list[ProfileData], part: ProfileData) -> None:
    parts.append(part)
    if len(parts) > _BATCH:
        parts[:] = [add_up(parts)]
