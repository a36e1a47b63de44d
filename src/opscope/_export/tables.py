"""A profile as rows, for CSV and Parquet. In either table, the own times add up to the whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from opscope._export.details import inputs_text
from opscope._export.kept import KeptRun, kept_runs, require_runs
from opscope._export.repeats import check_events, check_parents
from opscope._export.stacks import REMAINDER, UNTIMED, outside_operators, require_totals
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.runs import is_abandoned
from opscope._profile.tensor_spec import shapes_text

Kind = Literal["text", "integer", "real", "flag", "instant"]  # An instant is ns since the epoch.
Row = tuple[str | int | float | None, ...]

_OF_OPERATOR: dict[str, Kind] = {
    "operator": "text",
    "node": "integer",
    "op_type": "text",
    "placement": "text",
    "timed_on": "text",
    "parent": "text",
}
_OPERATORS: dict[str, Kind] = _OF_OPERATOR | {
    "calls": "integer",
    "self_ns": "integer",
    "self_ns_per_run": "real",
    "share": "real",
    "total_ns": "integer",
    "mean_ns": "real",
    **dict.fromkeys(("min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"), "integer"),
    "timed_runs": "integer",
    "inputs": "text",
    "sources": "text",
}
_EVENTS: dict[str, Kind] = {
    "host": "text",
    **dict.fromkeys(("pid", "thread", "run"), "integer"),
    "tag": "text",
    "started_at": "instant",
    "run_ns": "integer",
    "input_shapes": "text",
    "error": "text",
    **dict.fromkeys(("slow", "sampled", "truncated"), "flag"),
    **_OF_OPERATOR,
    **dict.fromkeys(("start_ns", "duration_ns", "self_ns"), "integer"),
}


@dataclass(frozen=True)
class Table:
    columns: dict[str, Kind]
    rows: Iterable[Row]
    widest_bytes: int  # Of the text that an event's row repeats.


def table_of(
    profile: ProfileData, notes: list[str], name: str, *, is_packed: bool = False
) -> Table:
    if name == "operators":
        require_totals(profile, notes)
        check_parents(profile, "the operators table")
        columns, rows, widest_bytes = _OPERATORS, _operator_rows(profile), 0
    else:
        require_runs(profile, "the events table")
        widest_bytes = check_events(
            profile, "the events table", _identity, each_has_its_run=True, is_packed=is_packed
        )
        columns = _EVENTS
        rows = (row for kept in kept_runs(profile, notes) for row in _event_rows(profile, kept))
    unit = f"_{profile.time_unit}"
    named = {column.replace("_ns", unit): kind for column, kind in columns.items()}
    return Table(named, rows, widest_bytes)


def _operator_rows(profile: ProfileData) -> Iterator[Row]:
    runs, whole_ns = profile.timed_runs, profile.timed_ns
    if not profile.operators:
        runs, whole_ns = profile.latency.count, profile.latency.total_ns

    def own(ns: int) -> Row:
        return ns, ns / runs if runs else None, ns / whole_ns if whole_ns else None

    for each in profile.operators:
        time = each.time
        spread = (time.min_ns, *map(time.percentile, (50, 90, 99)), time.max_ns)
        figures = (time.count, *own(each.self_ns), time.total_ns, time.mean_ns, *spread, runs)
        yield *_identity(each), *figures, inputs_text(each), ", ".join(each.sources) or None
    if outside := outside_operators(profile):
        name, calls, ns = outside
        yield *_no_operator(name), calls, *own(ns), *(None,) * 7, runs, None, None


def _event_rows(profile: ProfileData, kept: KeptRun) -> Iterator[Row]:
    run = kept.run
    # An abandoned run's duration is only how far it got, and some sources do not time runs.
    is_timed = not is_abandoned(run) and profile.remainder_ns is not None
    head = (
        *(run.host, run.pid, run.thread, run.id, run.tag),
        None if run.started_at is None else kept.started_ns,
        run.duration_ns if is_timed else None,
        shapes_text(run.input_shapes.items()) or None,
        *(run.error, kept.is_slow, run.sampled, run.truncated),
    )
    own_ns = [*(call.duration_ns for call in kept.calls), run.duration_ns]
    for call in kept.calls:
        own_ns[-1 if call.inside is None else call.inside] -= call.duration_ns
    for call, ns in zip(kept.calls, own_ns[:-1], strict=True):
        yield *head, *_identity(call.operator), call.start_ns, call.duration_ns, ns
    if is_timed or not kept.calls:
        name = REMAINDER if kept.calls else UNTIMED
        yield *head, *_no_operator(name), None, None, own_ns[-1] if is_timed else None


def _identity(operator: Operator) -> Row:
    parent = operator.parent.name if operator.parent else None
    kind = operator.op_type, operator.placement, operator.timed_on
    return operator.name, operator.index, *kind, parent


def _no_operator(name: str) -> Row:
    return name, *(None,) * (len(_OF_OPERATOR) - 1)
