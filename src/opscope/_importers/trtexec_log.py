"""Reads the table that trtexec prints with --dumpProfile. Its times are in milliseconds."""

import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from opscope._errors import OpscopeError
from opscope._importers.log_lines import table_lines
from opscope._importers.source import Source
from opscope._importers.trtexec import Layer, profile_of
from opscope._profile.data import ProfileData
from opscope._profile.operator import unique_names

MARKS = (rb"=== profile \(\d+ iterations", rb"time ?\(ms\) +avg\.", rb"&&&& \w+ tensorrt\.trtexec")

_LINE_START = re.compile(r"=== Profile \(|(?:Layer +)?Time ?\(ms\) +Avg\.")
_TITLE = re.compile(r"=== Profile \((\d{1,12}) iterations")
_HEADER = re.compile(r"\s*(Layer +)?Time ?\(ms\) +Avg\.")
_MODEL = re.compile(r"--(?:onnx|loadEngine)=(\S+)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_NUMBER = re.compile(r"\d{1,12}\.\d{1,9}")
# The total has two decimals and the mean has four. So below this count, the mean is more exact.
_COUNT_FOR_TOTALS = 100


@dataclass
class _Table:
    model_name: str | None
    count: int | None
    is_name_first: bool  # As in TensorRT 8.5 and earlier.
    figures: int  # The total, the mean, the median if there is one, and the share.
    rows: list[tuple[str, list[float]]] = field(default_factory=list)
    total_ms: float | None = None  # From the last row.

    def add(self, line: str) -> None:
        """Add the line if it is a row. Other programs' lines may stand between the rows."""
        if self.is_name_first:
            name, *cells = line.rsplit(None, self.figures) or [""]
        else:
            *cells, name = line.split(None, self.figures) or [""]
        if len(cells) == self.figures and all(map(_NUMBER.fullmatch, cells[:-1])):
            if name.strip() == "Total" and cells[-1] == "100.0":
                self.total_ms = float(cells[0])
            else:
                self.rows.append((name.strip(), list(map(float, cells[:-1]))))


def read_log(source: Source, content: bytes) -> list[ProfileData]:
    """Return a profile for each table."""
    tables: list[_Table] = []
    model_name = count = None
    for line in table_lines(content, _LINE_START):
        if found := _MODEL.search(line.partition("&&&& RUNNING ")[2]):
            model_name = PureWindowsPath(found[1].strip("'\"")).name
        elif found := _TITLE.search(line):
            count = int(found[1])
        elif found := _HEADER.match(line):
            tables.append(_Table(model_name, count, bool(found[1]), 3 + ("Median" in line)))
            count = None
        elif tables and tables[-1].total_ms is None:
            tables[-1].add(_COLOUR.sub("", line))
    if not (tables := [table for table in tables if table.rows]):
        raise OpscopeError(
            f"{source.name} seems to be trtexec's log, but has no table of layers; run it with "
            "--dumpProfile --separateProfileRun, or give the file of --exportProfile"
        )
    names = unique_names([table.model_name or source.file_name for table in tables])
    return [_profile(source, *pair) for pair in zip(tables, names, strict=True)]


def _profile(source: Source, table: _Table, name: str) -> ProfileData:
    rows_ms = sum(figures[0] for _, figures in table.rows)
    if table.total_ms is None:
        source.warn("has a table without its line Total, so it may be cut off")
    # Each row is rounded, and trtexec adds them up in single precision.
    elif abs(table.total_ms - rows_ms) > 0.005 * (len(table.rows) + 1) + 0.001 * rows_ms:
        source.warn(
            f"has a table with a total of {table.total_ms:,.2f} ms, whose rows add up to "
            f"{rows_ms:,.2f} ms; some lines were lost"
        )
    count = table.count
    if count is None:
        total_ms, mean_ms, *_ = max(figures for _, figures in table.rows)
        count = max(round(total_ms / mean_ms), 1) if mean_ms else 1
        source.warn(f"has a table without its title; its figures fit about {count:,} runs")
    layers = [
        Layer(
            name=layer,
            time_ms=total_ms if count >= _COUNT_FOR_TOTALS else mean_ms * count,
            median_ms=next(iter(median_ms), None),
        )
        for layer, (total_ms, mean_ms, *median_ms) in table.rows
    ]
    return profile_of(source, "trtexec's --dumpProfile table", count, layers, name)
