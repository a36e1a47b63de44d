"""`opscope explain PATH`"""

import argparse
from functools import partial

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.coverage import window_text
from opscope._analysis.find_runs import (
    find_runs,
    is_of_session,
    matching_rows,
    trace_id_in,
    worst_first,
)
from opscope._analysis.request import Request, find_requests, lost_most
from opscope._analysis.request_steps import steps_of
from opscope._capture.tags import as_recorded
from opscope._cli.reading import add_source, read_source
from opscope._errors import OpscopeError
from opscope._gathering.selection import Selection
from opscope._loading import label
from opscope._profile.data import ProfileData
from opscope._profile.operator_names import known_name
from opscope._profile.runs import Run, RunInFlight, is_abandoned
from opscope._profile.tensor_spec import shapes_text
from opscope._text.explanation import explanation_text, slower_parts
from opscope._text.in_flight import in_flight_text, longest_first
from opscope._text.layout import fields, paragraph, table
from opscope._text.request import other_requests_text, request_text
from opscope._text.values import MISSING, duration, shorten

HELP = "say why a run was slow: the worst, unless one is chosen"

_OPERATORS = 8
_OTHER_MATCHES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "--tag", metavar="TEXT", help="the request whose runs have this tag or trace id"
    )
    parser.add_argument("--run", metavar="ID", type=int, help="the run with this id")
    parser.add_argument("--pid", metavar="PID", type=int, help="a run of this process")
    parser.add_argument("--session", metavar="ID", help="a run of the session whose id starts so")


def run(args: argparse.Namespace) -> int:
    tag = None if args.tag is None else as_recorded(args.tag)
    profiles = read_source(args, _selection(tag, args))
    requests = []
    if tag is not None:
        requests = find_requests(profiles, tag, pid=args.pid, session=args.session)
    is_request = sum(len(request.runs) for request in requests) > 1
    texts = []
    for profile in profiles:
        hanging = [each for each in profile.in_flight if _is_wanted(each.run, tag, args)]
        parts = [part for each in longest_first(hanging) for part in _in_flight_report(each)]
        if not is_request:
            parts += _explain_matches(profile, tag, args)
        if parts:
            texts.append("\n\n".join(_heading(profile, profiles) + parts))
    if is_request and (parts := _explain_request(profiles, requests, args.run)):
        texts.append("\n\n".join(parts))
    if not texts:
        raise OpscopeError(_nothing_matches(profiles, args))
    if window := next(filter(None, map(window_text, profiles)), None):
        texts[0] = f"{fields([('Window', window)])}\n\n{texts[0]}"
    print("\n\n\n".join(texts))
    return 0


def _selection(tag: str | None, args: argparse.Namespace) -> Selection:
    """Have the reader keep the runs that are asked for, whichever file holds them."""
    if {tag, args.run, args.pid, args.session} == {None}:
        return Selection(lists_runs=False)
    run_id = args.run if tag is None else None  # A request is shown with all of its runs.
    wanted = partial(matching_rows, tag=tag, run_id=run_id, pid=args.pid, session=args.session)
    return Selection(lists_runs=False, wanted=wanted)


def _heading(profile: ProfileData, profiles: list[ProfileData]) -> list[str]:
    return [fields([("Model", label(profile, profiles))])] if len(profiles) > 1 else []


def _explain_request(
    profiles: list[ProfileData], requests: list[Request], run_id: int | None
) -> list[str]:
    """Show the request of the run that lost most, or of the run with this id. Explain that run."""
    if not any(run_id in (None, run.id) for each in requests for run in each.runs):
        return []
    baselines = [Baselines(profile) for profile in profiles]
    worst, diagnosis = lost_most(profiles, requests, baselines, run_id)
    request = next(each for each in requests if worst in each.runs)
    parts = []
    if len(request.runs) > 1:
        is_ordinary = run_id is None and diagnosis.doubt == "not slow"
        steps = steps_of(request, apart=[] if is_ordinary else [worst])
        names = [label(profile, profiles) for profile in profiles]
        parts.append(request_text(request, steps, names, worst))
        if is_ordinary:
            parts.append("No run is known to have lost much time. This is the longest run.")
    parts += _heading(profiles[worst.model], profiles) + _report(diagnosis)
    if len(requests) > 1:
        parts.append(other_requests_text(request, requests))
    return parts


def _is_wanted(run: Run, tag: str | None, args: argparse.Namespace) -> bool:
    is_in_trace = run.trace_id is not None and run.trace_id == trace_id_in(tag)
    filters = ((None if is_in_trace else tag, run.tag), (args.run, run.id), (args.pid, run.pid))
    is_match = all(wanted in (None, value) for wanted, value in filters)
    return is_match and is_of_session(run.session_id, args.session)


def _in_flight_report(flying: RunInFlight) -> list[str]:
    return [paragraph(in_flight_text(flying)), fields(_facts(flying.run, has_inputs=True))]


def _explain_matches(profile: ProfileData, tag: str | None, args: argparse.Namespace) -> list[str]:
    matches = find_runs(profile, tag=tag, run_id=args.run, pid=args.pid, session=args.session)
    if not len(matches.id):
        return []
    baselines = Baselines(profile)
    worst, *others = worst_first(profile, matches, baselines)
    parts = _report(diagnose(profile, worst, baselines))
    if others and args.run is not None:
        headings = ("run", "pid", "host", "when (UTC)", "took", "session")
        rows = [
            (
                str(r.id),
                MISSING if r.pid is None else str(r.pid),
                r.host or MISSING,
                _when(r),
                duration(None if is_abandoned(r) else r.duration_ns, profile.time_unit),
                r.session_id or MISSING,
            )
            for r in others[:_OTHER_MATCHES]
        ]
        note = f"This is the worst of {len(matches.id):,} runs that match. Choose another with "
        which = "--session" if worst.session_id else "--pid"
        parts.append(
            f"{note}--run and {which}:\n{table(headings, rows, names=('session', 'host'))}"
        )
    return parts


def _nothing_matches(profiles: list[ProfileData], args: argparse.Namespace) -> str:
    kind = "tag or trace id" if trace_id_in(args.tag) else "tag"
    given = {kind: args.tag, "id": args.run, "pid": args.pid, "session": args.session}
    wanted = " and ".join(f"{name} {value!r}" for name, value in given.items() if value is not None)
    latest = sum(len(profile.runs) for profile in profiles)
    slow = sum(len(profile.slow_runs) for profile in profiles)
    if not latest and all(profile.is_imported for profile in profiles):
        return f"{args.file} has only totals, and no single runs; `opscope summary` shows those"
    when = f" that ended {profiles[0].window}" if all(each.window for each in profiles) else ""
    if not latest and not slow and when:
        return f"{args.file} has only totals of the runs{when}; `opscope summary` shows those"
    if not latest and not slow:
        return f"{args.file} holds no runs; record some first"
    if when or any(profile.left_out for profile in profiles):
        return f"{args.file} holds no run with {wanted}{when}; `opscope summary` lists slow runs"
    return (
        f"{args.file} has no run with {wanted} among the latest {latest:,} and the "
        f"{slow:,} kept as slow; `opscope summary` lists slow runs"
    )


def _facts(run: Run, *, has_inputs: bool) -> list[tuple[str, str]]:
    facts = [("Started", f"{_when(run)} UTC")] if run.started_at else []
    if run.pid is not None:
        host = "" if run.host is None else f" on {run.host}"
        thread = "" if run.thread is None else f", thread {run.thread}"
        facts.append(("Process", f"{run.pid}{host}{thread}"))
    if run.session_id is not None:
        facts.append(("Session", run.session_id))
    if run.trace_id is not None:
        facts.append(("Trace", run.trace_id))
    if has_inputs:
        facts.append(("Inputs", shorten(shapes_text(run.input_shapes.items()), 500) or "none"))
    return facts


def _report(diagnosis: Diagnosis) -> list[str]:
    facts = _facts(diagnosis.run, has_inputs=not diagnosis.profile.is_imported)
    parts = [paragraph(explanation_text(diagnosis)), *([fields(facts)] if facts else [])]
    unit = diagnosis.profile.time_unit
    rows = [
        (
            known_name(part.operator) if part.operator else "(outside operators)",
            (part.operator.op_type or MISSING) if part.operator else "",
            *(duration(ns, unit) for ns in (part.baseline_ns, part.actual_ns, part.excess_ns)),
        )
        for part in slower_parts(diagnosis)[:_OPERATORS]
    ]
    if rows:
        headings = ("operator", "type", "usual", "this run", "excess")
        parts.append(table(headings, rows, names=("operator", "type")))
    return parts


def _when(run: Run) -> str:
    return f"{run.started_at:%Y-%m-%d %H:%M:%S.%f}"[:-3] if run.started_at else MISSING
