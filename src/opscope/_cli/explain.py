"""`opscope explain PATH`"""

import argparse

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.find_runs import find_runs, worst_first
from opscope._capture.tags import as_recorded
from opscope._cli.reading import add_source, read_source
from opscope._errors import OpscopeError
from opscope._loading import label
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run, is_abandoned
from opscope._profile.tensor_spec import shapes_text
from opscope._text.explanation import explanation_text, slower_parts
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


def run(args: argparse.Namespace) -> int:
    profiles = read_source(args)
    tag = None if args.tag is None else as_recorded(args.tag)
    texts = []
    for profile in profiles:  # One request may have run several models.
        matches = find_runs(profile, tag=tag, run_id=args.run, pid=args.pid)
        if len(matches.id):
            heading = [fields([("Model", label(profile, profiles))])] if len(profiles) > 1 else []
            is_chosen = tag is not None or args.run is not None
            texts.append("\n\n".join(heading + _explain_matches(profile, matches, is_chosen)))
    if not texts:
        raise OpscopeError(_nothing_matches(profiles, args))
    print("\n\n\n".join(texts))
    return 0


def _explain_matches(profile: ProfileData, matches: RunTable, is_chosen: bool) -> list[str]:
    baselines = Baselines(profile)
    worst, *others = worst_first(profile, matches, baselines)
    parts = _report(diagnose(profile, worst, baselines))
    if others and is_chosen:
        headings = ("run", "pid", "host", "when (UTC)", "took")
        rows = [
            (
                str(r.id),
                MISSING if r.pid is None else str(r.pid),
                r.host or MISSING,
                _when(r),
                duration(None if is_abandoned(r) else r.duration_ns, profile.time_unit),
            )
            for r in others[:_OTHER_MATCHES]
        ]
        note = f"This is the worst of {len(matches.id):,} runs that match. Choose another with "
        parts.append(f"{note}--run and --pid:\n{table(headings, rows, names=('host',))}")
    return parts


def _nothing_matches(profiles: list[ProfileData], args: argparse.Namespace) -> str:
    given = {"tag": args.tag, "id": args.run, "pid": args.pid}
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


def _report(diagnosis: Diagnosis) -> list[str]:
    run = diagnosis.run
    facts = [("Started", f"{_when(run)} UTC")] if run.started_at else []
    if run.pid is not None:
        host = "" if run.host is None else f" on {run.host}"
        thread = "" if run.thread is None else f", thread {run.thread}"
        facts.append(("Process", f"{run.pid}{host}{thread}"))
    if not diagnosis.profile.is_imported:
        facts.append(("Inputs", shorten(shapes_text(run.input_shapes.items()), 500) or "none"))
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
