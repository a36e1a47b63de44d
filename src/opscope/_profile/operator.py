"""The operators of a model. `OperatorRow` declares their columns, and `Operator` is public."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np

from opscope._profile.column_specs import AddedIn, columns_of, default_of_field, fields_by_column
from opscope._profile.columns import ABSENT
from opscope._profile.stats import Stats
from opscope._profile.tensor_spec import TensorSpec
from opscope._profile.tree import OperatorTree

MAX_OPERATOR_DEPTH = 100  # Comparing or hashing an Operator recurses through its parents.

TimedOn = Literal["host", "device"]


class OperatorKind(Enum):
    """What a column of operators holds. This decides how it is saved and how it is merged."""

    TEXT = auto()
    OPTIONAL_TEXT = auto()
    OPTIONAL_INTEGER = auto()
    OPTIONAL_SIZE = auto()  # Zero or more.
    TEXTS = auto()
    TENSORS = auto()
    TIMED_ON = auto()
    POSITION = auto()  # The position of another operator. Merging renumbers it.
    # Merging adds up these two. For the kinds above, it keeps the first value.
    STATS = auto()
    OPTIONAL_TOTAL = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class OperatorRow:
    """An operator as it is stored, with a field for each column. A default means "not recorded"."""

    name: Annotated[str, OperatorKind.TEXT]
    index: Annotated[int | None, OperatorKind.OPTIONAL_INTEGER] = None
    op_type: Annotated[str | None, OperatorKind.OPTIONAL_TEXT] = None
    placement: Annotated[str | None, OperatorKind.OPTIONAL_TEXT] = None
    timed_on: Annotated[TimedOn, OperatorKind.TIMED_ON] = "host"
    inputs: Annotated[tuple[TensorSpec, ...], OperatorKind.TENSORS] = ()
    sources: Annotated[tuple[str, ...], OperatorKind.TEXTS] = ()
    parent: Annotated[int | None, OperatorKind.POSITION, "The position of an earlier operator."] = (
        None
    )
    time: Annotated[Stats, OperatorKind.STATS]
    outputs: Annotated[tuple[TensorSpec, ...], OperatorKind.TENSORS, AddedIn(1)] = ()
    output_bytes: Annotated[int | None, OperatorKind.OPTIONAL_SIZE, AddedIn(1)] = None
    host_ns: Annotated[
        int | None,
        OperatorKind.OPTIONAL_TOTAL,
        AddedIn(1),
        "The time of its calls on the host, if `time` is of the device. It is in no total.",
    ] = None
    flops: Annotated[
        int | None, OperatorKind.OPTIONAL_SIZE, AddedIn(1), "Of the same call as `inputs`."
    ] = None
    moved_bytes: Annotated[
        int | None, OperatorKind.OPTIONAL_SIZE, AddedIn(1), "Read and written in that call."
    ] = None
    weights: Annotated[
        tuple[TensorSpec, ...],
        OperatorKind.TENSORS,
        AddedIn(1),
        "Its constant inputs, also those that the runtime has packed and `inputs` lacks.",
    ] = ()
    attributes: Annotated[
        tuple[str, ...], OperatorKind.TEXTS, AddedIn(1), "Some of the node's, as `name=value`."
    ] = ()


OPERATOR_COLUMNS = columns_of(OperatorRow, OperatorKind)


@dataclass(frozen=True, slots=True)
class Operator:
    """An operator as the runtime executes it. `time` includes its children; `self_ns` does not."""

    name: str
    index: int | None
    op_type: str | None
    placement: str | None
    timed_on: TimedOn
    inputs: tuple[TensorSpec, ...] = field(repr=False)
    sources: tuple[str, ...] = field(repr=False)
    parent: "Operator | None" = field(repr=False)
    time: Stats
    self_ns: int
    outputs: tuple[TensorSpec, ...] = field(default=(), repr=False)
    output_bytes: int | None = field(default=None, repr=False)
    flops: int | None = field(default=None, repr=False)
    _host_ns: int | None = field(default=None, repr=False)
    _moved_bytes: int | None = field(default=None, repr=False)
    _weights: tuple[TensorSpec, ...] = field(default=(), repr=False)
    _attributes: tuple[str, ...] = field(default=(), repr=False)

    if not TYPE_CHECKING:
        __getattr__ = default_of_field


def host_ns_of(operator: Operator) -> int | None:
    """The time that a device-timed operator's calls took on the host, to launch and to wait."""
    return operator._host_ns


def moved_bytes_of(operator: Operator) -> int | None:
    """The bytes that it read and wrote, in the same call as its `inputs`."""
    return operator._moved_bytes


def weights_of(operator: Operator) -> tuple[TensorSpec, ...]:
    return operator._weights


def attributes_of(operator: Operator) -> tuple[str, ...]:
    return operator._attributes


# Operator has a field for every column. All are copied as they are, except for the parent.
_COPIED = {
    column.name: fields_by_column(Operator)[column.name]
    for column in OPERATOR_COLUMNS
    if column.name != "parent"
}


def link_operators(rows: Sequence[OperatorRow]) -> tuple[Operator, ...]:
    """Make the public operators, each with its parent and its own time."""
    tree = OperatorTree([ABSENT if row.parent is None else row.parent for row in rows])
    # The array holds Python integers, because the totals of merged profiles can exceed 64 bits.
    own_ns = tree.own_times(np.array([row.time.total_ns for row in rows], object))
    operators: list[Operator] = []
    for row, self_ns in zip(rows, own_ns[:-1], strict=True):
        parent = None if row.parent is None else operators[row.parent]
        copied = {ours: getattr(row, column) for column, ours in _COPIED.items()}
        operators.append(Operator(**copied, parent=parent, self_ns=self_ns))
    return tuple(operators)


def rows_of(operators: Sequence[Operator]) -> list[OperatorRow]:
    """The inverse of `link_operators`."""
    positions = positions_by_name(operators)
    return [
        OperatorRow(
            **{column: getattr(each, ours) for column, ours in _COPIED.items()},
            parent=positions[each.parent.name] if each.parent else None,
        )
        for each in operators
    ]


def positions_by_name(operators: Sequence[Operator]) -> dict[str, int]:
    return {operator.name: position for position, operator in enumerate(operators)}


def tree_of(operators: Sequence[Operator]) -> OperatorTree:
    positions = positions_by_name(operators)
    return OperatorTree([positions[op.parent.name] if op.parent else ABSENT for op in operators])


def unique_names(names: Sequence[str]) -> list[str]:
    """Make the names unique. Repeats of a name get the suffixes `#2`, `#3` and so on."""
    taken = set(names)
    uses: dict[str, int] = defaultdict(int)
    result = []
    for plain in names:
        name = plain
        uses[plain] += 1
        while uses[plain] > 1 and (name := f"{plain}#{uses[plain]}") in taken:
            uses[plain] += 1
        taken.add(name)
        result.append(name)
    return result
