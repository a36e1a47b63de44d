"""Reads the output of MicroProfiler's Log, LogCsv and LogTicksPerTagCsv from a mixed log."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest

from opscope._descriptors import TFLITE_MICRO
from opscope._errors import OpscopeError
from opscope._importers.building import check_fits, imported_profile, run_table, stats_of_each
from opscope._importers.log_lines import cells, log_lines, separator_of
from opscope._importers.source import Source
from opscope._importers.tflite_micro_runs import Group, runs_in
from opscope._importers.ticks import rate_of
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.operator import OperatorRow, unique_names

MARKS = (
    rb"took(?<= took)\s+-?\d+\s+ticks\s+\(",
    rb"total ticks across all events",
    rb'ticks(?<=\bticks)"? *[,;\t] *"?(?:tag|event)\b',
    rb'tag(?<=\btag)"? *[,;\t] *"?ticks\b',
    rb'event(?<=\bevent)"? *[,;\t] *"?ticks\b',
)

_TOOK = re.compile(r"(?<=\S)\s+took\s+(\S+)\s+ticks\s+\((-?\d+)\s+ms\)(\.?)")
# A tag can have spaces. Its start is known if it is a built-in operator's, which is in upper case,
# or if it follows a mark or a time.
_LINE_START = re.compile(
    r'"?(?:Event"?,"?Tag|Unique Tag)'
    r"|(?<=\s)[A-Z][A-Z0-9_]{1,100} took -?\d"
    r"|(?:(?<=[>\]|] )|(?<=\dZ )|(?<=\.\d{3} )|(?<=\.\d{6} ))[^\s>]{1,100} took -?\d"
)
# If log_lines did not recognise a line's prefix, the tag still includes that prefix. A built-in
# operator's name can then still be found at the end, because it is in upper case.
_BUILTIN_AT_END = re.compile(r"(?<=[:>\])|] )[A-Z][A-Z0-9_]+$")
# A point followed by exactly three digits is more likely a thousands separator than a fraction.
_NUMBER = re.compile(r"-?\d{1,19}(?:\.(?!\d{3}$)\d{1,19})?(?:[eE][+-]?\d{1,2})?")
# Ticks are integers, so these separators are a spreadsheet's thousands separators. The exceptions
# are numbers such as 7.000 and 7,000, which could also mean 7.
_THOUSANDS = re.compile(r"(?!\d+[.,]000$)[1-9]\d{0,2}([., \u202f])\d{3}(?:\1\d{3}){0,4}")
_TOTAL = "total number of ticks"
# The prefix of the tags of the steps that the generic benchmark times before its first run.
_SETUP = "tflite::"
_CONTROL_FLOW = {"WHILE", "IF", "CALL_ONCE"}


@dataclass
class _Table:
    separator: str
    columns: list[str]
    rows: Group = field(default_factory=list)
    total: int | None = None
    fault: str | None = None
    has_wrapped: bool = False


class _Log:
    def __init__(self, source: Source, content: bytes) -> None:
        self._source = source
        # The "took N ticks" lines, keyed by whether they end in a full stop. The lines of `Log` do.
        # Benchmarks print whole runs in the same words, but without the full stop.
        self.lines: dict[bool, list[_Table]] = {True: [], False: []}
        self.by_event: list[_Table] = []
        self.by_tag: list[_Table] = []
        self.ticks_and_ms: set[tuple[int, int]] = set()
        self._open: _Table | None = None
        self._last_took = {True: -1, False: -1}
        for number, line in log_lines(content, _LINE_START):
            if took := _TOOK.search(line):
                self._add_line(number, line[: took.start()].strip(), took[1], bool(took[3]))
                if took[1].isdecimal() and took[2].isdecimal() and len(took[1] + took[2]) < 40:
                    self.ticks_and_ms.add((int(took[1]), int(took[2])))
            elif not self._opens_table(line) and self._open is not None:
                self._add_row(number, self._open, cells(line, self._open.separator))

    def _add_line(self, number: int, tag: str, ticks: str, has_stop: bool) -> None:
        groups = self.lines[has_stop]
        if self._last_took[has_stop] != number - 1:
            groups.append(_Table("", []))
        self._last_took[has_stop] = number
        builtin = _BUILTIN_AT_END.search(tag)
        _add(groups[-1], number, builtin[0] if builtin else tag, ticks)

    def _opens_table(self, line: str) -> bool:
        if "ticks" not in line.lower():
            return False
        separator = separator_of(line)
        columns = [cell.lower() for cell in cells(line, separator)]
        if {"tag", "ticks"} <= set(columns):
            self.by_event.append(table := _Table(separator, columns))
        elif "total ticks across all events" in line.lower():
            self.by_tag.append(
                table := _Table(separator, ["tag", "ticks"][:: _column_step(columns)])
            )
        else:
            return False
        self._open = table
        return True

    def _add_row(self, number: int, table: _Table, row: list[str]) -> None:
        values = dict(zip_longest(table.columns, row, fillvalue=""))
        tag, ticks = values["tag"], values["ticks"]
        if "event" in table.columns:
            event = _parse_integer(values["event"])
            if event is None or not (tag or ticks):
                return
            if event == 0 and table.rows:  # A new table starts here, and its header was lost.
                self.by_event.append(table := _Table(table.separator, table.columns))
                self._open = table
            if event != len(table.rows):
                lost = f"line {number} has event {event}, where {len(table.rows)} is due"
                table.fault = table.fault or lost
            if any(row[len(table.columns) :]):
                table.fault = table.fault or f"line {number} has more values than its header"
            _add(table, number, tag, ticks)
        elif tag == _TOTAL:
            table.total, self._open = _parse_integer(ticks), None
        elif tag and ticks[:1] in "-0123456789" and ticks and not any(row[len(table.columns) :]):
            _add(table, number, tag, ticks)

    def undamaged(self, tables: list[_Table]) -> list[Group]:
        """Return the rows of the undamaged tables. Raise if damage leaves no table to read.

        A serial line can drop characters, so a damaged table is left out with a warning.
        """
        faults = [table.fault for table in tables if table.fault]
        whole = [table.rows for table in tables if table.rows and not table.fault]
        if faults and not whole:
            raise self._source.damaged(faults[0])
        if faults:
            self._source.warn(f"has damaged tables ({len(faults):,}), left out: {faults[0]}")
        if any(table.has_wrapped for table in tables if not table.fault):
            self._source.warn(
                "has negative counts of ticks, which are read as 32-bit counts that have wrapped"
            )
        return whole


def read_log(source: Source, content: bytes) -> list[ProfileData]:
    log = _Log(source, content)
    _subtract_carried_ticks(log.by_tag)
    setup = [table for table in log.by_tag if _is_setup(table)]
    lines = log.lines[True] or log.lines[False]
    setup += filter(_is_setup, lines)
    lines, by_tag = ([t for t in tables if not _is_setup(t)] for tables in (lines, log.by_tag))

    # A program may print one run in several forms, so only the most detailed form is read.
    is_by_tag = False
    if any(table.rows for table in log.by_event):
        form, runs = "LogCsv", runs_in(source, log.undamaged(log.by_event), are_whole=True)
    elif lines:
        form, runs = "Log", runs_in(source, log.undamaged(lines), are_whole=False)
    else:
        form, is_by_tag = "LogTicksPerTagCsv, which adds up the operators of a type", True
        runs = log.undamaged(by_tag)
        _check_totals(source, by_tag)
    if not runs:
        raise OpscopeError(
            f"{source.name} seems to be a log of TFLite Micro's, but has no operator's ticks; "
            "give the interpreter a MicroProfiler, and log after Invoke"
        )
    load_ticks = sum(ticks for _, ticks in setup[0].rows) if setup else None
    return [_profile(source, form, runs, is_by_tag, load_ticks, rate_of(log.ticks_and_ms))]


def _profile(
    source: Source,
    form: str,
    runs: list[Group],
    is_by_tag: bool,
    load_ticks: int | None,
    rate: int | None,
) -> ProfileData:
    numbers: dict[tuple[int | None, str], int] = {}
    operator = frozen(
        [
            numbers.setdefault((None if is_by_tag else at, tag), len(numbers))
            for run in runs
            for at, (tag, _) in enumerate(run)
        ]
    )
    run_ticks = [sum(ticks for _, ticks in run) for run in runs]
    check_fits(source, sum(run_ticks))
    if not any(run_ticks):
        source.warn("has only 0 ticks; the board's port must implement GetCurrentTimeTicks")
    if nesting := _CONTROL_FLOW & {tag for _, tag in numbers}:
        source.warn(
            f"does not say which operators ran inside {min(nesting)}, so their ticks count twice "
            "in the total, as in MicroProfiler's own"
        )
    ticks = frozen([ticks for run in runs for _, ticks in run])
    names = unique_names([tag if at is None else f"{tag}_{at}" for at, tag in numbers])
    times = stats_of_each(operator, ticks, len(numbers))
    rows = [
        OperatorRow(name=name, index=None if nesting else at, op_type=tag, time=time)
        for name, (at, tag), time in zip(names, numbers, times, strict=True)
    ]
    table = run_table(
        run_ticks,
        event_count=[len(run) for run in runs],
        event_operator=operator,
        event_duration_ns=ticks,
    )
    return imported_profile(
        source,
        TFLITE_MICRO.name,
        f"MicroProfiler's {form}",
        rows,
        timed_runs=len(runs),
        runs=table,
        load_ns=load_ticks,
        time_unit="ticks",
        environment={"tick_rate": rate} if rate else {},
    )


def _add(table: _Table, number: int, tag: str, ticks: str) -> None:
    count = _parse_integer(ticks)
    # An unsigned count was printed as signed. A value just below 0 is more likely a clock's fault.
    if count is not None and -(2**31) <= count < -(2**16):
        count, table.has_wrapped = count + 2**32, True
    if count is None or count < 0:
        table.fault = table.fault or f"line {number} has {ticks[:40]!r} for a count of ticks"
    elif not tag:
        table.fault = table.fault or f"line {number} has no tag"
    table.rows.append((tag, count or 0))


def _parse_integer(text: str) -> int | None:
    if grouped := _THOUSANDS.fullmatch(text):
        return int(text.replace(grouped[1], ""))
    if not _NUMBER.fullmatch(text):
        return None
    if text.isdecimal():
        return int(text)
    return int(float(text)) if float(text).is_integer() else None


def _column_step(columns: list[str]) -> int:
    return -1 if columns[0].startswith("total ticks") else 1


def _is_setup(table: _Table) -> bool:
    return bool(table.rows) and all(tag.startswith(_SETUP) for tag, _ in table.rows)


def _adds_up(rows: Group, total: int | None) -> bool:
    """Whether the rows add up to `total`, which is printed as a signed 32-bit number."""
    return total is not None and (sum(ticks for _, ticks in rows) - total) % 2**32 == 0


def _subtract_carried_ticks(tables: list[_Table]) -> None:
    """Subtract the ticks that a table carries over from the previous table.

    Some versions never clear the rows, so each table also includes the previous table's ticks.
    """
    before: Group = []
    for table in tables:
        printed = table.rows
        carried = [ticks for _, ticks in before] + [0] * len(printed)
        own = [(tag, ticks - old) for (tag, ticks), old in zip(printed, carried, strict=False)]
        if _adds_up(own, table.total) and all(ticks >= 0 for _, ticks in own):
            table.rows = own
        before = printed + before[len(printed) :]


def _check_totals(source: Source, tables: list[_Table]) -> None:
    for table in tables:
        if table.rows and not table.fault and not _adds_up(table.rows, table.total):
            total = "no total" if table.total is None else f"a total of {table.total:,}"
            added = sum(ticks for _, ticks in table.rows)
            source.warn(f"has a table with {total}, whose rows add up to {added:,} ticks")
            return
