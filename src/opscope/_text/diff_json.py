"""A diff as JSON, for a program. docs/diff.md describes it."""

import json
from typing import Any

from opscope._analysis.changes import Changes, Row
from opscope._profile.data import ProfileData

_VERSION = 1


def as_json(changes: Changes, limit: float | None = None) -> str:
    document = {
        "opscope_diff": _VERSION,
        "before": _side(changes.before, changes.run_counts[0]),
        "after": _side(changes.after, changes.run_counts[1]),
        "time_unit": changes.before.time_unit,
        "limit": limit,
        "regressed": None if limit is None else changes.exceeds(limit),
        "warnings": changes.warnings,
        "run": _figures(changes.run),
        "families": [
            {"name": row.name, "before": len(row.before), "after": len(row.after), **_figures(row)}
            for row in changes.families
        ],
        "rows": [_row(row) for row in changes.rows],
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
    }


def _row(row: Row) -> dict[str, Any]:
    return {
        "name": row.name,
        "family": row.family,
        "match": row.match,
        "before": [operator.name for operator in row.before],
        "after": [operator.name for operator in row.after],
        **_figures(row),
    }


def _figures(row: Row) -> dict[str, Any]:
    times = ("before_ns", "after_ns", "change_ns", "noise_ns")
    return {
        **{name: round(getattr(row, name), 3) for name in times},
        "change": row.change,
        "verdict": row.verdict,
    }
