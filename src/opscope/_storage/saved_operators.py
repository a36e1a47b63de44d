"""The operators in the saved file: an object for each, with a key for each of OPERATOR_COLUMNS."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, defstruct

from opscope._profile.limits import past_limit
from opscope._profile.operator import (
    MAX_OPERATOR_DEPTH,
    OPERATOR_COLUMNS,
    Operator,
    OperatorKind,
    OperatorRow,
    TimedOn,
    link_operators,
    rows_of,
)
from opscope._profile.tensor_spec import TensorSpec, dtype_name, dtype_named
from opscope._storage.json_values import (
    MAX_INTEGER,
    Encoding,
    InconsistentError,
    Integer,
    Natural,
    optional_text,
    require,
    struct_field,
)
from opscope._storage.saved_stats import SavedStats, read_stats, write_stats
from opscope._words import well_formed

_Scale = float | Literal["nan", "inf", "-inf"]


class SavedQuantization(Struct, frozen=True, gc=False):
    scale: _Scale
    zero_point: Integer


class SavedTensor(Struct, frozen=True, gc=False):
    name: str
    dtype: str
    shape: tuple[Integer | None, ...] | None
    quantization: SavedQuantization | None


def _write_scale(scale: float) -> _Scale:
    if math.isnan(scale):
        return "nan"
    if math.isinf(scale):
        return "inf" if scale > 0 else "-inf"
    return scale


def write_tensor(spec: TensorSpec) -> SavedTensor:
    quantization = None
    if spec.quantization is not None:
        scale, zero_point = spec.quantization
        quantization = SavedQuantization(_write_scale(scale), zero_point)
    dtype = well_formed(dtype_name(spec.dtype))
    return SavedTensor(well_formed(spec.name), dtype, spec.shape, quantization)


@functools.lru_cache(maxsize=4096)  # The saves of a fleet repeat the same tensors.
def read_tensor(saved: SavedTensor) -> TensorSpec:
    quantization = None
    if saved.quantization is not None:
        quantization = float(saved.quantization.scale), saved.quantization.zero_point
    return TensorSpec(saved.name, dtype_named(saved.dtype), saved.shape, quantization)


def _unchanged(value: Any, where: str = "") -> Any:
    return value


# Each `read` takes the saved value and `where`, the value's path in the file for error messages.
_ENCODINGS = {
    OperatorKind.TEXT: Encoding(str, well_formed, _unchanged),
    OperatorKind.OPTIONAL_TEXT: Encoding(str | None, optional_text, _unchanged),
    OperatorKind.OPTIONAL_INTEGER: Encoding(Integer | None, _unchanged, _unchanged),
    OperatorKind.OPTIONAL_SIZE: Encoding(Natural | None, _unchanged, _unchanged),
    OperatorKind.OPTIONAL_TOTAL: Encoding(Natural | None, _unchanged, _unchanged),
    OperatorKind.TEXTS: Encoding(
        tuple[str, ...], lambda texts: tuple(map(well_formed, texts)), _unchanged
    ),
    OperatorKind.TENSORS: Encoding(
        list[SavedTensor],
        lambda specs: list(map(write_tensor, specs)),
        lambda saved, where: tuple(map(read_tensor, saved)),
    ),
    OperatorKind.TIMED_ON: Encoding(TimedOn, _unchanged, _unchanged),
    OperatorKind.POSITION: Encoding(Natural | None, _unchanged, _unchanged),
    OperatorKind.STATS: Encoding(SavedStats, write_stats, read_stats),
}
_COLUMNS = {column.name: _ENCODINGS[column.kind] for column in OPERATOR_COLUMNS}

SavedOperator: Any = defstruct(
    "SavedOperator",
    [struct_field(column, _COLUMNS[column.name]) for column in OPERATOR_COLUMNS],
    kw_only=True,
)


def write_operators(operators: Sequence[Operator]) -> list[SavedOperator]:
    return [
        SavedOperator(**{name: how.write(getattr(row, name)) for name, how in _COLUMNS.items()})
        for row in rows_of(operators)
    ]


def read_operators(saved: Sequence[SavedOperator]) -> tuple[Operator, ...]:
    require(len({each.name for each in saved}) == len(saved), "operators share a name")
    require(
        sum(each.time.total_ns for each in saved) <= MAX_INTEGER,
        "the operators' times add up past 64 bits",
    )
    rows = []
    depths: list[int] = []
    for at, each in enumerate(saved):
        where = f"operators[{at}]"
        require(
            each.parent is None or each.parent < at, f"{where}.parent is not an earlier operator"
        )
        depths.append(0 if each.parent is None else depths[each.parent] + 1)
        require(
            depths[at] <= MAX_OPERATOR_DEPTH,
            f"{where} is nested more than {MAX_OPERATOR_DEPTH} deep",
        )
        columns = {
            name: how.read(value, f"{where}.{name}")
            for name, how in _COLUMNS.items()
            if (value := getattr(each, name)) is not UNSET
        }
        rows.append(OperatorRow(**columns))
        if excess := past_limit(rows[-1]):
            raise InconsistentError(excess)
    return link_operators(rows)
