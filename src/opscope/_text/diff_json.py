"""A diff as JSON, for a program. docs/diff.md describes it."""

import json
from typing import Any

from opscope._analysis.changes import Changes, ClassChange, Row
from opscope._analysis.work_changes import WorkChange, peak_change
from opscope._profile.data import ProfileData
from opscope._profile.runs import utc_time
from opscope._profile.window import Window
from opscope._text.diff_work import shown_name

_VERSION = 1


def as_json(changes: Changes, limit: float | None = None) -> str:
    verdict = None if limit is None else changes.verdict(limit)
    slowdown = changes.slowdown
    peak = peak_change(changes.before, changes.after)
    document = {
        "opscope_diff": _VERSION,
        "before": _side(changes.before, changes.run_counts[0]),
        "after": _side(changes.after, changes.run_counts[1]),
        "time_unit": changes.before.time_unit,
        "limit": limit,
        "regressed": None if limit is None else verdict == "failed",
        "verdict": verdict,
        "warnings": changes.warnings,
        "run": _figures(changes.run),
        "cpu": {
            "before_ns": round(slowdown.before_ns, 3),
            "after_ns": round(slowdown.after_ns, 3),
            "noise_ns": round(slowdown.noise * slowdown.before_ns, 3),
        }
        if changes.is_by_cpu_time
        else None,
        "classes": [_class(each) for each in changes.classes],
        "families": [
            {"name": row.name, "before": len(row.before), "after": len(row.after), **_figures(row)}
            for row in changes.families
        ],
        "rows": [_row(row, changes.work.of(row)) for row in changes.rows],
        "memory": peak and peak._asdict(),
    }
    # The json module escapes every non-ASCII character. msgspec would write bidi and C1 control
    # characters unescaped, and a terminal would act on them.
    return json.dumps(document)


def _side(profile: ProfileData, runs: int) -> dict[str, Any]:
    return {
        "model": profile.model.name,
        "fingerprint": profile.model.fingerprint,
        "backend": profile.backend,
        "environment": dict(profile.environment),
        "runs": runs,
        **{f"p{q}_ns": profile.latency.percentile(q) for q in (50, 90, 99)},
        **({"window": _window(profile.window)} if profile.window else {}),
    }


def _window(window: Window) -> dict[str, Any]:
    since, until = (
        None if ns is None else f"{utc_time(ns):%Y-%m-%dT%H:%M:%SZ}" for ns in window.ends_ns
    )
    return {"since": since, "until": until, "unplaced_runs": window.unplaced_runs}


def _class(change: ClassChange) -> dict[str, Any]:
    return {
        "label": change.label,
        "before": change.runs[0],
        "after": change.runs[1],
        "weight": change.weight,
        "run": change.row and _figures(change.row),
    }


def _row(row: Row, work: WorkChange | None) -> dict[str, Any]:
    return {
        "name": row.name,
        "family": row.family,
        "match": row.match,
        "before": [operator.name for operator in row.before],
        "after": [operator.name for operator in row.after],
        **_figures(row),
        "known_name": shown_name(row),
        "work": work and _work(work),
    }


def _work(work: WorkChange) -> dict[str, Any]:
    return {
        "before_flops": work.before.flops,
        "after_flops": work.after.flops,
        "before_flops_per_s": round(work.before.flops_per_s),
        "after_flops_per_s": round(work.after.flops_per_s),
        "amount": work.amount,
    }


def _figures(row: Row) -> dict[str, Any]:
    times = ("before_ns", "after_ns", "change_ns", "noise_ns")
    return {
        **{name: round(getattr(row, name), 3) for name in times},
        "change": row.change,
        "verdict": row.verdict,
    }
