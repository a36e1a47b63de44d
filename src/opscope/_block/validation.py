"""Checks that a snapshot of a file holds only values that a recorder could have written.

The native reader has already checked that every read stays inside the file. The checks here stop a
damaged value from causing a wrong profile or an exception later.
"""

import numpy as np

from opscope import _native
from opscope._block.run_store import POSITION_BITS
from opscope._errors import DamagedFileError
from opscope._profile.columns import ABSENT
from opscope._profile.history import MINUTE_NS
from opscope._profile.operator import MAX_OPERATOR_DEPTH
from opscope._profile.run_table import RUN_COLUMNS, RunKind

_MAX_VALUE = 1 << 62  # As nanoseconds since the Unix epoch, this is in the year 2116.
_MAY_BE_ABSENT = (
    *("parent", "index", "reached", "first_run_ns", "run.session", "run.host", "arena_bytes"),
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
    if not np.all(holds):  # type: ignore[call-overload]
        raise DamagedFileError(f"the recording's {what} is unsound")


def check(copy: "_native.Copy") -> None:
    """Raise DamagedFileError if the snapshot has an impossible value."""
    columns, texts = copy
    for name, column in columns.items():
        values = column & POSITION_BITS if name.endswith("event.start_ns") else column
        least = ABSENT if name.endswith(_MAY_BE_ABSENT) else 0
        _require(values.min(initial=0) >= least and values.max(initial=0) < _MAX_VALUE, name)

    later_flags = _native.FLAG_STRIDED_INPUT | _native.FLAG_LAUNCH_ONLY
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
