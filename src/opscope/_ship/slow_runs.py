"""Makes the rows of `slow_runs`: the runs that a slot keeps, each with its cause and its events."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import diagnose
from opscope._folder.recordings import RecordingContent
from opscope._profile.columns import ABSENT, frozen, present
from opscope._profile.operator import Operator
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Event, Run
from opscope._ship.runs import numbers, run_columns
from opscope._ship.tables import EVENT, TEXT, Rows, rows_of
from opscope._text.explanation import explanation_text, slower_parts
from opscope._words import well_formed

_ABANDONED = "abandoned"
_MAX_ABANDONED = 64  # Twice as many as a slot has.


def keys_of(table: RunTable) -> list[str]:
    """Return a text for each run that tells it from all other runs of its slot."""
    columns = (table.session_id, table.id.tolist(), table.thread, table.started_at_ns)
    return [
        f"{session} {run}" if run else f"{_ABANDONED} {session} {thread} {started_at_ns}"
        for session, run, thread, started_at_ns in zip(*columns, strict=True)
    ]


def _with_events(table: RunTable, operators: Sequence[Operator]) -> Iterator[Run]:
    """The table's runs, each with its events built in one go."""
    events = map(
        Event,
        map(operators.__getitem__, table.event_operator),
        map(present, map(int, table.event_start_ns)),
        map(int, table.event_duration_ns),
    )
    for run in table.runs(operators):
        yield replace(run, events=tuple(islice(events, len(run.events))))


def slow_rows(
    content: RecordingContent, spooled: Sequence[str]
) -> tuple[tuple[str, ...], Iterator[Rows]]:
    """Return the keys to remember as spooled, and the rows of the runs that are new."""
    profile = content.profile()
    keys = keys_of(profile.slow_table)
    # A run that has left the slot never comes back. But an abandoned run looks like one in flight
    # for a moment, while a new session takes the slot over.
    abandoned = [key for key in spooled if key.startswith(_ABANDONED) and key not in keys]
    remembered = (*abandoned[-_MAX_ABANDONED:], *keys)
    known = set(spooled)
    table = profile.slow_table.take(frozen([at for at, key in enumerate(keys) if key not in known]))
    if not len(table.id):
        return remembered, iter(())

    # A diagnosis reads the same values many times, so they are decoded first.
    profile = replace(
        profile, run_table=profile.run_table.decoded(), usual_table=profile.usual_table.decoded()
    )
    baselines = Baselines(profile)
    causes, explanations, operators = [], [], []
    for run in _with_events(table, profile.operators):
        diagnosis = diagnose(profile, run, baselines)
        slower = [] if diagnosis.doubt == "not slow" else slower_parts(diagnosis)
        causes.append(diagnosis.cause)
        explanations.append(well_formed(explanation_text(diagnosis)))
        operators.append(slower[0].operator.name if slower and slower[0].operator else None)
    names = pa.array([operator.name for operator in profile.operators], TEXT)
    times = numbers(table.event_start_ns), pa.array(table.event_duration_ns)
    events = pa.StructArray.from_arrays([names.take(table.event_operator), *times], fields=EVENT)
    offsets = pa.array(np.cumsum([0, *table.event_count]), pa.int32())
    columns = run_columns(table, profile.dimensions or {}, {}, {}) | {
        # How long an abandoned run took is not known.
        "duration_ns": numbers(np.where(table.id, table.duration_ns, ABSENT)),
        "cause": causes,
        "explanation": explanations,
        "slowest_operator": operators,
        "truncated": pa.array(table.truncated != 0),
        "events": pa.ListArray.from_arrays(offsets, events),
    }
    times_ns = table.started_at_ns
    return remembered, rows_of("slow_runs", content.metadata, content.slot_id, times_ns, columns)
