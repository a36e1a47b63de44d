"""Reads a dataclass as a table of columns. Each field is annotated with the kind of its values.

`RunTable` and `OperatorRow` are the two tables. Merging, the JSON reader and writer, and the JSON
Schema all loop over the columns. So adding a column of an existing kind needs no change to them.
"""

import dataclasses
from dataclasses import MISSING, dataclass
from typing import Any, Generic, NamedTuple, TypeVar

Kind = TypeVar("Kind")


class AddedIn(NamedTuple):
    """Marks a column that was added to the saved format in this minor version.

    An older file lacks the column. The reader then treats the column as not recorded.
    """

    minor_version: int


@dataclass(frozen=True)
class ColumnSpec(Generic[Kind]):
    name: str
    kind: Kind
    minor_version: int
    description: str | None  # For the JSON Schema.


def columns_of(table: Any, kinds: type[Kind]) -> tuple[ColumnSpec[Kind], ...]:
    """Return the fields that are declared as `Annotated[type, kind]`, in order.

    An `AddedIn` and a description may follow the kind.
    """
    columns = []
    for field in dataclasses.fields(table):
        notes = {type(note): note for note in getattr(field.type, "__metadata__", ())}
        if kinds in notes:
            version = notes.get(AddedIn, AddedIn(0)).minor_version
            columns.append(ColumnSpec(field.name, notes[kinds], version, notes.get(str)))
    return tuple(columns)


def default_of_field(value: Any, name: str) -> Any:
    """The `__getattr__` of Run and Operator. A pickle of opscope 0.2.0 lacks their later fields."""
    if (known := value.__dataclass_fields__.get(name)) and known.default is not MISSING:
        return known.default
    raise AttributeError(f"{type(value).__name__!r} object has no attribute {name!r}")


def fields_by_column(value_class: Any) -> dict[str, str]:
    """Map column names to the field names of `Run` or `Operator`.

    The two names are the same, except that a private field has a leading underscore.
    """
    return {field.name.lstrip("_"): field.name for field in dataclasses.fields(value_class)}
