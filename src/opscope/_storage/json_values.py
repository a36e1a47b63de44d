"""The integer types, checks and helpers that all sections of the saved file share."""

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
    """The document has the right types, but its parts contradict each other or exceed a limit."""


def require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise InconsistentError(problem)


@dataclass(frozen=True)
class Encoding:
    """How one kind of column is written and read.

    `read` takes the saved value first. `_ENCODINGS` in saved_runs.py and in saved_operators.py each
    say what its other arguments are.
    """

    json_type: Any
    write: Callable[[Any], Any]
    read: Callable[..., Any]


def struct_field(column: ColumnSpec[Any], encoding: Encoding) -> tuple[Any, ...]:
    """Return a column as a field for `msgspec.defstruct`. It is UNSET if an older file lacks it."""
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
    """Return the single value if all the values are equal, and otherwise the list."""
    return values[0] if len(set(values)) == 1 else values


def expanded(values: Value | list[Value], count: int) -> list[Value]:
    """The inverse of `collapsed`."""
    return values if isinstance(values, list) else [values] * count
