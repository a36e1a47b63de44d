"""Compares a run's time with its baseline, operator by operator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.baseline import median
from opscope._errors import UsageError
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, positions_by_name
from opscope._profile.run_table import RunTable, run_of_each_event
from opscope._profile.runs import Run
from opscope._profile.tree import OperatorTree

# The operator types that are loops. The value is how many more times the loop evaluates its
# condition than it runs its body. One iteration of a loop is called a "turn".
_LOOP_TYPES: dict[str | None, int] = {"Loop": 0, "Scan": 0, "WHILE": 1}

_Values = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Part:
    """An operator's own time in a run and in the baseline, summed over the operator's events.

    If `operator` is None, this part is the remainder.
    """

    operator: Operator | None
    baseline_ns: int
    actual_ns: int
    # True if events of the children may be missing. Their time would then be counted in this part.
    holds_unrecorded: bool = False

    @property
    def excess_ns(self) -> int:
        return self.actual_ns - self.baseline_ns


@dataclass(frozen=True, slots=True)
class ExtraTurns:
    """A loop that made more turns than in the baseline, and the time that the extra turns cost."""

    operator: Operator
    baseline: int
    actual: int  # In a truncated run, this is a lower bound.
    excess_ns: int


@dataclass(frozen=True, slots=True)
class Breakdown:
    parts: Sequence[Part]  # Sorted with the largest excess first.
    extra_turns: ExtraTurns | None


def break_down(profile: ProfileData, run: Run, baseline: RunTable) -> Breakdown | None:
    """Compare each operator's own time in `run` with its median in the baseline runs.

    The result is None if `run` has no events, or if no baseline run has events.
    """
    rows = np.flatnonzero((baseline.event_count > 0) & (baseline.truncated == 0))
    if not len(rows):
        rows = np.flatnonzero(baseline.event_count > 0)
    if not len(rows) or not run.events:
        return None
    operators, tree = profile.operators, profile.tree
    baseline = baseline.take(rows)
    baseline_calls, baseline_totals = _sums(baseline, len(operators))
    baseline_own = median(tree.own_times(baseline_totals, baseline.duration_ns))
    baseline_total = median(baseline_totals)

    calls, total = _sums_of_run(run, operators)
    # A failed run has no event for the operator in which it failed.
    incomplete = run.truncated or run.error is not None
    if incomplete:
        total = _fill_missing_events(
            tree, total, at_least=baseline_total if run.truncated else total
        )
    own = tree.own_times(total, run.duration_ns)

    unsure = incomplete or bool(baseline.truncated.any())
    columns = [*operators, None], baseline_own.tolist(), own.tolist(), tree.children
    parts = [
        Part(operator, int(baseline_ns), int(own_ns), unsure and bool(children))
        for operator, baseline_ns, own_ns, children in zip(*columns, strict=True)
    ]
    loops = []
    for at, operator in enumerate(operators):
        if operator.op_type not in _LOOP_TYPES or not tree.children[at] or baseline.truncated.any():
            continue
        turns, baseline_turns = (
            int(_turns(profile, calls, at)),
            int(median(_turns(profile, baseline_calls, at))),
        )
        if turns <= baseline_turns:
            continue
        # If the loop's own event is missing, the rest of the loop's time is in the remainder.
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


def _sums(table: RunTable, operator_count: int) -> tuple[_Values, _Values]:
    """Return the number of calls and the total times, as arrays indexed by run and operator."""
    shape = len(table.id), operator_count
    cells = run_of_each_event(table.event_count) * operator_count + table.event_operator
    calls, totals = (
        np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(np.float64)
        for weights in (None, table.event_duration_ns)
    )
    return calls, totals


def _sums_of_run(run: Run, operators: Sequence[Operator]) -> tuple[_Values, _Values]:
    """Return the number of calls and the total time of each operator in one run.

    Operators are looked up by name, because the run may come from another snapshot.
    """
    positions = positions_by_name(operators)
    calls, totals = [0] * len(operators), [0] * len(operators)
    for event in run.events:
        at = positions.get(event.operator.name)
        if at is None:
            raise UsageError(
                f"run {run.id} has an operator {event.operator.name!r} that this profile "
                "lacks; explain it with the profile that it came from"
            )
        calls[at] += 1
        totals[at] += event.duration_ns
    return np.array(calls, np.float64), np.array(totals, np.float64)


def _fill_missing_events(tree: OperatorTree, totals: _Values, at_least: _Values) -> _Values:
    """Estimate the operators' totals for a run that lacks some events.

    A nested operator gets at least its value in `at_least`, so that a missing event does not look
    like a speed-up. A parent gets at least the sum of its children.
    """
    totals = totals.copy()
    for at in reversed(range(len(totals))):
        if tree.parents[at] != tree.run_position:
            totals[at] = max(totals[at], at_least[at])
        if tree.children[at]:
            totals[at] = max(totals[at], totals[tree.children[at]].sum())
    return totals


def _turns(profile: ProfileData, calls: _Values, loop: int) -> _Values:
    """Infer a loop's number of turns from the calls of its most often called child."""
    extra_tests = _LOOP_TYPES[profile.operators[loop].op_type] * calls[..., loop]
    most_calls = calls[..., profile.tree.children[loop]].max(axis=-1)
    turns: _Values = np.maximum(most_calls - extra_tests, 0)
    return turns
