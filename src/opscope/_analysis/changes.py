"""Compares two profiles class by class, and judges each change against its noise.

`compare` is the entry point. docs/diff.md explains the rules.
"""

import contextlib
import math
import numbers
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opscope._analysis.change_rows import Row, Table, ranked
from opscope._analysis.class_pairs import ALL_SIZES, Pairs, pair_classes
from opscope._analysis.comparability import tail_warning, warnings
from opscope._analysis.judged_times import judged_times
from opscope._analysis.proportions import Floats
from opscope._analysis.slowdown import Slowdown, Verdict, slowdown
from opscope._analysis.typical import Typical, typical
from opscope._analysis.work_changes import WorkChanges
from opscope._errors import OpscopeError, UsageError
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData

__all__ = ["Changes", "ClassChange", "Row", "compare", "fraction", "has_succeeded"]

WHOLE = "(whole run)"
# A gate does not pass if more than this share of a side's time could not be compared.
MAX_UNPAIRED = 0.2


@dataclass(frozen=True, slots=True)
class ClassChange:
    """A shape class, and its typical run before and after."""

    label: str
    runs: tuple[int, int]
    weight: float  # Its share of the traffic, which is the same on both sides.
    row: Row | None  # None if only one side ran the class.


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    before: ProfileData
    after: ProfileData
    run: Row
    rows: tuple[Row, ...]
    families: tuple[Row, ...]
    classes: tuple[ClassChange, ...]  # The class that changes `run` most is first.
    warnings: tuple[str, ...]
    run_counts: tuple[int, int]  # How many runs the typical run of each side was taken from.
    slowdown: Slowdown
    is_by_cpu_time: bool  # Whether `slowdown` is in CPU time.
    unpaired: float  # The larger share of a side's time in classes that the other side lacks.

    @cached_property
    def work(self) -> WorkChanges:
        return WorkChanges(self.before, self.after)

    @property
    def has_launch_only_runs(self) -> bool:
        return bool(self.before.launch_only_runs or self.after.launch_only_runs)

    def verdict(self, limit: float) -> Verdict:
        """Say whether a typical run slowed by more than this fraction."""
        verdict = self.slowdown.verdict(limit)
        is_unmeasured = self.unpaired == 1 or (verdict == "passed" and self.unpaired > MAX_UNPAIRED)
        # The time of a launch says nothing of the work that was launched.
        is_unmeasured |= verdict == "passed" and self.has_launch_only_runs
        return "inconclusive" if is_unmeasured else verdict


def fraction(limit: float | str) -> float:
    """Parse a limit such as 0.1 or "10%" into a fraction."""
    value = math.nan
    if isinstance(limit, numbers.Real) and not isinstance(limit, bool):
        value = float(limit)
    elif isinstance(limit, str) and limit.strip().endswith("%"):
        with contextlib.suppress(ValueError):
            value = float(limit.strip()[:-1]) / 100
    if not 0 <= value < math.inf:
        raise UsageError(f"a limit must be a fraction or a percentage, 0.1 or '10%', not {limit!r}")
    return value


def compare(before: ProfileData, after: ProfileData) -> Changes:
    _require_comparable(before, after)
    by_operator = bool(before.operators and after.operators)
    # If one profile does not time whole runs, compare the sums of the operators on both sides.
    whole = not by_operator or bool(before.latency.count and after.latency.count)
    pairs = pair_classes(before, after)
    times, exponent_errors = judged_times(pairs)
    old, new = (
        typical(*each, whole=whole)
        for each in zip(pairs.sides, pairs.groups, times, _alike_runs(pairs), strict=True)
    )
    is_by_class = pairs.is_paired and old.is_whole and new.is_whole
    judged = slowdown(old, new, exponent_errors if is_by_class else np.zeros(0))
    was, now = float(old.wall.ns.sum()), float(new.wall.ns.sum())
    noise_ns = judged.wall_noise_ns(was, now)
    run = Row("(run)", None, "run", before.operators, after.operators, was, now, noise_ns)
    if by_operator:
        table = Table(before, after, old, new, run, judged)
        run, judged = table.run, _with_growth(judged, table)
        outside = table.outside() if whole else []
        rows, families = ranked(table.operators() + outside), ranked(table.families() + outside)
    else:
        rows = families = (replace(run, name=WHOLE, match="remainder", before=(), after=()),)

    classes = _classes(pairs, old, new, exponent_errors) if is_by_class else []
    tails = [(each.label, each.row) for each in classes if each.row] or [(ALL_SIZES, run)]
    return Changes(
        before=before,
        after=after,
        run=run,
        rows=rows,
        families=families,
        classes=(*classes, *_unpaired_classes(pairs)),
        warnings=(*warnings(before, after, old, new, pairs.unpaired), *tail_warning(pairs, tails)),
        run_counts=(old.runs, new.runs),
        slowdown=judged,
        is_by_cpu_time=times[0].is_cpu and whole,
        unpaired=max(pairs.unpaired),
    )


def has_succeeded(profile: ProfileData) -> bool:
    return profile.run_count > profile.failed_runs


def _require_comparable(before: ProfileData, after: ProfileData) -> None:
    for side, profile in (("before", before), ("after", after)):
        if not has_succeeded(profile):
            raise OpscopeError(
                f"the profile {side} ({profile.model.name}) has no run that succeeded, so there "
                "is nothing to compare; record some first"
            )
    if before.time_unit != after.time_unit:
        in_ticks = before if before.time_unit == "ticks" else after
        raise UsageError(
            f"{in_ticks.model.name} is in ticks and the other profile in real time; give the "
            "ticks in a second with --tick-rate, or tick_rate= to opscope.load"
        )


def _alike_runs(pairs: Pairs) -> Iterator[Column]:
    """Yield each side's runs of one shape. It is the shape that both sides ran most, if any."""
    old, new = pairs.sides
    for side in pairs.sides:
        mix = (old.mix & new.mix) or side.mix
        yield side.rows_with(mix.most_common(1)[0][0]) if mix else side.rows


def _with_growth(judged: Slowdown, table: Table) -> Slowdown:
    """Add what the growth of some parts against the rest of the run shows."""
    unit_ns = table.run.before_ns or 1
    # If the whole run is faster, it is more likely that the rest of the run has gained.
    possible = judged.highest if judged.change < -judged.noise else table.growth_ns / unit_ns
    return replace(
        judged,
        proven=max(judged.proven, table.grown_ns / unit_ns),
        highest=max(judged.highest, possible) if table.growth_ns else judged.highest,
    )


def _classes(
    pairs: Pairs, old: Typical, new: Typical, exponent_errors: Floats
) -> list[ClassChange]:
    members = defaultdict(list)
    for at, group in enumerate(pairs.groups[0]):
        members[group.label].append(at)
    found = []
    for label, groups in members.items():
        weight = math.fsum(pairs.groups[0][at].weight for at in groups)
        was, now = (float(each.wall.ns[groups].sum()) for each in (old, new))
        noise_ns = slowdown(old, new, exponent_errors, groups).wall_noise_ns(was, now)
        row = Row(label, None, "run", (), (), was / weight, now / weight, noise_ns / weight)
        runs = pairs.sides[0].runs[label], pairs.sides[1].runs[label]
        found.append((-round(abs(now - was)), -now, ClassChange(label, runs, weight, row)))
    return [each for *_, each in sorted(found, key=lambda each: each[:2])]


def _unpaired_classes(pairs: Pairs) -> Iterator[ClassChange]:
    old, new = (side.runs for side in pairs.sides)
    for label in (*old, *new):
        if not (label in old and label in new):
            yield ClassChange(label, (old.get(label, 0), new.get(label, 0)), 0, None)
