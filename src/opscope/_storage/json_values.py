"""The bounded values that every section of the saved file is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from msgspec import UNSET, Meta, UnsetType
from numpy.typing import NDArray

from opscope._profile.column_specs import ColumnSpec
from opscope._profile.columns import Column
from opscope._words import well_formed

Value = TypeVar("Value")

MAX_INTEGER = 2**63 - 1
NS_PER_S = 10**9

Integer = Annotated[int, Meta(ge=-MAX_INTEGER - 1, le=MAX_INTEGER)]
Natural = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]


class InconsistentError(Exception):
    """The parts of a well-formed document contradict each other, or are past a limit."""


def require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise InconsistentError(problem)


@dataclass(frozen=True)
class Encoding:
    """How one kind of column is saved. Each table says what else its `read` is given."""

    json_type: Any
    write: Callable[[Any], Any]
    read: Callable[..., Any]


def struct_field(column: ColumnSpec[Any], encoding: Encoding) -> tuple[Any, ...]:
    """A column as a field for `msgspec.defstruct`. It is UNSET if an older file lacks it."""
    json_type = encoding.json_type | UnsetType if column.minor_version else encoding.json_type
    described: Any = Annotated[json_type, Meta(description=column.description)]
    return (column.name, described, UNSET) if column.minor_version else (column.name, described)


def optional_text(text: str | None) -> str | None:
    return None if text is None else well_formed(text)


def with_nulls(column: Column, is_absent: NDArray[np.bool_]) -> list[int | None]:
    values: list[int | None] = column.tolist()
    for at in np.flatnonzero(is_absent).tolist():
        values[at] = None
    return values


def collapsed(values: list[Value]) -> Value | list[Value]:
    """A single value in place of a list whose values are all equal."""
    return values[0] if len(set(values)) == 1 else values


def expanded(values: Value | list[Value], count: int) -> list[Value]:
    """The inverse of `collapsed`."""
    return values if isinstance(values, list) else [values] * count
