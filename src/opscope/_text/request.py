"""Puts a `Request` from _analysis/request.py in words. `names` has a label for each model."""

from collections.abc import Iterator, Sequence

from opscope._analysis.devices import launch_only_text
from opscope._analysis.request import NEW_REQUEST_PAUSE_NS, Request, RequestRun
from opscope._analysis.request_steps import Step
from opscope._profile.runs import utc_time
from opscope._text.layout import paragraph, table
from opscope._text.values import MISSING, duration, share
from opscope._words import counted, printable

_MAX_STEPS = 20
_MAX_OTHER_REQUESTS = 5
_MAX_NAMED = 4
_NOTABLE_OVERLAP = 1.005


def request_text(
    request: Request, steps: Sequence[Step], names: Sequence[str], explained: RequestRun
) -> str:
    head = paragraph(" ".join([totals_text(request), *caveats(request, names)]))
    return f"{head}\n\n{_steps_table(request, steps, names, explained)}"


def totals_text(request: Request) -> str:
    models = len({run.model for run in request.runs})
    runs = counted(len(request.runs), "run") + (f" of {models} models" if models > 1 else "")
    is_cut_short = request.incomplete_models or any(not run.id for run in request.runs)
    least = "at least " if is_cut_short else ""
    return printable(
        f'Request "{request.tag}" took {least}{duration(request.duration_ns)}, with {runs}: '
        f"{duration(request.inside_ns)} inside models, and {duration(request.outside_ns)} outside "
        "them, in the gaps between these runs."
    )


def caveats(request: Request, names: Sequence[str]) -> list[str]:
    """Return sentences on what a reader must know to trust the totals."""
    return [printable(sentence) for sentence in _caveats(request, names)]


def _caveats(request: Request, names: Sequence[str]) -> Iterator[str]:
    if request.runs_ns > _NOTABLE_OVERLAP * request.inside_ns:
        yield f"Runs overlapped, so their own times add up to {duration(request.runs_ns)}."
    if len(request.hosts) > 1:
        hosts = _listed([host or "an unknown host" for host in request.hosts])
        yield f"It ran on {hosts}, so the order and the gaps are only as exact as their clocks."
    if request.incomplete_models:
        models = _listed([names[model] for model in request.incomplete_models])
        yield (
            f"Runs of {models} from that time were overwritten in the ring, so some of the "
            "request's runs may be missing, and a gap may hide them."
        )
    if launched := sum(int(run.table.launch_only[run.row]) for run in request.runs):
        yield f"{launch_only_text(launched, len(request.runs))}."
    if request.may_be_several:
        yield "If several requests had this tag, these are all of their runs together."


def _steps_table(
    request: Request, steps: Sequence[Step], names: Sequence[str], explained: RequestRun
) -> str:
    def weight(step: Step) -> tuple[bool, int]:
        return explained in step.runs, step.runs_ns + step.gaps_ns

    shown = set(sorted(steps, key=weight, reverse=True)[:_MAX_STEPS])
    has_processes = len({run.process for run in request.runs}) > 1
    rows = [
        {
            "start": duration(step.start_ns) if step.start_ns else "0",
            "gap": duration(step.gaps_ns) if step.gaps_ns else MISSING,
            "model": names[step.model],
            **({"process": _processes(step, len(request.hosts) > 1)} if has_processes else {}),
            "run": _ids(step),
            "took": duration(step.runs_ns),
            "share": share(step.runs_ns, request.duration_ns),
            "note": _note(step, explained),
        }
        for step in steps
        if step in shown
    ]
    columns = [heading for heading in ("model", "process", "note") if heading in rows[0]]
    text = table(list(rows[0]), [list(row.values()) for row in rows], names=columns)
    if hidden := [step for step in steps if step not in shown]:
        runs = counted(sum(len(step.runs) for step in hidden), "run")
        took = duration(sum(step.runs_ns for step in hidden))
        gaps = duration(sum(step.gaps_ns for step in hidden))
        text += f"\nThe shortest steps are not listed: {runs} of {took} in all, and gaps of {gaps}."
    return text


def _ids(step: Step) -> str:
    first, last = step.runs[0], step.runs[-1]
    if len(step.runs) == 1:
        return str(first.id or MISSING)
    # Each session counts its own runs, so ids from several processes make no range.
    is_one_process = len({run.process for run in step.runs}) == 1
    return f"{first.id}..{last.id}" if is_one_process and first.id < last.id else MISSING


def _processes(step: Step, with_host: bool) -> str:
    (host, pid), *others = dict.fromkeys(run.process for run in step.runs)
    if others:
        return f"{1 + len(others):,} processes"
    return f"{pid} on {host}" if with_host and host else str(pid)


def _note(step: Step, explained: RequestRun) -> str:
    notes = []
    if len(step.runs) > 1:
        notes.append(f"{len(step.runs):,} x {duration(step.mean_ns)}")
    if step.takes_turns:
        notes.append("in turns")
    if failed := sum(run.has_failed for run in step.runs):
        one = "failed" if step.runs[0].id else "never ended"
        notes.append(f"{failed:,} failed" if len(step.runs) > 1 else one)
    if step.runs == (explained,):
        notes.append("see below")
    return ", ".join(notes)


def other_requests_text(shown: Request, requests: Sequence[Request]) -> str:
    """List the longest of the other requests that had the tag of `shown`."""
    others = sorted((r for r in requests if r is not shown), key=lambda r: -r.duration_ns)
    rows = [
        (
            f"{utc_time(each.started_at_ns):%Y-%m-%d %H:%M:%S}",
            f"{len(each.runs):,}",
            duration(each.duration_ns),
            str(each.runs[0].id or MISSING),
            str(each.runs[0].process[1]),
        )
        for each in others[:_MAX_OTHER_REQUESTS]
    ]
    note = paragraph(
        f"{len(requests):,} requests had this tag, with pauses of "
        f"{NEW_REQUEST_PAUSE_NS // 10**9} s or more between them. Choose with --run and --pid:"
    )
    headings = ("started (UTC)", "runs", "took", "first run", "pid")
    return f"{note}\n{table(headings, rows, names=headings[:1])}"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MAX_NAMED:
        names = [*names[: _MAX_NAMED - 1], f"{len(names) - _MAX_NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
