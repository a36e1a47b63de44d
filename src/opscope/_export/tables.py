"""Profiles as rows, for CSV and Parquet: a table of operators, or a table of events.

In both tables, the own times and the remainder add up to the time of the runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from opscope._analysis.rates import main_rates
from opscope._export.details import inputs_text, tensors_text
from opscope._export.kept import KeptRun, kept_runs, kept_tables
from opscope._export.models import Models
from opscope._export.size_limit import check_events, check_size, text_size
from opscope._export.stacks import NO_TOTALS, REMAINDER, UNTIMED, outside_operators, require_totals
from opscope._profile.columns import ABSENT, frozen
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, host_ns_of, moved_bytes_of
from opscope._profile.operator_names import known_name
from opscope._profile.runs import is_abandoned, is_launch_only
from opscope._profile.tensor_spec import shapes_text
from opscope._profile.tree import OperatorTree

# An "instant" is a time in nanoseconds since the Unix epoch.
Kind = Literal["text", "integer", "real", "flag", "instant"]
Row = tuple[str | int | float | None, ...]
# One row's values by column name. A column that is left out is empty.
_Cells = dict[str, str | int | float | None]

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
    "output_bytes": "integer",
    "host_ns": "integer",
    "known_name": "text",
    "outputs": "text",
    "flops": "integer",
    "moved_bytes": "integer",
    # These are of one shape class, which need not be that of the first call.
    "shape_class": "text",
    **dict.fromkeys(("flops_per_s", "bytes_per_s", "share_of_peak"), "real"),
    "live_bytes": "integer",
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
    "session_id": "text",
    "launch_only": "flag",
    "trace_id": "text",
}
_WINDOW: dict[str, Kind] = {"window_since": "instant", "window_until": "instant"}


@dataclass(frozen=True)
class Table:
    columns: dict[str, Kind]
    rows: Iterable[Row]


def table_of(models: Models, notes: list[str], name: str) -> Table:
    cells: Iterable[_Cells]
    if name == "operators":
        profiles = [profile for profile, _ in models.parts(require_totals, notes, NO_TOTALS)]
        check_size(
            sum(
                text_size([each.parent and each.parent.name, models.label(profile)])
                for profile in profiles
                for each in profile.operators
            )
            + sum(
                len(profile.operators) * max(text_size([row.label]) for row in profile.classes)
                for profile in profiles
                if profile.classes
            )
        )
        columns = _OPERATORS
        cells = (
            each | {"model": models.label(profile)} | _window_cells(profile)
            for profile in profiles
            for each in _operator_cells(profile)
        )
    else:
        tables = kept_tables(models, notes, "the events table")
        check_events(models, tables, lambda op: _identity(op).values(), each_has_its_run=True)
        columns = _EVENTS
        cells = (each for kept in kept_runs(models, tables) for each in _event_cells(kept))
    if any(profile.window for profile in models.profiles):
        columns = columns | _WINDOW
    if models.are_several:
        columns = columns | {"model": "text"}
    unit = f"_{models.time_unit}"
    named = {column.replace("_ns", unit): kind for column, kind in columns.items()}
    return Table(named, (tuple(map(each.get, columns)) for each in cells))


def _window_cells(profile: ProfileData) -> _Cells:
    return dict(zip(_WINDOW, profile.window.ends_ns, strict=True)) if profile.window else {}


def _operator_cells(profile: ProfileData) -> Iterator[_Cells]:
    runs, whole_ns = profile.timed_runs, profile.timed_ns
    if not profile.operators:
        runs, whole_ns = profile.latency.count, profile.latency.total_ns

    def own(calls: int, ns: int) -> _Cells:
        return {
            "calls": calls,
            "self_ns": ns,
            "self_ns_per_run": ns / runs if runs else None,
            "share": ns / whole_ns if whole_ns else None,
            "timed_runs": runs,
        }

    of_class = _class_cells(profile)
    for each in profile.operators:
        time = each.time
        yield {
            **_identity(each),
            **own(time.count, each.self_ns),
            "total_ns": time.total_ns,
            "mean_ns": time.mean_ns,
            "min_ns": time.min_ns,
            **{f"p{q}_ns": time.percentile(q) for q in (50, 90, 99)},
            "max_ns": time.max_ns,
            "inputs": inputs_text(each),
            "sources": ", ".join(each.sources) or None,
            "output_bytes": each.output_bytes,
            "host_ns": host_ns_of(each),
            "known_name": known_name(each),
            "outputs": tensors_text(each.outputs),
            "flops": each.flops,
            "moved_bytes": moved_bytes_of(each),
            **of_class.get(each.name, {}),
        }
    if outside := outside_operators(profile):
        name, calls, ns = outside
        yield {"operator": name, **own(calls, ns)}


def _class_cells(profile: ProfileData) -> dict[str, _Cells]:
    """By operator: the figures of the costliest class that has rates, or else a described run."""
    rates = main_rates(profile)
    cells: dict[str, _Cells] = defaultdict(dict)
    for row in profile.classes:
        if (rates is None or row.label == rates.label) and (run := row.described) and run.calls:
            for name, call in run.calls.items():
                cells[name] |= {"shape_class": row.label, "live_bytes": call.live_bytes}
            break
    for name, rate in rates.by_name.items() if rates else ():
        cells[name] |= {
            "flops_per_s": rate.flops_per_s,
            "bytes_per_s": rate.bytes_per_s,
            "share_of_peak": rate.share_of_peak,
        }
    return cells


def _event_cells(kept: KeptRun) -> Iterator[_Cells]:
    run = kept.run
    # The duration of an abandoned run is not its real one, and some sources do not time runs.
    is_timed = not is_abandoned(run) and not kept.profile.has_only_operators
    of_run: _Cells = {
        "host": run.host,
        "pid": run.pid,
        "thread": run.thread,
        "run": run.id,
        "tag": run.tag,
        "started_at": None if run.started_at is None else kept.started_ns,
        "run_ns": run.duration_ns if is_timed else None,
        "input_shapes": shapes_text(run.input_shapes.items()) or None,
        "error": run.error,
        "slow": kept.is_slow,
        "sampled": run.sampled,
        "truncated": run.truncated,
        "session_id": run.session_id,
        "launch_only": is_launch_only(run),
        "trace_id": run.trace_id,
        "model": kept.model,
        **_window_cells(kept.profile),
    }
    # The events of one run form a tree as operators do, so OperatorTree can give their own times.
    tree = OperatorTree([ABSENT if event.parent is None else event.parent for event in kept.events])
    durations_ns = frozen([event.duration_ns for event in kept.events])
    *own_ns, remainder_ns = tree.own_times(durations_ns, run.duration_ns).tolist()
    for event, self_ns in zip(kept.events, own_ns, strict=True):
        times = {"start_ns": event.start_ns, "duration_ns": event.duration_ns, "self_ns": self_ns}
        yield {**of_run, **_identity(event.operator), **times}
    if is_timed or not kept.events:
        name = REMAINDER if kept.events else UNTIMED
        yield {**of_run, "operator": name, "self_ns": remainder_ns if is_timed else None}


def _identity(operator: Operator) -> _Cells:
    return {
        "operator": operator.name,
        "node": operator.index,
        "op_type": operator.op_type,
        "placement": operator.placement,
        "timed_on": operator.timed_on,
        "parent": operator.parent.name if operator.parent else None,
    }
