"""Parses the output of TFLite's benchmark_model, as tables or as CSV.

benchmark_model.py turns the result into profiles.
"""

import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple

from opscope._importers.log_lines import cells, log_lines, separator_of
from opscope._importers.source import Source

MARKS = (
    rb"=== run order ===",
    rb"node type(?:(?<=\[node type)\]|\W{1,4}(?:start|first))",
    rb"nference timings",
)

_LINE_START = re.compile(
    r"""["']?(?:=+ Run Order|\[node type\]|node type"?[,;\t]|STARTING!|Inference timings in us)"""
)

_NUMBER = r"\d{1,15}(?:\.\d{1,20})?(?:[eE][+-]?\d{1,2})?"
_CELL = re.compile(rf"-?(?:{_NUMBER}|nan|inf)%?")
_FIGURES = re.compile(rf"(\w{{1,20}})=({_NUMBER})")
_TIMINGS = re.compile(rf"(Init|First inference|Inference|no stats)(?: \(avg\))?: ({_NUMBER})")
_SECTION = re.compile(r"(?:Primary graph|Subgraph \(index: (\d+)).* profile:|(Delegate) internal:")
_GRAPH = re.compile(r"Graph: \[(.+)\]")
_THREADS = re.compile(r"(?:Num threads|#threads used for CPU inference): \[([1-9]\d{0,5})\]")
# The other settings that change a model's speed.
_SETTING = re.compile(
    r"(Use [\w -]{1,30}|Allow fp16|External delegate path|GPU backend|NNAPI accelerator name"
    r"|Input shapes|Signature to run) ?: \[(.{1,200})\]"
)
_NODES = re.compile(r"(?:Number of nodes executed: (\d{1,9})|(\d{1,9}) nodes observed)")

PRIMARY, DELEGATE = "0", "Delegate"

Figures = dict[str, float]
"""Statistics by name, such as count, min, max and avg. Times are in microseconds."""


class Row(NamedTuple):
    op_type: str
    name: str
    call_us: float
    percent: float
    calls: int  # Calls per run, rounded down.


@dataclass
class Section:
    """One table: the operators of one subgraph, or the operators inside delegates."""

    rows: list[Row] = field(default_factory=list)
    total: Figures = field(default_factory=dict)  # Statistics of the rows' sum per run.
    stated_rows: int | None = None


@dataclass
class Benchmark:
    model_name: str | None = None
    threads: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    rounds: list[Figures] = field(default_factory=list)  # The warm-up, then the measured runs.
    timings_us: dict[str, float] = field(default_factory=dict)
    sections: dict[str, Section] = field(default_factory=dict)


class _Reader:
    def __init__(self, source: Source) -> None:
        self.benchmarks = [Benchmark()]
        self._source = source
        self._section = PRIMARY
        self._is_setup = False
        self._title = "Run Order"
        self._columns: list[str] = []
        self._separator: str | None = None

    def read(self, number: int, line: str) -> None:
        plain = " ".join(line.split()).strip('",; ')
        if self._columns and (row := self._row(number, line)):
            self._current().rows.append(row)
        elif "=====" in plain:
            self._title, self._columns = plain.strip("'= "), []
        elif header := self._header(line, plain):
            if self._is_setup or "Run Order" not in self._title or "count" in header:
                return
            if self._current().rows:
                self._begin()
            self._columns = header
        elif not self._heading(plain):
            self._figures(plain)

    def _begin(self) -> None:
        if self.benchmarks[-1].sections or self.benchmarks[-1].timings_us:
            self.benchmarks.append(Benchmark())
        self._section, self._is_setup, self._columns = PRIMARY, False, []

    def _current(self) -> Section:
        return self.benchmarks[-1].sections.setdefault(self._section, Section())

    def _header(self, line: str, plain: str) -> list[str] | None:
        if (at := plain.lower().find("[node type]")) >= 0:
            self._separator = None
            columns = re.findall(r"\[([^][]*)\]", plain[at:])
        elif plain.lower().startswith("node type"):
            self._separator = separator_of(line)
            columns = [cell for cell in cells(line, self._separator) if cell]
        else:
            return None
        return [column.lower().replace("_", " ") for column in columns]

    def _heading(self, plain: str) -> bool:
        if plain.endswith("STARTING!"):
            self._begin()
        elif "Profiling Info for" in plain:
            if self.benchmarks[-1].sections:
                self._begin()
            self._section, self._is_setup = PRIMARY, "Initialization" in plain
        elif found := _SECTION.match(plain):
            self._section = found[1] or found[2] or PRIMARY
        else:
            return False
        self._columns = []
        return True

    def _figures(self, plain: str) -> None:
        benchmark = self.benchmarks[-1]
        if "Timings (microseconds):" in plain:
            self._columns = []
            if not self._is_setup:
                self._current().total = _figures(plain)
        elif plain.startswith("count="):
            benchmark.rounds.append(_figures(plain))
        elif "nference timings in us" in plain:
            benchmark.timings_us = {name: float(us) for name, us in _TIMINGS.findall(plain)}
        elif found := _NODES.match(plain):
            if not self._is_setup:
                self._current().stated_rows = int(found[1] or found[2])
        elif found := _GRAPH.match(plain):
            # PureWindowsPath accepts both kinds of slash.
            benchmark.model_name = PureWindowsPath(found[1]).name
        elif found := _THREADS.match(plain):
            benchmark.threads = int(found[1])
        elif found := _SETTING.match(plain):
            name, value = found[1].strip(), found[2]
            if value != "0" or name == "Use xnnpack":  # Only XNNPACK is on by default.
                benchmark.settings[name] = value

    def _row(self, number: int, line: str) -> Row | None:
        """Parse a table row, or return None if the line is not a readable row.

        The type (first column) and the name (last column) may contain the separator. So this method
        searches for the numeric columns between them.
        """
        if "%" not in line:
            return None
        columns = self._columns[1:-1]
        if not {"avg ms", "%"} <= set(columns):
            raise self._source.damaged(f"the table at line {number} has no [avg ms] or no [%]")
        words = line.split() if self._separator is None else cells(line, self._separator)
        words = [word.replace(",", ".") if self._is_figure(word) else word for word in words]
        joint = " " if self._separator is None else ", "
        for at in range(1, len(words) - len(columns)):
            figures = dict(zip(columns, words[at : at + len(columns)], strict=True))
            if all(_CELL.fullmatch(v) and ("%" in k) == ("%" in v) for k, v in figures.items()):
                call_ms, percent, calls = (
                    float(figures.get(key, "1").rstrip("%"))
                    for key in ("avg ms", "%", "times called")
                )
                if not (0 <= call_ms < 1e12 and 0 <= calls < 1e12):
                    break
                op_type = joint.join(words[:at])
                name = joint.join(filter(None, words[at + len(columns) :]))
                return Row(op_type, name, call_ms * 1000, percent, int(calls))
        # Another program printed this line, or it is the last line of a truncated log.
        if line.count("%") < 2:
            return None
        self._source.warn(f"has a row that cannot be read in line {number}, which is left out")
        return None

    def _is_figure(self, word: str) -> bool:
        """Whether `word` is a number that may have a decimal comma.

        A spreadsheet writes decimal commas in locales where it separates cells with semicolons.
        """
        return self._separator == ";" and bool(_CELL.fullmatch(word.replace(",", ".")))


def read_benchmarks(source: Source, content: bytes) -> list[Benchmark]:
    reader = _Reader(source)
    for number, line in log_lines(content, _LINE_START):
        reader.read(number, line)
    return reader.benchmarks


def _figures(line: str) -> Figures:
    figures = {name: float(value) for name, value in _FIGURES.findall(line)}
    if "curr" in figures and (figures.get("count") == 1 or "all same" in line):
        return dict.fromkeys(("min", "max", "avg"), figures["curr"]) | figures
    return figures
