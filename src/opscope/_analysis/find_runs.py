"""Finds runs among a profile's slow runs and the runs in its ring."""

import itertools
import re
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from opscope._analysis.baseline import Baselines, Identity, identity_at
from opscope._errors import UsageError
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Novelty, Run, is_abandoned, novelty_of

_MAX_CANDIDATES = 32
# A trace id, alone or in the value of a `traceparent` header.
_TRACE_ID = re.compile(r"(?:[\da-f]{2}-)?([\da-f]{32})(?:-[\da-f]{16}-[\da-f]{2})?", re.ASCII)


def find_runs(
    profile: ProfileData,
    *,
    tag: str | None = None,
    run_id: int | None = None,
    pid: int | None = None,
    session: str | None = None,
) -> RunTable:
    """Return the runs that match all the given filters: first the slow runs, then the ring's.

    `tag` may also be a trace id.
    """
    tables = profile.slow_table, profile.run_table
    rows = (matching_rows(table, tag, run_id, pid, session) for table in tables)
    # Each table is cut down first, because joining a whole ring would copy all of its events.
    parts = [
        table.take(frozen([row for _, row in places]))
        for table, places in itertools.groupby(each_run_once(profile, *rows), itemgetter(0))
    ]
    return RunTable.joined(parts or [profile.run_table.take(frozen([]))])


def each_run_once(
    profile: ProfileData, slow_rows: Sequence[int], ring_rows: Sequence[int]
) -> list[tuple[RunTable, int]]:
    """Return the table and the row of these runs: first the slow runs, then the ring's.

    A run that is in both tables is returned once, among the slow runs. If only the slow copy is
    truncated, the ring's copy takes its place.
    """
    slow, ring = profile.slow_table, profile.run_table
    places = [(slow, row) for row in slow_rows]
    kept: dict[Identity, int] = {identity_at(slow, row): at for at, row in enumerate(slow_rows)}
    may_be_kept = np.isin(ring.id, slow.id)
    for row in ring_rows:
        at = kept.get(identity_at(ring, row)) if may_be_kept[row] else None
        if at is None:
            places.append((ring, row))
        elif slow.truncated[slow_rows[at]] and not ring.truncated[row]:
            places[at] = ring, row
    return places


def run_with_id(profile: ProfileData, run_id: int) -> Run:
    runs = find_runs(profile, run_id=run_id).runs(profile.operators)
    if not runs:
        raise UsageError(
            f"this profile holds no run {run_id}; give one of its `runs` or `slow_runs`"
        )
    if len(runs) > 1:
        raise UsageError(
            f"{len(runs)} runs have the id {run_id}, as each session counts its own; "
            "give the Run itself"
        )
    return runs[0]


def worst_first(profile: ProfileData, table: RunTable, baselines: Baselines) -> Sequence[Run]:
    """Return the worst runs of `table`, sorted by how much each exceeds its baseline.

    Slow runs come first. Abandoned runs follow, latest first, because their duration is unknown.
    Last come the runs that were not slow, and a session's first run, which is only warm-up.
    """

    def severity(run: Run) -> tuple[int, float]:
        if is_abandoned(run):
            return 1, run.started_at.timestamp() if run.started_at else 0
        baseline = baselines.similar(run) or baselines.any_size(run)
        if baseline is None:
            return 0, run.duration_ns
        notable = baseline.is_exceeded_by(run) and novelty_of(run) != Novelty.FIRST_RUN
        return 2 if notable else 0, run.duration_ns - baseline.duration_ns

    # Finding a baseline takes milliseconds. So first make a shortlist, by the excess over the
    # recorder's running median.
    rows = np.argsort(-table.over_usual_ns(), kind="stable")
    rows = rows[table.id[rows] != 0]
    abandoned = np.flatnonzero(table.id == 0)
    known = table.usual_ns[rows] >= 0
    shortlist = np.concatenate(
        [rows[known][:_MAX_CANDIDATES], rows[~known][:_MAX_CANDIDATES], abandoned]
    )
    return sorted(table.take(shortlist).runs(profile.operators), key=severity, reverse=True)


def matching_rows(
    table: RunTable, tag: str | None, run_id: int | None, pid: int | None, session: str | None
) -> list[int]:
    wanted = np.ones(len(table.id), np.bool_)
    for column, value in ((table.id, run_id), (table.pid, pid)):
        if value is not None:
            wanted &= column == value
    trace_id = trace_id_in(tag)
    return [
        at
        for at in np.flatnonzero(wanted).tolist()
        if (tag is None or table.tag[at] == tag or (trace_id and table.trace_id[at] == trace_id))
        and (session is None or is_of_session(table.session_id[at], session))
    ]


def trace_id_in(text: str | None) -> str | None:
    """Return the trace id that a user gave in place of a tag, as `Run.trace_id` has it."""
    found = _TRACE_ID.fullmatch((text or "").strip().lower())
    return found[1] if found else None


def is_of_session(session_id: str | None, wanted: str | None) -> bool:
    """`wanted` is None for any session. The start of an id is enough."""
    return wanted is None or (session_id is not None and session_id.startswith(wanted))
