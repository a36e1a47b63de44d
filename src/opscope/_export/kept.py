"""The kept runs, which are the ring's runs and the slow runs, and how their events nest."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from opscope._analysis.baseline import identity_at
from opscope._analysis.find_runs import find_runs
from opscope._errors import UsageError
from opscope._export.models import Models
from opscope._profile.columns import ABSENT, present
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run
from opscope._words import counted


@dataclass(slots=True)
class NestedEvent:
    """An event. `parent` is the position in `KeptRun.events` of the event that contains it."""

    operator: Operator
    start_ns: int | None
    duration_ns: int
    parent: int | None


@dataclass(frozen=True, slots=True)
class KeptRun:
    profile: ProfileData
    model: str | None  # The model's name, if the file holds several models.
    run: Run
    # Nanoseconds since the Unix epoch, or since an unknown origin if the run has no date. None if
    # the start is unknown.
    started_ns: int | None
    is_slow: bool
    events: list[NestedEvent]


KeptTables = list[tuple[ProfileData, RunTable]]


def kept_tables(models: Models, notes: list[str], purpose: str) -> KeptTables:
    """Return each model's kept runs. Raise UsageError if no model has any."""

    def table(profile: ProfileData, own_notes: list[str]) -> RunTable:
        _require_runs(profile, purpose)
        return _kept_table(profile, own_notes)

    return models.parts(table, notes, "It has no kept runs.")


def kept_runs(models: Models, tables: KeptTables) -> Iterator[KeptRun]:
    """Yield the runs of all the models, oldest first."""
    return heapq.merge(
        *(_runs_of(profile, models.label(profile), table) for profile, table in tables),
        key=lambda kept: ABSENT if kept.started_ns is None else kept.started_ns,
    )


def _require_runs(profile: ProfileData, purpose: str) -> None:
    if not profile.runs and not profile.slow_runs:
        has_totals = profile.operators or profile.latency.count
        advice = "export its totals as speedscope, pprof or csv" if has_totals else "record some"
        raise UsageError(f"{profile.model.name} holds no runs, which {purpose} needs; {advice}")


def _kept_table(profile: ProfileData, notes: list[str]) -> RunTable:
    """Return the ring's runs and the slow runs, without duplicates, oldest first."""
    table = find_runs(profile)
    table = table.take(table.started_at_ns.argsort(kind="stable"))
    if (lifetime := profile.latency.count) > (ended := int((table.id != 0).sum())):
        notes.append(f"Of {counted(lifetime, 'run')}, these are the {ended:,} that were kept.")
    if truncated := int(table.truncated.sum()):
        notes.append(f"Events are missing from {counted(truncated, 'truncated run')}.")
    return table


def _runs_of(profile: ProfileData, model: str | None, table: RunTable) -> Iterator[KeptRun]:
    runs, operators = table.runs(profile.operators), profile.operators
    slow = {identity_at(profile.slow_table, at) for at in range(len(profile.slow_runs))}
    end = 0
    for at, run in enumerate(runs):
        rows = slice(end, end := end + len(run.events))
        columns = (table.event_operator, table.event_start_ns, table.event_duration_ns)
        events: list[NestedEvent] = []
        latest: dict[str, int] = {}
        for number, start, ns in zip(*(each[rows].tolist() for each in columns), strict=True):
            operator = operators[number]
            event = NestedEvent(operator, present(start), ns, None)
            event.parent = _parent_position(event, events, latest)
            latest[operator.name] = len(events)
            events.append(event)
        started_ns = present(int(table.started_at_ns[at]))
        yield KeptRun(profile, model, run, started_ns, identity_at(table, at) in slow, events)


def _parent_position(
    event: NestedEvent, events: list[NestedEvent], latest: dict[str, int]
) -> int | None:
    """Return the position in `events` of the event that contains `event`, or None.

    `latest` maps each operator's name to the position of its latest event. A failed or truncated
    run may lack the event of the parent operator. The nearest ancestor's event is then used.
    """
    parent = event.operator.parent
    while parent is not None:
        if (at := latest.get(parent.name)) is not None:
            start_ns, duration_ns = events[at].start_ns, events[at].duration_ns
            if (
                event.start_ns is None
                or start_ns is None
                or event.start_ns <= start_ns + duration_ns
            ):
                return at
        parent = parent.parent
    return None
