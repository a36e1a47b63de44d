"""Lays out requests for the page, with the steps and the words of `opscope explain --tag`."""

from collections.abc import Sequence

from opscope._analysis.baseline import identity_at
from opscope._analysis.request import MAX_DIAGNOSED, Request, RequestRun, find_requests, lost_most
from opscope._analysis.request_steps import Step, steps_of
from opscope._report.explanations import Content, Explanations
from opscope._report.page_runs import Limits
from opscope._text.request import caveats, totals_text
from opscope._words import printable

_DIAGNOSED_PER_EXPLAINED = 2


def requests_of(models: Sequence[Explanations], names: Sequence[str], limits: Limits) -> Content:
    """Return the requests that have several runs. A model is given by its position in `models`.

    Finding the run that lost most is slow. It is done for as many requests as the limit allows,
    starting at those whose runs are furthest above the running median.
    """
    profiles = [model.runs.profile for model in models]
    baselines = [model.baselines for model in models]
    found = [request for request in find_requests(profiles) if len(request.runs) > 1]
    chosen = sorted(found, key=_rough_loss_ns, reverse=True)[: limits.requests]
    allowance = _DIAGNOSED_PER_EXPLAINED * limits.explained
    listed = []
    for request in chosen:
        worst, apart = None, []
        if allowance > 0:
            allowance -= min(len(request.runs), MAX_DIAGNOSED)
            worst, diagnosis = lost_most(profiles, [request], baselines)
            model = models[worst.model]
            model.add(model.runs.include(worst.table, worst.row), diagnosis)
            apart = [] if diagnosis.doubt == "not slow" else [worst]
        steps = [_step(step, apart, models[step.model]) for step in steps_of(request, apart)]
        listed.append(
            {
                **_totals(request, names),
                "steps": steps,
                "worst": worst
                and {"model": worst.model, "run": _position(worst, models[worst.model])},
            }
        )
    return {
        "models": list(map(printable, names)),
        "listed": listed,
        "left_out": len(found) - len(chosen),
    }


def _rough_loss_ns(request: Request) -> int:
    return max(run.over_usual_ns for run in request.runs)


def _position(run: RequestRun, model: Explanations) -> int | None:
    """Return None if the page has left the run out."""
    return model.runs.position_of(identity_at(run.table, run.row))


def _totals(request: Request, names: Sequence[str]) -> Content:
    return {
        "tag": printable(request.tag),
        "started_at_ms": request.started_at_ns // 10**6,
        "runs": len(request.runs),
        "duration_ns": request.duration_ns,
        "inside_ns": request.inside_ns,
        "outside_ns": request.outside_ns,
        "text": totals_text(request),
        "caveats": caveats(request, names),
    }


def _step(step: Step, apart: Sequence[RequestRun], model: Explanations) -> Content:
    longest = max(step.runs, key=lambda run: run.duration_ns)
    return {
        "model": step.model,
        "runs": len(step.runs),
        "longest_id": longest.id,
        "longest": _position(longest, model),
        "start_ns": step.start_ns,
        "end_ns": max(run.end_ns for run in step.runs),
        "gaps_ns": step.gaps_ns,
        "runs_ns": step.runs_ns,
        "median_ns": step.median_ns,
        "failures": sum(run.has_failed for run in step.runs),
        "takes_turns": step.takes_turns,
        "is_worst": longest in apart,
    }
