"""Helpers that build an importer's ProfileData and RunTable. Values not given are unknown."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from opscope._importers.source import Source
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData, TimeUnit
from opscope._profile.limits import past_limit
from opscope._profile.model_info import Environment, ModelInfo
from opscope._profile.operator import Operator, OperatorRow, link_operators
from opscope._profile.run_table import RunTable
from opscope._profile.stats import Stats, stated_median_of, stats_of_durations
from opscope._storage.json_values import MAX_INTEGER

_SLOW_RUNS = 16


def imported_profile(
    source: Source,
    backend: str,
    origin: str,
    operators: Sequence[OperatorRow] = (),
    *,
    timed_runs: int,
    latency: Stats | None = None,
    runs: RunTable | None = None,
    model_name: str | None = None,
    environment: Environment | None = None,
    load_ns: int | None = None,
    first_run_ns: int | None = None,
    time_unit: TimeUnit = "ns",
) -> ProfileData:
    """Build and check the ProfileData of an imported file. `origin` says what wrote the file."""
    latency = latency or Stats()
    if latency.count:
        timed_ns = latency.total_ns * timed_runs // latency.count
    else:
        timed_ns = sum(row.time.total_ns for row in operators if row.parent is None)
    times = [latency, *(row.time for row in operators)]
    figures = [
        timed_ns,
        timed_runs,
        load_ns,
        first_run_ns,
        sum(row.time.total_ns for row in operators),
        *(n for t in times for n in (t.count, t.total_ns, t.min_ns, t.max_ns)),
        *map(stated_median_of, times),
    ]
    check_fits(source, max(figure or 0 for figure in figures))
    check_limits(source, operators)
    runs = RunTable.empty() if runs is None else runs
    return ProfileData(
        model=ModelInfo(model_name or source.file_name, None),
        backend=backend,
        environment=dict(environment or {}),
        capture="builtin" if operators else "runs",
        capture_reason=f"imported from {origin}",
        latency=latency,
        operators=link_operators(operators),
        overwritten_runs=0,
        sample_every=1,
        failed_runs=0,
        timed_runs=timed_runs,
        timed_ns=timed_ns,
        run_table=runs,
        slow_table=slowest(runs),
        load_ns=load_ns,
        first_run_ns=first_run_ns,
        time_unit=time_unit,
    )


def check_fits(source: Source, figure: float) -> None:
    if figure > MAX_INTEGER:
        raise source.damaged("its figures add up past 64 bits")


def check_limits(source: Source, operators: Iterable[Operator | OperatorRow]) -> None:
    for operator in operators:
        if excess := past_limit(operator):
            raise source.damaged(excess)


def run_table(duration_ns: Sequence[int] | Column, **columns: ArrayLike) -> RunTable:
    """Return a table of runs with ids from 1 and no wall-clock time. `columns` adds columns."""
    ids = np.arange(1, len(duration_ns) + 1)
    return RunTable.of(id=ids, duration_ns=duration_ns, is_dated=False, **columns)


def slowest(runs: RunTable) -> RunTable:
    """Return the slowest runs. They serve as the slow runs, which summaries and reports explain."""
    return runs.take(np.sort(np.argsort(-runs.duration_ns, kind="stable")[:_SLOW_RUNS]))


def stats_of_each(operator: Column, duration_ns: Column, count: int) -> list[Stats]:
    """Return a Stats for each of `count` operators.

    `operator` and `duration_ns` give each event's operator position and duration.
    """
    ends = np.cumsum(np.bincount(operator, minlength=count))
    groups = np.split(duration_ns[np.argsort(operator, kind="stable")], ends)
    return [stats_of_durations(group) for group in groups[:count]]
