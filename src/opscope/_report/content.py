"""Builds the data that page.py embeds in the HTML page as JSON.

Each profile has two main keys. "saved" is the document of a saved file, from
_storage/json_writer.py. "account" has the analysis that only Python does, such as explanations and
notices. `readProfile` in scripts/profile.js reads both. Because "saved" has the saved file's
format, the same script also reads a saved file that the user opens in the page.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from opscope._analysis.baseline import Baselines, identity
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.changes import Changes, Row
from opscope._analysis.find_runs import find_runs, worst_first
from opscope._analysis.notices import notices
from opscope._analysis.periods import Period, periods
from opscope._profile.data import ProfileData
from opscope._profile.history import MINUTE_NS
from opscope._profile.operator import positions_by_name
from opscope._profile.run_table import RunTable
from opscope._profile.runs import usual_ns_of, utc_time
from opscope._storage.json_writer import document_of
from opscope._text.diff_wording import DiffWording, Line
from opscope._text.explanation import explanation_text, slower_parts
from opscope._text.values import duration
from opscope._words import printable

VERSION = 1
"""The version of the content. Raise it when a key changes.

A page can open another report only if both have the same version.
"""

_PARTS = 5
_PERIODS = 12

Content = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Shown:
    """A profile to show, with its file's name if it has one.

    `label` is the text of the profile's button, on a page that has several profiles.
    """

    profile: ProfileData
    file: str | None = None
    label: str = ""


@dataclass(frozen=True, slots=True)
class Limits:
    """How much of one profile's ring a page holds, and how many slow runs it explains."""

    runs: int
    events: int
    explained: int


def content_of(shown: Sequence[Shown], diff: Changes | None, limits: Limits) -> Content:
    return {"profiles": [_profile(each, limits) for each in shown], "diff": diff and _diff(diff)}


def _profile(shown: Shown, limits: Limits) -> Content:
    profile = shown.profile
    ring = _latest(profile.run_table, limits)
    account = {
        **_slow_runs(profile, limits.explained),
        "change": _largest_change(profile),
        "notices": [printable(notice.text) for notice in notices(profile)],
        "runs_left_out": len(profile.runs) - len(ring.id),
    }
    return {
        "file": shown.file and printable(shown.file),
        "label": printable(shown.label),
        "saved": document_of(replace(profile, run_table=ring)),
        "account": account,
    }


def _latest(ring: RunTable, limits: Limits) -> RunTable:
    """Return the latest runs that fit in the limits. One run is kept even if it is too long."""
    fitting = int(np.count_nonzero(np.cumsum(ring.event_count[::-1]) <= limits.events))
    count = min(max(fitting, 1), limits.runs)
    return ring if count >= len(ring.id) else ring.take(np.arange(len(ring.id))[-count:])


def _slow_runs(profile: ProfileData, max_explained: int) -> Content:
    """Return an explanation for each slow run, and the position of the worst slow run.

    Only `max_explained` runs are explained. The explanation of each other run is None.
    """
    if not profile.slow_runs:
        return {"explanations": [], "worst": None}
    # As in `opscope explain`, a truncated slow run is replaced by a complete copy in the ring.
    table = find_runs(profile).take(np.arange(len(profile.slow_runs)))
    runs, baselines = table.runs(profile.operators), Baselines(profile)
    worst = [identity(run) for run in runs].index(
        identity(worst_first(profile, table, baselines)[0])
    )

    def priority(at: int) -> tuple[bool, bool, int]:
        run = runs[at]
        return at == worst, run.error is not None, run.duration_ns - (usual_ns_of(run) or 0)

    chosen = set(sorted(range(len(runs)), key=priority)[-max_explained:])
    positions = positions_by_name(profile.operators)
    explanations = [
        _explanation(diagnose(profile, run, baselines), positions) if at in chosen else None
        for at, run in enumerate(runs)
    ]
    return {"explanations": explanations, "worst": worst}


def _explanation(diagnosis: Diagnosis, positions: dict[str, int]) -> Content:
    compared = diagnosis.comparison
    cause = diagnosis.cause or ("not slow" if diagnosis.doubt == "not slow" else "unknown")
    parts = [
        {
            "operator": part.operator and positions[part.operator.name],
            "usual_ns": part.baseline_ns,
            "actual_ns": part.actual_ns,
        }
        for part in slower_parts(diagnosis)[:_PARTS]
    ]
    return {
        "cause": cause.replace("_", " ").replace("cpu", "CPU"),
        "text": explanation_text(diagnosis),
        "is_notable": diagnosis.doubt not in ("not slow", "nothing to compare"),
        "usual_ns": compared and compared.baseline.duration_ns,
        "parts": parts,
    }


def _largest_change(profile: ProfileData) -> str | None:
    """Describe the largest change in latency in the history, or return None if there is none.

    A change is weighted by its number of runs, so a minute with only a few runs counts for little.
    """

    def weight(step: tuple[Period, Period]) -> float:
        before, after = (period.latency for period in step)
        return abs((after.mean_ns or 0) - (before.mean_ns or 0)) * min(before.count, after.count)

    step = max(pairwise(periods(profile, _PERIODS)), key=weight, default=None)
    if step is None:
        return None
    before, after = step
    p50, p99 = (
        " to ".join(duration(period.latency.percentile(q)) for period in (before, after))
        for q in (50, 99)
    )
    when = utc_time(after.first_minute * MINUTE_NS)
    text = f"At {when:%Y-%m-%d %H:%M} UTC, p50 went from {p50}, and p99 from {p99}."
    if after.operator:
        way = "more" if after.operator_change_ns > 0 else "less"
        change = f"{duration(abs(after.operator_change_ns))} {way} a run"
        text += f' Most of that was in "{after.operator.name}", which took {change}.'
    return printable(text)


def _diff(diff: Changes) -> Content:
    wording = DiffWording(diff)

    def rows(values: Sequence[Row], lines: Sequence[Line]) -> list[Content]:
        """Return a table's rows, with the total last. Figures are formatted as for a terminal."""
        return [
            {
                "name": printable(line.name),
                "was": printable(line.was),
                "kind": printable(line.kind),
                "note": line.note,
                "verdict": row.verdict,
                "figures": line.figures,
                "values": (row.before_ns, row.after_ns, row.change_ns, row.change),
            }
            for row, line in zip([*values, diff.run], lines, strict=True)
        ]

    has_operators = wording.has_operators()
    matching = [(label, f"{words} {names}".strip()) for label, words, names in wording.matching()]
    facts = [*wording.sides(), ("Latency", wording.percentiles()), *matching * has_operators]
    return {
        "verdict": diff.run.verdict,
        "text": wording.verdict(),
        "facts": [(label, printable(text)) for label, text in facts],
        "warnings": [printable(warning) for warning in diff.warnings],
        "families": rows(diff.families, wording.families()) if has_operators else [],
        "operators": rows(diff.rows, wording.operators(None)) if has_operators else [],
    }
