"""Builds the data that page.py embeds in the HTML page as JSON.

Each profile has two main keys. "saved" is the document of a saved file, from
_storage/json_writer.py. "account" has the analysis that only Python does, such as explanations and
notices. `readProfile` in scripts/profile.js reads both. Because "saved" has the saved file's
format, the same script also reads a saved file that the user opens in the page.

explanations.py, requests.py and work.py build the larger parts of the analysis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opscope._analysis.changes import Changes, Row
from opscope._analysis.notices import notices
from opscope._analysis.periods import largest_step, periods
from opscope._analysis.size_totals import size_totals
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.shape_classes import ClassRow
from opscope._report.explanations import Content, Explanations
from opscope._report.page_runs import Limits, PageRuns
from opscope._report.requests import requests_of
from opscope._report.work import work_of
from opscope._storage.json_writer import document_of
from opscope._text.diff_wording import DiffWording, Line
from opscope._text.diff_work import memory_text, work_lines, work_shapes
from opscope._text.recent import step_text
from opscope._words import printable

VERSION = 2
"""The version of the content. Raise it when a key changes.

A page can open another report only if both have the same version.
"""


@dataclass(frozen=True, slots=True)
class Shown:
    """A profile to show, with its file's name if it has one.

    `label` is the text of the profile's button, on a page that has several profiles.
    """

    profile: ProfileData
    file: str | None = None
    label: str = ""


def content_of(shown: Sequence[Shown], diff: Changes | None, limits: Limits) -> Content:
    models = [Explanations(PageRuns(each.profile, limits), limits.explained) for each in shown]
    # In a diff, a label names the side and not the model.
    names = [each.label if each.label and not diff else each.profile.model.name for each in shown]
    # A request can span the models of a folder, but not the two sides of a diff.
    groups = [slice(0, 1), slice(1, 2)] if diff else [slice(0, len(shown))]
    # Requests come first, because they add runs and explanations to the profiles.
    requests = [
        {"first_model": group.start, **requests_of(models[group], names[group], limits)}
        for group in groups
    ]
    return {
        "profiles": list(map(_profile, shown, models)),
        "requests": requests,
        "diff": diff and _diff(diff),
    }


def _profile(shown: Shown, explanations: Explanations) -> Content:
    profile = shown.profile
    step = largest_step(periods(profile))
    inferred = _classes_of_the_ring(profile)
    account = {
        "explanations": explanations.content(),
        "worst": explanations.worst,
        "change": step and step_text(*step),
        "has_inferred_classes": bool(inferred),
        "notices": [printable(notice.text) for notice in notices(profile)],
        "runs_left_out": len(profile.runs) - len(explanations.runs.ring.id),
        **work_of(profile),
    }
    return {
        "file": shown.file and printable(shown.file),
        "label": printable(shown.label),
        "saved": document_of(
            replace(explanations.runs.cut_profile(), classes=profile.classes or inferred)
        ),
        "account": account,
    }


def _classes_of_the_ring(profile: ProfileData) -> tuple[ClassRow, ...]:
    """For a file without shape classes, return those that the summary infers from the ring."""
    sizes = None if profile.classes else size_totals(profile)
    untimed = frozen([0] * len(profile.operators))
    return tuple(
        ClassRow(each.label, each.latency, 0, untimed) for each in (sizes.classes if sizes else ())
    )


def _diff(diff: Changes) -> Content:
    wording = DiffWording(diff)

    def rows(values: Sequence[Row | None], lines: Sequence[Line]) -> list[Content]:
        """Return a table's rows. Figures are formatted as for a terminal."""
        return [
            {
                "name": printable(line.name),
                "was": printable(line.was),
                "kind": printable(line.kind),
                "note": line.note,
                "verdict": row and row.verdict,
                "figures": line.figures,
                "values": (row.before_ns, row.after_ns, row.change_ns, row.change) if row else (),
            }
            for row, line in zip(values, lines, strict=True)
        ]

    classes = wording.classes()
    has_operators = wording.has_operators()
    work = work_lines(diff, None)
    matching = [(label, f"{words} {names}".strip()) for label, words, names in wording.matching()]
    memory = [("Memory", text)] if (text := memory_text(diff)) else []
    facts = [*wording.sides(), ("Latency", wording.percentiles()), *memory]
    facts += matching * has_operators
    return {
        "verdict": diff.run.verdict,
        "text": printable(wording.verdict()),
        "facts": [(label, printable(text)) for label, text in facts],
        "warnings": [printable(warning) for warning in diff.warnings],
        "classes": rows([each.row for each in diff.classes], classes) if classes else [],
        # The last row of these two is the total.
        "families": rows([*diff.families, diff.run], wording.families()) if has_operators else [],
        "operators": rows([*diff.rows, diff.run], wording.operators(None)) if has_operators else [],
        "work": [line._replace(name=printable(line.name))._asdict() for line in work],
        "work_shapes": printable(work_shapes(diff)) if work else "",
    }
