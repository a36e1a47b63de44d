"""Checks that a snapshot of a file holds only values that a recorder could have written.

The native reader has already checked that every read stays inside the file. The checks here stop a
damaged value from causing a wrong profile or an exception later.
"""

from collections.abc import Mapping

import numpy as np

from opscope import _native
from opscope._block.run_store import POSITION_BITS
from opscope._errors import DamagedFileError
from opscope._profile.columns import ABSENT, Column
from opscope._profile.history import MINUTE_NS
from opscope._profile.operator import MAX_OPERATOR_DEPTH
from opscope._profile.run_table import RUN_COLUMNS, RunKind

_MAX_VALUE = 1 << 62  # As nanoseconds since the Unix epoch, this is in the year 2116.
_SHORT = 4096
_MAY_BE_ABSENT = (
    *("parent", "index", "reached", "first_run_ns", "run.session", "host", "arena_bytes"),
    *(
        each.name
        for each in RUN_COLUMNS
        if each.kind is RunKind.OPTIONAL_NUMBER and not each.minor_version
    ),
)
_MAX_DETAILS = {
    "tag_bytes": _native.MAX_TAG_BYTES,
    "error_bytes": _native.MAX_ERROR_BYTES,
    "shape_words": _native.MAX_SHAPE_WORDS,
}


def _require(holds: object, what: str) -> None:
    if not (holds.all() if isinstance(holds, np.ndarray) else holds):
        raise DamagedFileError(f"the recording's {what} is unsound")


def _check_ranges(columns: Mapping[str, Column]) -> None:
    # One pass over all short columns, because a call of numpy costs more than a short column does.
    groups: dict[int, list[str]] = {0: [], ABSENT: []}
    for name, column in columns.items():
        least = ABSENT if name.endswith(_MAY_BE_ABSENT) else 0
        if name.endswith("event.start_ns"):
            _require(_is_in_range(column & POSITION_BITS, least), name)
        elif len(column) > _SHORT:
            _require(_is_in_range(column, least), name)
        else:
            groups[least].append(name)
    for least, names in groups.items():
        if not _is_in_range(np.concatenate([columns[name] for name in names]), least):
            for name in names:
                _require(_is_in_range(columns[name], least), name)


def _is_in_range(values: Column, least: int) -> bool:
    return bool(values.min(initial=0) >= least and values.max(initial=0) < _MAX_VALUE)


def check(copy: "_native.Copy") -> None:
    """Raise DamagedFileError if the snapshot has an impossible value."""
    columns, texts = copy
    _check_ranges(columns)

    later_flags = _native.FLAG_STRIDED_INPUT | _native.FLAG_LAUNCH_ONLY | _native.FLAG_TRACED
    _require(columns["run.flags"] & ~later_flags < _native.FLAG_USUAL, "run.flags")
    for field, most in _MAX_DETAILS.items():
        for name in (f"run.{field}", f"kept.run.{field}"):
            _require(columns[name] <= most, name)
    for store in ("run", "kept.run"):
        _require(columns[f"{store}.shape_class"] <= len(columns["class.count"]), "shape_class")
        for name in (f"{store}.waiting_share", f"{store}.throttled_share"):
            _require(columns[name] <= _native.WHOLE_SHARE + 1, name)
    parents = columns["operator.parent"]
    _require(parents < np.arange(len(parents)), "operator.parent")
    ancestors = parents
    for _ in range(MAX_OPERATOR_DEPTH):
        if not len(ancestors := parents[ancestors[ancestors != ABSENT]]):
            break
    _require(ancestors == ABSENT, "depth of operators")
    for name in (
        "totals.total_ns",
        "class.total_ns",
        "class.rows",
        "event.duration_ns",
        "kept.event.duration_ns",
    ):
        _require(columns[name].sum(dtype=float) < _MAX_VALUE, name)
    for kind in ("description", "inputs", "outputs"):
        size = columns[f"operator.{kind}_bytes"]
        # If the texts overlapped, their copies could take memory quadratic in the file's size.
        _require(size.sum(dtype=float) <= len(texts["text"]), kind)
        _require((columns[f"operator.{kind}_at"] + size <= len(texts["text"])) | (size == 0), kind)
    for name in ("event.operator", "kept.event.operator", "kept.run.reached"):
        _require(columns[name] < len(parents), name)
    _require(columns["totals.count"][1:][columns["event.operator"]] > 0, "event.operator")
    for name in ("totals", "cleared", "minute", "class"):
        _require(columns[f"{name}.min_ns"] <= columns[f"{name}.max_ns"], f"{name}.min_ns")
    _require(columns["minute.number"] < _MAX_VALUE // MINUTE_NS, "minute.number")
