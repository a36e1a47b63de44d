"""Reads a dataclass as a table of columns. Each field is annotated with the kind of its values.

`RunTable` and `OperatorRow` are the two tables. Merging, the JSON reader and writer, and the JSON
Schema all loop over their columns, so none of those names an ordinary column.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

Kind = TypeVar("Kind")


class AddedIn(NamedTuple):
    """Marks a column that the saved format has had only since this minor version.

    An older file lacks the column, and reads as if it had not been recorded.
    """

    minor_version: int


@dataclass(frozen=True)
class ColumnSpec(Generic[Kind]):
    name: str
    kind: Kind
    minor_version: int
    description: str | None  # For the JSON Schema.


def columns_of(table: Any, kinds: type[Kind]) -> tuple[ColumnSpec[Kind], ...]:
    """The fields that are written `Annotated[type, kind]`, in order.

    An `AddedIn` and a description may follow the kind.
    """
    columns = []
    for field in dataclasses.fields(table):
        notes = {type(note): note for note in getattr(field.type, "__metadata__", ())}
        if kinds in notes:
            version = notes.get(AddedIn, AddedIn(0)).minor_version
            columns.append(ColumnSpec(field.name, notes[kinds], version, notes.get(str)))
    return tuple(columns)


def fields_by_column(value_class: Any) -> dict[str, str]:
    """The field of `Run` or `Operator` for each column's name. A private field has a leading _."""
    return {field.name.lstrip("_"): field.name for field in dataclasses.fields(value_class)}
