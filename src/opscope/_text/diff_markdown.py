"""A diff as Markdown, for a pull request. Text from a profile is always put in a code span."""

import re
from collections.abc import Iterable

from opscope._analysis.changes import Changes
from opscope._text.diff_wording import FIGURES, TOP, DiffWording, Line
from opscope._text.diff_work import WORK_FIGURES, memory_text, work_lines, work_shapes
from opscope._text.values import shorten
from opscope._words import printable

_MAX_NAME_WIDTH = 120


def as_markdown(changes: Changes, limit: float | None = None, top: int | None = TOP) -> str:
    wording = DiffWording(changes)
    head = [f"- {label}: {_code(text)}" for label, text in wording.sides()]
    if percentiles := wording.percentiles():
        head.append(f"- Latency: {percentiles}")
    if memory := memory_text(changes):
        head.append(f"- Memory: {_code(memory)}")
    head += [f"- **Warning:** {_code(warning)}" for warning in changes.warnings]
    parts = [] if limit is None else [f"**{wording.judgement(limit)}**"]
    parts += [wording.verdict(), "\n".join(head)]
    if classes := wording.classes(top):
        parts += ["### By size", _table("class", "runs", classes)]
    if wording.has_operators():
        parts += [
            "### By family",
            _table("family", "operators", wording.families()),
            "### By operator",
            _table("operator", "family", wording.operators(top)),
            *_work_section(changes, top),
            "\n".join(
                f"- {label}: {words} {_code(names) if names else ''}".rstrip()
                for label, words, names in wording.matching()
            ),
        ]
    return "\n\n".join(parts)


def _work_section(changes: Changes, top: int | None) -> list[str]:
    if not (lines := work_lines(changes, top)):
        return []
    rows = [("operator", *WORK_FIGURES, "note"), ("---", *["--:"] * len(WORK_FIGURES), "---")]
    rows += [(_cell(line.name), *line.figures, line.note) for line in lines]
    shapes = work_shapes(changes)
    return ["### By work", _grid(rows), *([f"In runs with {_code(shapes)}."] if shapes else [])]


def _table(subject: str, kind: str, lines: list[Line]) -> str:
    rows = [(subject, kind, *FIGURES, "note"), ("---", "---", *["--:"] * len(FIGURES), "---")]
    for line in lines:
        name = line.name if subject == "family" else _cell(line.name)
        was = f" was {_cell(line.was)}" if line.was else ""
        rows.append((name + was, line.kind, *line.figures, line.note))
    return _grid(rows)


def _grid(rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(text: str) -> str:
    # Parsers disagree on whether a pipe after two backslashes ends the cell.
    text = shorten(printable(text), _MAX_NAME_WIDTH).replace("\\|", "\\\\x7c")
    return _code(text).replace("|", "\\|")


def _code(text: str) -> str:
    """Wrap `text` in a Markdown code span.

    Backslash escapes are not enough, because GitHub still makes links of `@name`, `#12` and URLs.
    """
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if not text or text[0] in "` " or text[-1] in "` " else ""
    return f"{fence}{pad}{text}{pad}{fence}"
