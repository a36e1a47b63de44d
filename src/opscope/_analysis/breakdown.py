"""A run's time beside the usual, operator by operator."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.baseline import median
from opscope._errors import UsageError
from opscope._profile.operator import Operator
from opscope._profile.runs import Run, RunTable

# Each type of loop, and how many more times than it turns it tests its condition.
_LOOP_TYPES: dict[str | None, int] = {"Loop": 0, "Scan": 0, "WHILE": 1}

_Values = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Part:
    """An operator's own time, over all its calls in a run. With no operator, the time outside."""

    operator: Operator | None
    baseline_ns: int
    actual_ns: int
    # Some of its children's events are missing, so their time may be counted here.
    holds_unrecorded: bool = False

    @property
    def excess_ns(self) -> int:
        return self.actual_ns - self.baseline_ns


@dataclass(frozen=True, slots=True)
class ExtraTurns:
    """A loop that turned more than usual, and the time that this accounts for."""

    operator: Operator
    baseline: int
    actual: int  # at least, in a truncated run
    excess_ns: int


@dataclass(frozen=True, slots=True)
class Breakdown:
    parts: Sequence[Part]  # largest excess first
    extra_turns: ExtraTurns | None


def break_down(operators: Sequence[Operator], run: Run, baseline: RunTable) -> Breakdown | None:
    """None unless both the run and some usual runs have events."""
    rows = np.flatnonzero((baseline.event_count > 0) & (baseline.truncated == 0))
    if not len(rows):
        rows = np.flatnonzero(baseline.event_count > 0)
    if not len(rows) or not run.events:
        return None
    tree = _Tree(operators)
    baseline = baseline.take(rows)
    baseline_calls, baseline_totals = tree.sums(baseline)
    baseline_own = median(tree.own(baseline_totals, baseline.duration_ns))
    baseline_total = median(baseline_totals)

    calls, total = tree.sums_of_run(run)
    # A failed run lacks the event of the operator that it was in.
    incomplete = run.truncated or run.error is not None
    if incomplete:
        total = tree.filled(total, at_least=baseline_total if run.truncated else total)
    own = tree.own(total[np.newaxis], np.array([run.duration_ns]))[0]

    unsure = incomplete or bool(baseline.truncated.any())
    parts = [
        Part(operator, int(baseline_own[at]), int(own[at]), unsure and bool(tree.children[at]))
        for at, operator in enumerate([*operators, None])
    ]
    loops = []
    for at, operator in enumerate(operators):
        if operator.op_type not in _LOOP_TYPES or not tree.children[at] or baseline.truncated.any():
            continue
        turns, baseline_turns = (
            int(tree.turns(calls, at)),
            int(median(tree.turns(baseline_calls, at))),
        )
        if turns <= baseline_turns:
            continue
        # Where the events stop before the loop's own, its time is among what lies outside them.
        unclosed_ns = 0 if calls[at] else parts[-1].excess_ns
        excess_ns = total[at] - baseline_total[at] + unclosed_ns
        if baseline_turns:
            cost_ns = (turns - baseline_turns) * baseline_total[at] / baseline_turns
            if run.truncated and turns >= 2 * baseline_turns:
                cost_ns += parts[at].excess_ns + unclosed_ns
            excess_ns = min(excess_ns, cost_ns)
        loops.append(ExtraTurns(operator, baseline_turns, turns, int(excess_ns)))
    return Breakdown(
        sorted(parts, key=lambda part: -part.excess_ns),
        max(loops, key=lambda loop: loop.excess_ns, default=None),
    )


def own_times(operators: Sequence[Operator], totals: _Values) -> _Values:
    """Each operator's total less its children's."""
    return _Tree(operators).own(totals[np.newaxis], np.zeros(1, np.int64))[0, :-1]


class _Tree:
    """Operators by position. One more position, the last, is the run: the outermost's parent."""

    def __init__(self, operators: Sequence[Operator]) -> None:
        self._operators = operators
        self._positions = {operator.name: at for at, operator in enumerate(operators)}
        self._parents = [
            len(operators) if each.parent is None else self._positions[each.parent.name]
            for each in operators
        ]
        self.children: list[list[int]] = [[] for _ in range(len(operators) + 1)]
        for at, parent in enumerate(self._parents):
            self.children[parent].append(at)

    def sums(self, table: RunTable) -> tuple[_Values, _Values]:
        """Calls and total times, with a row for each run and a column for each operator."""
        runs, width = len(table.id), len(self._operators)
        cells = np.repeat(np.arange(runs) * width, table.event_count) + table.event_operator
        calls, totals = (
            np.bincount(cells, weights, runs * width).reshape(runs, width).astype(np.float64)
            for weights in (None, table.event_duration_ns)
        )
        return calls, totals

    def sums_of_run(self, run: Run) -> tuple[_Values, _Values]:
        """By name, as the run may be from another snapshot of the session."""
        calls, totals = [0] * len(self._operators), [0] * len(self._operators)
        for event in run.events:
            at = self._positions.get(event.operator.name)
            if at is None:
                raise UsageError(
                    f"run {run.id} has an operator {event.operator.name!r} that this profile "
                    "lacks; explain it with the profile that it came from"
                )
            calls[at] += 1
            totals[at] += event.duration_ns
        return np.array(calls, np.float64), np.array(totals, np.float64)

    def own(self, totals: _Values, durations_ns: NDArray[np.int64]) -> _Values:
        own = np.column_stack([totals, durations_ns])
        np.subtract.at(own.T, self._parents, totals.T)
        return own

    def filled(self, totals: _Values, at_least: _Values) -> _Values:
        """Totals in which what is missing shows as no gain, and a parent holds its children."""
        totals = totals.copy()
        for at in reversed(range(len(totals))):
            if self._operators[at].parent is not None:
                totals[at] = max(totals[at], at_least[at])
            if self.children[at]:
                totals[at] = max(totals[at], totals[self.children[at]].sum())
        return totals

    def turns(self, calls: _Values, loop: int) -> _Values:
        extra_tests = _LOOP_TYPES[self._operators[loop].op_type] * calls[..., loop]
        turns: _Values = np.maximum(calls[..., self.children[loop]].max(axis=-1) - extra_tests, 0)
        return turns
