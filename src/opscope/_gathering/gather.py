"""Makes one profile for each model from many snapshots, so that each run counts once.

sources.py sorts the snapshots by slot. Of each slot, the latest snapshot gives the totals. The
earlier ones give only the runs and the minutes that the later ones no longer have. So a reader
holds one slot's snapshot at a time, and a bounded `ModelSum` for each model.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from opscope._errors import UsageError
from opscope._gathering.chain import Chain
from opscope._gathering.kept_runs import SlotState
from opscope._gathering.model_sum import ModelSum
from opscope._gathering.selection import Limits, Selection
from opscope._gathering.sources import Problems, Snapshot
from opscope._profile import origins
from opscope._profile.data import ProfileData
from opscope._profile.seen import COUNTED_TWICE
from opscope._profile.window import EARLIEST, LATEST, Window
from opscope._saves.parts import Part

_A_PART = "a part of "


class Gathering:
    def __init__(self, selection: Selection, limits: Limits, problems: Problems) -> None:
        self._selection, self._limits, self._problems = selection, limits, problems
        self._models: list[ModelSum] = []
        self.life = LATEST, EARLIEST  # When the runs ended, also those outside the window.

    def profiles(self) -> list[ProfileData]:
        """Return the profiles, sorted by the model's name. Call it once."""
        found = []
        while self._models:
            found.append(self._models.pop(0).profile())
        return sorted(found, key=lambda each: (each.model.name, each.model.fingerprint or ""))

    def add(self, group: Sequence[Snapshot]) -> None:
        """Add snapshots that have slots in common, and none with any other group."""
        left = [group[at] for at in origins.latest_first([each.origins for each in group])]
        slot, counted = SlotState(), list[Snapshot]()
        chains: dict[Hashable, Chain] = {}
        while latest := _latest(counted, left):
            for snapshot in latest:
                left.remove(snapshot)
                chain = None
                with self._problems.skipping(snapshot.path):
                    part = snapshot.read()
                    chain = self._count(part, self._was_cleared(snapshot, group))
                if chain is None:
                    break  # An earlier snapshot takes its place.
                counted.append(snapshot)
                chains[_series(snapshot, len(counted))] = chain
                with self._problems.skipping(snapshot.path, _A_PART):
                    self._take(part, chain.model, slot, LATEST, chain.window, is_counted=True)
        if origins.count_runs_twice([each.origins for each in counted]):
            self._problems.warnings[COUNTED_TWICE] = f"in {counted[0].path!r}, {COUNTED_TWICE}"
        for snapshot in left if chains else ():
            with self._problems.skipping(snapshot.path, _A_PART):
                self._add_earlier(snapshot, chains, slot)
        for snapshot, chain in zip(counted, chains.values(), strict=False):
            with self._problems.skipping(snapshot.path, _A_PART):
                chain.end()

    @staticmethod
    def _was_cleared(latest: Snapshot, group: Iterable[Snapshot]) -> bool:
        """Whether an earlier save has runs that the latest totals no longer count."""
        origin = latest.origins[0]
        return any(
            other.series == origin.series and other.cleared != origin.cleared
            for each in group
            for other in each.origins
        )

    def _count(self, part: Part, was_cleared: bool) -> Chain:
        totals, window, (first, last) = part.totals(), self._selection.window, part.outline.life
        is_inside = True
        if window:
            totals = _labelled(totals, window)
            is_inside = not was_cleared and (window.holds(first, last) or not totals.latency.count)
        if totals.latency.count:
            self.life = min(self.life[0], first), max(self.life[1], last)
        model = next((m for m in self._models if m.accepts(totals, part.outline.layout)), None)
        if model is None:
            self._models.append(model := ModelSum(self._selection, self._limits))
        model.add_totals(part, totals, is_inside)
        return Chain(part, model, None if is_inside else window)

    def _add_earlier(
        self, snapshot: Snapshot, chains: dict[Hashable, Chain], slot: SlotState
    ) -> None:
        part, until = snapshot.read(), slot.seen.oldest_minute(snapshot.origins)
        chain = chains.get(_series(snapshot, 0))
        if chain and chain.step(part):
            until = LATEST
        model = (chain or next(iter(chains.values()))).model
        self._take(part, model, slot, until, chain.window if chain else None, is_counted=False)

    def _take(
        self,
        part: Part,
        model: ModelSum,
        slot: SlotState,
        until: int,
        window: Window | None,
        *,
        is_counted: bool,
    ) -> None:
        """Take the part's runs, and its minutes before `until`. These count towards `window`."""
        model.add_minutes(part, until, in_totals=window is not None)
        slot.seen.note_minutes(part.origins, part.outline.history[0])
        model.runs.add(part, model.positions_of(part), slot, is_counted)


def _latest(counted: Sequence[Snapshot], left: Sequence[Snapshot]) -> list[Snapshot]:
    """Return those of `left` that must count too. Both are in order, with the latest first."""
    every = [*counted, *left][::-1]
    earlier = origins.replaced([each.origins for each in every], latest_wins=True)
    return [every[at] for at in reversed(range(len(left))) if at not in earlier]


def _series(snapshot: Snapshot, otherwise: int) -> Hashable:
    """The key of a chain. The history of a merged profile is of several slots, so it is in none."""
    origin, *others = snapshot.origins
    return otherwise if others else origin.series


def _labelled(totals: ProfileData, window: Window) -> ProfileData:
    """Mark the totals with the window, as the result will be. They are not yet cut to it."""
    if totals.is_imported:
        raise UsageError(
            "another tool's profile does not say when its runs were; leave out --since and --until"
        )
    window = (totals.window or Window()).cut_to(window)
    cut = (
        each._replace(since=max(each.since, window.since), until=min(each.until, window.until))
        for each in totals.origins
    )
    in_flight = totals.in_flight if window.until == LATEST else ()
    return replace(totals, window=window, origins=tuple(cut), in_flight=in_flight)
