"""python -m benchmarks.chart draws docs/images/overhead.svg from the table in docs/overhead.md."""

import re
from collections.abc import Iterator
from html import escape

from benchmarks.processes import CASES
from tests.support import ROOT

_LEFT, _BARS, _WIDTH, _TOP, _ROW, _BAR = 150, 400, 780, 36, 44, 16
_OURS, _THEIRS = "#1a73c7", "#9aa3ad"


def _rows() -> Iterator[tuple[str, float, str, float]]:
    """A model, the percentage that we add, the runtime's own profiler, and what that adds."""
    table = (ROOT / "docs" / "overhead.md").read_text()
    share = r"([-+.\d]+)% \[[^|]*"
    for case in CASES.values():
        row = rf"^\| {re.escape(case.name)} \(([\d,]+)[^|]*\| {share}\|[^|]*\|[^|]*\| {share}\|"
        # The chart leaves out the models that do next to nothing.
        if (found := re.search(row, table, re.M)) and int(found[1].replace(",", "")) > 100:
            runtime = "LiteRT" if str(case.model).endswith(".tflite") else "ONNX Runtime"
            yield case.name, float(found[2]), f"{runtime}'s profiler", float(found[3])


def _text(x: float, y: float, text: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}"{more}>{escape(text, quote=False)}</text>'


def draw() -> str:
    rows = list(_rows())
    scale = _BARS / max(max(ours, theirs) for _, ours, _, theirs in rows)
    parts = [_text(_LEFT, 22, "Time added to a run", ' font-weight="bold"')]
    for number, (model, ours, profiler, theirs) in enumerate(rows):
        top = _TOP + number * _ROW
        parts.append(_text(_LEFT - 10, top + _BAR + 5, model, ' text-anchor="end"'))
        bars = (top, ours, "opscope", _OURS), (top + _BAR + 1, theirs, profiler, _THEIRS)
        for y, percent, name, colour in bars:
            width = max(percent * scale, 1)
            size = f'width="{width:.1f}" height="{_BAR}"'
            parts.append(f'<rect x="{_LEFT}" y="{y}" {size} fill="{colour}"/>')
            parts.append(_text(_LEFT + width + 6, y + _BAR - 4, f"{percent:+.1f}% {name}"))
    size = f'width="{_WIDTH}" height="{_TOP + len(rows) * _ROW}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px sans-serif">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (ROOT / "docs" / "images" / "overhead.svg").write_text(draw())
