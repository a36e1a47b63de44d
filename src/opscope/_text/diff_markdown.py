"""A diff as Markdown, for a pull request. Text from a profile is always put in a code span."""

import re

from opscope._analysis.changes import Changes
from opscope._text.diff_wording import FIGURES, TOP, DiffWording, Line
from opscope._text.values import shorten
from opscope._words import printable

_MAX_NAME_WIDTH = 120


def as_markdown(changes: Changes, limit: float | None = None, top: int | None = TOP) -> str:
    wording = DiffWording(changes)
    head = [f"- {label}: {_code(text)}" for label, text in wording.sides()]
    if percentiles := wording.percentiles():
        head.append(f"- Latency: {percentiles}")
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
            "\n".join(
                f"- {label}: {words} {_code(names) if names else ''}".rstrip()
                for label, words, names in wording.matching()
            ),
        ]
    return "\n\n".join(parts)


def _table(subject: str, kind: str, lines: list[Line]) -> str:
    rows = [(subject, kind, *FIGURES, "note"), ("---", "---", *["--:"] * len(FIGURES), "---")]
    for line in lines:
        name = line.name if subject == "family" else _cell(line.name)
        was = f" was {_cell(line.was)}" if line.was else ""
        rows.append((name + was, line.kind, *line.figures, line.note))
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
