"""The table of results, and the two files that keep them."""

import re
from collections.abc import Sequence

from .check import Result
from .rows import ROWS
from .shell import ROOT

_TESTED_BUILDS = ROOT / "src" / "opscope" / "_capture" / "tested_builds.txt"
_PAGE = ROOT / "docs" / "compatibility.md"

_BUILDS_HEADER = (
    "# The builds on which `make matrix` passed. Their self-check needs no child process first.\n"
)
_RUNTIMES = ("ONNX Runtime", "TFLite", "TFLite Micro")  # In the order of a row's backends.
_RUNTIME_COLUMNS = ("row", "machine", "Python", "numpy", *_RUNTIMES, "result")
_HOST_COLUMNS = ("row", "host", "its runtime", "result")


def _header(columns: Sequence[str]) -> str:
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|\n"


def _header_for(result: Result) -> str:
    return _header(_HOST_COLUMNS if result.row.hosts else _RUNTIME_COLUMNS)


def _runtime_cells(result: Result) -> list[str]:
    row, found = result.row, result.found
    setting = ["", row.python, ""]
    if found:
        machine = found[0].machine + ", emulated" * row.emulated + ", jemalloc" * row.jemalloc
        setting = [machine, found[0].python, found[0].numpy]
    levels = [f"{each.runtime}: `{each.level}`" for each in found]
    levels += [""] * (len(_RUNTIMES) - len(levels))
    return [*setting, *levels]


def _table_line(result: Result) -> str:
    host_cells = [", ".join(result.hosts), "; ".join(result.embedded)]
    found = host_cells if result.row.hosts else _runtime_cells(result)
    outcome = f"**{result.failure.splitlines()[0]}**" if result.failure else result.tests
    cells = [result.row.name, *found, outcome.replace("|", r"\|")]
    return f"| {' | '.join(cells)} |\n"


def _lines_by_header(results: Sequence[Result]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for result in results:
        found.setdefault(_header_for(result), {})[result.row.name] = _table_line(result)
    return found


def tables(results: Sequence[Result]) -> str:
    found = _lines_by_header(results)
    return "\n".join(header + "".join(lines.values()) for header, lines in found.items())


def _build_lines(result: Result) -> str:
    if result.failure or not result.row.hooks:
        return ""
    return "".join(
        f"{found.build} {found.runtime}, {found.machine}, Python {found.python}"
        f" ({result.row.name})\n"
        for found in result.found
    )


def _merged(old: str, new: dict[str, str], mark: str) -> str:
    """Each row's new lines, or else its old ones, which hold its name within `mark`."""
    lines = old.splitlines(keepends=True)
    return "".join(
        new.get(row.name, "".join(line for line in lines if mark.format(row.name) in line))
        for row in ROWS
    )


def record(results: Sequence[Result]) -> None:
    """Replace what the list of tested builds and the page say of these rows."""
    builds = {result.row.name: _build_lines(result) for result in results}
    _TESTED_BUILDS.write_text(_BUILDS_HEADER + _merged(_TESTED_BUILDS.read_text(), builds, "({})"))

    for header, lines in _lines_by_header(results).items():
        before, old, after = re.split(rf"{re.escape(header)}((?:\|.*\n)*)", _PAGE.read_text())
        _PAGE.write_text(before + header + _merged(old, lines, "| {} |") + after)
