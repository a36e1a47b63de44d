"""Splits a log into lines, and removes the prefixes that loggers and serial monitors add."""

import csv
import io
import re
from collections.abc import Iterator

from opscope._importers.shared_prefix import without_shared_prefix
from opscope._importers.source import plain_name
from opscope._words import text_of

MAX_LINE_LENGTH = 100_000

_CLOCK = r"(?:(?:\d{4}-)?\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.,:]\d+)*Z?"
_PREFIXES = (
    r"(?:\x1b\[[\d;]*m)",
    r"[IWEF]\d{4} [\d:.]+ +\d+ \S+:\d+\]",  # absl and glog
    rf"{_CLOCK}(?: +\d+ +\d+ [VDIWEF] [^:]{{1,40}}:)",  # logcat
    rf"{_CLOCK} +\d+-\d+[/ ]\S* .{{0,100}}? [VDIWEF](?:/[^:]{{1,40}}:|  )",  # Android Studio
    rf"{_CLOCK}: [IWEF] \S+:\d+\]",  # TensorFlow
    rf"{_CLOCK}(?::| ?->| ?>)?",
    r"[VDIWEF]/[\w.-]+ *(?:\( *\d+\))?:",  # logcat, brief
    r"[VDIWE] \([\d:.]+\) [\w.-]+:",  # ESP-IDF
    r"<(?:inf|dbg|wrn|err)> [\w.-]+:",  # Zephyr
    r"(?:INFO|VERBOSE|DEBUG|WARN|WARNING|ERROR|native) ?[:-](?: \S+\.cc:\d+\]?)?(?=\s|$)",
    r"\[(?![Nn]ode type\])[\w .,:+/-]{1,40}\]:?",
)
_PREFIX = re.compile(rf"(?:\s*(?:{'|'.join(_PREFIXES)}))*")
_COLOUR_AT_END = re.compile(r"(?:\x1b\[[\d;]*m){1,4}$")


def table_lines(content: bytes, line_start: re.Pattern[str]) -> list[str]:
    """Return the lines, without the prefix that they share.

    `line_start` matches the first text of some lines of the table. A line that is too long to come
    from a profiler is left empty.
    """
    lines = [
        "" if len(line) > MAX_LINE_LENGTH else _COLOUR_AT_END.sub("", line.strip("\0\r\n"))
        for line in io.StringIO(text_of(content), newline=None)
    ]
    return without_shared_prefix(lines, line_start)


def log_lines(content: bytes, line_start: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, also without the prefixes that only some lines have."""
    for number, line in enumerate(table_lines(content, line_start), 1):
        found = _PREFIX.match(line)
        yield number, plain_name(line[found.end() if found else 0 :])


def cells(line: str, separator: str) -> list[str]:
    """Split a line of CSV into cells. A spreadsheet may have saved the file again."""
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # Before Python 3.11, `csv` rejects a NUL character.
        row = line.split(separator)
    return [cell.strip() for cell in row]


def separator_of(header: str) -> str:
    return max(",;\t", key=header.count)
