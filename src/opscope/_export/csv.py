"""A table as CSV, in UTF-8, that is safe to open in a spreadsheet or to print."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from opscope._export.models import Models
from opscope._export.tables import Kind, table_of
from opscope._profile.runs import utc_time
from opscope._words import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def encode(models: Models, notes: list[str], name: str) -> Iterator[bytes]:
    table = table_of(models, notes, name)
    writers: dict[Kind, Callable[[Any], str]] = {
        "text": functools.cache(_text),
        "instant": functools.cache(_instant),
        "flag": lambda flag: "true" if flag else "false",
    }
    cells = [writers.get(kind, str) for kind in table.columns.values()]
    yield f"{','.join(table.columns)}\n".encode()
    for row in table.rows:
        texts = ["" if v is None else cell(v) for cell, v in zip(cells, row, strict=True)]
        yield f"{','.join(texts)}\n".encode()


def _text(text: str) -> str:
    """Quote a text cell, and keep a spreadsheet from reading it as a formula.

    Text is always quoted and a missing value never is, so a reader can tell them apart. Python's
    csv module can do that only from version 3.12.
    """
    text = printable(text)
    guard = "'" if text.lstrip().startswith(_FORMULA_STARTS) else ""
    return '"' + guard + text.replace('"', '""') + '"'


def _instant(ns: int) -> str:
    return f"{utc_time(ns):%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09d}Z"
