"""Finds the prefix that the lines of a pasted table share, whatever has added it.

Each importer names the text with which some of its lines begin. What stands before that text is a
prefix. Its numbers, such as times and process ids, may differ from line to line.
"""

import re
from collections.abc import Sequence
from itertools import islice

_MAX_LENGTH, _MAX_TRIED, _MAX_PREFIXES = 300, 200, 8
_TOKEN = re.compile(r"\w+|\S")
# A prefix ends in a space or in one of these marks. A comma or a quote belongs to a CSV line.
_ENDS_PREFIX = re.compile(r"\S.*[\s>\]|:]|[>|]")


def without_shared_prefix(lines: Sequence[str], line_start: re.Pattern[str]) -> list[str]:
    """Return the lines without their prefix. A line that lacks the prefix is unchanged."""
    patterns: set[str] = set()
    starts = ((at, line_start.search(line, 0, 2 * _MAX_LENGTH)) for at, line in enumerate(lines))
    for at, found in islice(((at, found) for at, found in starts if found), _MAX_TRIED):
        prefix = lines[at][: found.start()].lstrip()
        if len(prefix) <= _MAX_LENGTH and _ENDS_PREFIX.fullmatch(prefix):
            pattern = _pattern_of(prefix)
            neighbours = (*lines[max(at - 1, 0) : at], *lines[at + 1 : at + 2])
            if len(patterns) < _MAX_PREFIXES and any(re.match(pattern, n) for n in neighbours):
                patterns.add(pattern)
    if not patterns:
        return list(lines)
    shared = re.compile("|".join(sorted(patterns, key=lambda each: (-len(each), each))))
    return [line[known.end() :] if (known := shared.match(line)) else line for line in lines]


def _pattern_of(prefix: str) -> str:
    def token(text: str) -> str:
        if text.isdecimal():
            return r"\d+\b"
        if any(map(str.isdecimal, text)):
            return r"(?=\w*\d)\w+\b"
        return re.escape(text) + r"\b" * text[-1].isalnum()

    return "".join(rf"\s*{token(text)}" for text in _TOKEN.findall(prefix)) + " ?"
