"""A diff as text that fits 100 columns."""

from opscope._analysis.changes import Changes
from opscope._text.diff_wording import FIGURES, TOP, DiffWording, Line
from opscope._text.diff_work import WORK_FIGURES, memory_text, work_lines, work_shapes
from opscope._text.layout import fields, paragraph, section, table


def as_text(changes: Changes, limit: float | None = None, top: int | None = TOP) -> str:
    wording = DiffWording(changes)
    head = wording.sides()
    if percentiles := wording.percentiles():
        head.append(("Latency", percentiles))
    if memory := memory_text(changes):
        head.append(("Memory", memory))
    head += [("Warning", warning) for warning in changes.warnings]
    parts = [fields(head), paragraph(wording.verdict())]
    if classes := wording.classes(top):
        parts.append(section("By size", _table("class", "runs", classes)))
    if wording.has_operators():
        matching = [(label, f"{words} {names}") for label, words, names in wording.matching()]
        parts += [
            section("By family", _table("family", "operators", wording.families())),
            section("By operator", _table("operator", "family", wording.operators(top))),
            *_work_section(changes, top),
            fields(matching),
        ]
    if limit is not None:
        parts.append(paragraph(wording.judgement(limit)))
    return "\n\n".join(parts)


def _work_section(changes: Changes, top: int | None) -> list[str]:
    if not (lines := work_lines(changes, top)):
        return []
    rows = [(line.name, *line.figures, line.note) for line in lines]
    parts = [table(("operator", *WORK_FIGURES, ""), rows, names=("operator", ""))]
    if shapes := work_shapes(changes):
        parts.append(paragraph(f"In runs with {shapes}."))
    return [section("By work", *parts)]


def _table(subject: str, kind: str, lines: list[Line]) -> str:
    rows = []
    for line in lines:
        rows.append((line.name, line.kind, *line.figures, line.note))
        if line.was:
            rows.append((f"  was {line.was}", *[""] * (len(FIGURES) + 2)))
    names = (subject, "", "family") if kind == "family" else (subject, "")
    return table((subject, kind, *FIGURES, ""), rows, names=names)
