"""`opscope explain PATH`"""

import argparse

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.find_runs import find_runs, is_of_session, worst_first
from opscope._capture.tags import as_recorded
from opscope._cli.reading import add_source, read_source
from opscope._errors import OpscopeError
from opscope._loading import label
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run, RunInFlight, is_abandoned
from opscope._profile.tensor_spec import shapes_text
from opscope._text.explanation import explanation_text, slower_parts
from opscope._text.in_flight import in_flight_text, longest_first
from opscope._text.layout import fields, paragraph, table
from opscope._text.values import MISSING, duration, shorten

HELP = "say why a run was slow: the worst, unless one is chosen"

_OPERATORS = 8
_OTHER_MATCHES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--tag", metavar="TEXT", help="a run with this tag")
    parser.add_argument("--run", metavar="ID", type=int, help="the run with this id")
    parser.add_argument("--pid", metavar="PID", type=int, help="a run of this process")
    parser.add_argument("--session", metavar="ID", help="a run of the session whose id starts so")


def run(args: argparse.Namespace) -> int:
    profiles = read_source(args)
    tag = None if args.tag is None else as_recorded(args.tag)
    texts = []
    for profile in profiles:  # One request may have run several models.
        matches = find_runs(profile, tag=tag, run_id=args.run, pid=args.pid, session=args.session)
        hanging = [each for each in profile.in_flight if _is_wanted(each.run, tag, args)]
        parts = [part for each in longest_first(hanging) for part in _in_flight_report(each)]
        if len(matches.id):
            parts += _explain_matches(profile, matches, tag is not None or args.run is not None)
        if parts:
            heading = [fields([("Model", label(profile, profiles))])] if len(profiles) > 1 else []
            texts.append("\n\n".join(heading + parts))
    if not texts:
        raise OpscopeError(_nothing_matches(profiles, args))
    print("\n\n\n".join(texts))
    return 0


def _is_wanted(run: Run, tag: str | None, args: argparse.Namespace) -> bool:
    filters = ((tag, run.tag), (args.run, run.id), (args.pid, run.pid))
    is_match = all(wanted in (None, value) for wanted, value in filters)
    return is_match and is_of_session(run.session_id, args.session)


def _in_flight_report(flying: RunInFlight) -> list[str]:
    return [paragraph(in_flight_text(flying)), fields(_facts(flying.run, has_inputs=True))]


def _explain_matches(profile: ProfileData, matches: RunTable, is_chosen: bool) -> list[str]:
    baselines = Baselines(profile)
    worst, *others = worst_first(profile, matches, baselines)
    parts = _report(diagnose(profile, worst, baselines))
    if others and is_chosen:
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
    given = {"tag": args.tag, "id": args.run, "pid": args.pid, "session": args.session}
    wanted = " and ".join(f"{name} {value!r}" for name, value in given.items() if value is not None)
    latest = sum(len(profile.runs) for profile in profiles)
    slow = sum(len(profile.slow_runs) for profile in profiles)
    if not latest and all(profile.is_imported for profile in profiles):
        return f"{args.file} has only totals, and no single runs; `opscope summary` shows those"
    if not latest and not slow:
        return f"{args.file} holds no runs; record some first"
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
    if has_inputs:
        facts.append(("Inputs", shorten(shapes_text(run.input_shapes.items()), 500) or "none"))
    return facts


def _report(diagnosis: Diagnosis) -> list[str]:
    facts = _facts(diagnosis.run, has_inputs=not diagnosis.profile.is_imported)
    parts = [paragraph(explanation_text(diagnosis)), *([fields(facts)] if facts else [])]
    unit = diagnosis.profile.time_unit
    rows = [
        (
            part.operator.name if part.operator else "(outside operators)",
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
