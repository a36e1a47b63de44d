"""The rows of a diff by operator and by family, each with its noise."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from opscope._analysis.estimates import summed
from opscope._analysis.families import OTHER, family, is_tensorrt_layer
from opscope._analysis.matching import How, Match, Side, match
from opscope._analysis.proportions import Floats, median_ratio
from opscope._analysis.slowdown import DEVIATIONS, RUN_FLOOR, Slowdown
from opscope._analysis.typical import Typical
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator

_OPERATOR_FLOOR = 0.15  # A lower limit for a row's noise, as a fraction of its time before.
_NEGLIGIBLE_SHARE = 0.002  # A row's change is always noise up to this share of the run.

REMAINDER = "(outside operators)"
UNTIMED = "(not timed by operator)"

Kind = How | Literal["remainder", "family", "run"]
Operators = tuple[Operator, ...]


@dataclass(frozen=True, slots=True)
class Row:
    """Operators that do the same work before and after, and their own time in a typical run."""

    name: str
    family: str | None
    match: Kind
    before: Operators = field(repr=False)
    after: Operators = field(repr=False)
    before_ns: float
    after_ns: float
    noise_ns: float

    @property
    def change_ns(self) -> float:
        """The change in time. It is positive if the row became slower."""
        return self.after_ns - self.before_ns

    @property
    def change(self) -> float | None:
        """The change as a fraction of the time before, or None if that time was not positive."""
        return self.change_ns / self.before_ns if self.before_ns > 0 else None

    @property
    def verdict(self) -> Literal["slower", "faster", "noise"]:
        if abs(self.change_ns) <= self.noise_ns:
            return "noise"
        return "slower" if self.change_ns > 0 else "faster"


def _is_the_same_work(before: ProfileData, after: ProfileData, old: Typical, new: Typical) -> bool:
    """Whether both sides have the same backend, capture level, threads and single input shape.

    If they do not, the proportions among the parts of a run can change even for the same model.
    """
    setups = {(p.backend, p.capture, p.threads) for p in (before, after)}
    return len(setups) == len(old.shapes.keys() | new.shapes) == 1


def _with_less_noise(row: Row, grown_ns: float, floor_ns: float) -> Row:
    """Lower the row's noise, so that `grown_ns` of its change does not count as noise.

    `grown_ns` is how much the row grew relative to the rest of the run. The noise of the machine
    cannot explain such growth (see proportions.py). The noise is not lowered below `floor_ns`.
    """
    if min(grown_ns, row.change_ns) <= floor_ns:
        return row
    return replace(row, noise_ns=min(row.noise_ns, max(row.change_ns - grown_ns, floor_ns)))


def ranked(rows: Iterable[Row]) -> tuple[Row, ...]:
    return tuple(sorted(rows, key=lambda row: -abs(row.change_ns)))


class _Group(NamedTuple):
    name: str
    family: str
    how: Kind
    before: list[int]
    after: list[int]


class Table:
    """Matches the operators of two profiles, and builds the rows by operator and by family."""

    def __init__(
        self,
        before: ProfileData,
        after: ProfileData,
        old: Typical,
        new: Typical,
        run: Row,
        slowdown: Slowdown,
    ) -> None:
        self._sides = [
            Side(each.operators, list(map(family, each.operators))) for each in (before, after)
        ]
        self._parts = old.parts, new.parts
        # The share of a time after that is due to a busier machine.
        was, now = old.disturbance, new.disturbance
        self._machine = 1 - was.wall / now.wall if was and now else 0
        self._matches = match(*self._sides, same_runtime=before.backend == after.backend)
        is_alike = _is_the_same_work(before, after, old, new)
        self._medians = self._medians_at_equal_speed(old, new, run) if is_alike else None
        # How much parts of the run grew against the rest. `grown_ns` is the part that is certain.
        self.growth_ns = self._growth_ns(slice(None), slice(None))
        grown_ns = min(self.growth_ns, slowdown.change * run.before_ns)
        floor_ns = RUN_FLOOR * run.before_ns
        self.run = _with_less_noise(run, grown_ns, floor_ns)
        self.grown_ns = grown_ns if grown_ns > floor_ns else 0

    def operators(self) -> list[Row]:
        return self._rows([self._group(each) for each in self._matches])

    def families(self) -> list[Row]:
        groups: dict[str, _Group] = {}
        for which, side in enumerate(self._sides):
            for at, name in enumerate(side.families):
                group = groups.setdefault(name, _Group(name, name, "family", [], []))
                (group.before, group.after)[which].append(at)
        return self._rows(list(groups.values()))

    def outside(self) -> list[Row]:
        """Return the rows that are not operators.

        The first row is the remainder. A second row is added if the parts do not add up to the
        typical run, as when the operators were timed in only some of the runs.
        """
        (old, new), run = self._parts, self.run
        was, now = float(old.ns[-1]), float(new.ns[-1])
        noise_ns = self._noise_ns(was, now, old.deviation_ns[-1], new.deviation_ns[-1])
        row = Row(REMAINDER, None, "remainder", (), (), was, now, noise_ns)
        rows = [self._with_growth(row, [-1], [-1])]
        gaps_ns = run.before_ns - math.fsum(old.ns), run.after_ns - math.fsum(new.ns)
        # A gap of under half a nanosecond is a rounding error.
        was, now = (ns if abs(ns) >= 0.5 else 0.0 for ns in gaps_ns)
        if was or now:
            timed_ns = [each.sums([range(len(each.ns))]).deviation_ns[0] for each in (old, new)]
            noise_ns = math.hypot(run.noise_ns, DEVIATIONS * math.hypot(*timed_ns))
            rows.append(Row(UNTIMED, None, "remainder", (), (), was, now, noise_ns))
        return rows

    def _medians_at_equal_speed(
        self, old: Typical, new: Typical, run: Row
    ) -> tuple[Floats, Floats] | None:
        """Return the median time of each part before and after, with the machine's speed removed.

        The median ratio of the parts is taken to be the change in the machine's speed. Both sides
        are scaled to the speed of the typical run before.
        """
        was, now = old.median_parts_ns, new.median_parts_ns
        if was is None or now is None:
            return None
        olds = summed(was, [*(each.before for each in self._matches), [-1]])
        news = summed(now, [*(each.after for each in self._matches), [-1]])
        if (ratio := median_ratio(olds, news)) is None:
            return None
        scale = run.before_ns / was.sum()
        return was * scale, now * scale / ratio

    def _growth_ns(self, olds: list[int] | slice, news: list[int] | slice) -> float:
        """Return how much these parts grew relative to the rest of the run, or 0 if unknown."""
        if self._medians is None:
            return 0
        return float(self._medians[1][news].sum() - self._medians[0][olds].sum())

    def _group(self, found: Match) -> _Group:
        """Give a match the name and family of its costliest operator, from the later side if any.

        A match of several operators by type is named after the type or the family instead.
        """
        which = 1 if found.after else 0
        main = max(found.after or found.before, key=self._parts[which].ns.__getitem__)
        operator, kind = self._sides[which].operators[main], self._sides[which].families[main]
        if found.how != "type" or len(found.before) == len(found.after) == 1:
            return _Group(operator.name, kind, *found)
        types = {each.op_type for side in self._members(*found[1:]) for each in side}
        is_typed = not is_tensorrt_layer(operator) and (len(types) == 1 or kind == OTHER)
        return _Group(f"({(is_typed and operator.op_type) or kind})", kind, *found)

    def _members(self, olds: list[int], news: list[int]) -> tuple[Operators, Operators]:
        before, after = (side.operators for side in self._sides)
        return tuple(before[at] for at in olds), tuple(after[at] for at in news)

    def _rows(self, groups: Sequence[_Group]) -> list[Row]:
        old = self._parts[0].sums([group.before for group in groups])
        new = self._parts[1].sums([group.after for group in groups])
        columns = (each.tolist() for each in (old.ns, new.ns, old.deviation_ns, new.deviation_ns))
        rows = []
        for group, was, now, *deviations in zip(groups, *columns, strict=True):
            before, after = self._members(group.before, group.after)
            noise_ns = self._noise_ns(was, now, *deviations)
            row = Row(group.name, group.family, group.how, before, after, was, now, noise_ns)
            rows.append(self._with_growth(row, group.before, group.after))
        return rows

    def _with_growth(self, row: Row, olds: list[int], news: list[int]) -> Row:
        if not self.grown_ns:
            return row
        return _with_less_noise(row, self._growth_ns(olds, news), RUN_FLOOR * self.run.before_ns)

    def _noise_ns(self, before_ns: float, after_ns: float, *deviations_ns: float) -> float:
        run, share = self.run, _OPERATOR_FLOOR
        if run.verdict != "noise" and run.change and run.change * (after_ns - before_ns) > 0:
            # Lower the floor for a row that changed in the same direction as the run. Otherwise, if
            # all operators changed a little, the run would show a change that no row shows.
            share = min(share, max(RUN_FLOOR, abs(run.change) * 2 / 3))
        # A busy machine may slow one operator more or less than it slows the run. So this term is
        # added whichever way the row changed.
        machine_ns = abs(self._machine * after_ns) if before_ns else 0
        return machine_ns + max(
            DEVIATIONS * math.hypot(*deviations_ns),
            min(share * before_ns, RUN_FLOOR * run.before_ns),
            _NEGLIGIBLE_SHARE * run.before_ns,
        )
