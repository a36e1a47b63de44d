"""A RunTable in the saved file: an object with a key for each of RUN_COLUMNS.

The ids, the starts and the events are saved as differences, under keys of their own.
"""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, Struct, defstruct

from opscope._profile.columns import ABSENT, Column, frozen
from opscope._profile.limits import MAX_DIMENSIONS, MAX_LABEL_LENGTH, MAX_TEXT_LENGTH
from opscope._profile.run_table import RUN_COLUMNS, RunKind, RunTable
from opscope._profile.runs import InputShapes, Novelty
from opscope._storage.json_values import (
    NS_PER_S,
    Encoding,
    InconsistentError,
    Integer,
    Natural,
    collapsed,
    expanded,
    optional_text,
    require,
    struct_field,
    with_nulls,
)
from opscope._storage.saved_events import SavedEvents, read_events, write_events
from opscope._words import well_formed

_Flag = Annotated[int, Meta(ge=0, le=1)]
_Novelty = Annotated[int, Meta(ge=0, le=int(max(Novelty)))]


class SavedShape(Struct, frozen=True, gc=False):
    name: str
    shape: tuple[Integer, ...]


# The next three classes are dictionary-encoded columns. `values` holds each distinct value once,
# and `positions` holds each run's position in `values`.


class SavedLabels(Struct):
    values: list[Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)] | None]
    positions: Natural | list[Natural]


class SavedTexts(Struct):
    values: list[Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | None]
    positions: Natural | list[Natural]


class SavedShapes(Struct):
    values: list[list[SavedShape]]
    positions: Natural | list[Natural]


def _write_integers(column: Column) -> int | list[int]:
    return collapsed(column.tolist())


def _write_optional(column: Column) -> int | list[int | None] | None:
    return collapsed(with_nulls(column, column == ABSENT))


def _distinct(keys: Iterable[Hashable], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Dictionary-encode a column: return its distinct `values` and each run's `positions`."""
    seen: dict[Hashable, int] = {}
    positions = [seen.setdefault(key, len(seen)) for key in keys]
    return {"values": [convert(key) for key in seen], "positions": collapsed(positions)}


def _write_shapes(column: Sequence[InputShapes]) -> SavedShapes:
    def convert(items: Iterable[tuple[str, tuple[int, ...]]]) -> list[SavedShape]:
        return [SavedShape(well_formed(name), shape) for name, shape in items]

    # `shapes_key` is not used, because it sorts the inputs and the file keeps their order.
    return SavedShapes(**_distinct((tuple(shapes.items()) for shapes in column), convert))


def _one_for_each_run(saved: Any, where: str, run_count: int) -> list[Any]:
    values = expanded(saved, run_count)
    require(len(values) == run_count, f"{where} has {len(values)} values for {run_count} runs")
    return values


def _read_integers(saved: Any, where: str, run_count: int) -> Column:
    if not isinstance(saved, list):
        return frozen(np.full(run_count, ABSENT if saved is None else saved))
    values = _one_for_each_run(saved, where, run_count)
    return frozen([ABSENT if value is None else value for value in values])


def _looked_up(
    values: Sequence[Any], saved_positions: Any, where: str, run_count: int
) -> tuple[Any, ...]:
    positions = _one_for_each_run(saved_positions, f"{where}.positions", run_count)
    require(max(positions, default=-1) < len(values), f"{where} has a position past its values")
    return tuple(map(values.__getitem__, positions))


def _read_texts(saved: SavedLabels | SavedTexts, where: str, run_count: int) -> tuple[Any, ...]:
    return _looked_up(saved.values, saved.positions, where, run_count)


@functools.lru_cache(maxsize=1024)  # The saves of a fleet repeat the same shapes.
def _shapes_of(inputs: tuple[SavedShape, ...]) -> InputShapes:
    return {each.name: each.shape for each in inputs}


def _read_shapes(saved: SavedShapes, where: str, run_count: int) -> tuple[Any, ...]:
    shapes = [_shapes_of(tuple(inputs)) for inputs in saved.values]
    require(
        all(len(each) + sum(map(len, each.values())) <= MAX_DIMENSIONS for each in shapes),
        f"{where} has a value of over {MAX_DIMENSIONS:,} inputs and dimensions",
    )
    return _looked_up(shapes, saved.positions, where, run_count)


def _read_running_sum(deltas: list[int], where: str, run_count: int, origin: int) -> Column:
    try:
        sums = accumulate(_one_for_each_run(deltas, where, run_count), initial=origin)
        return frozen(list(sums)[1:])
    except OverflowError:
        raise InconsistentError(f"{where} adds up past 64 bits") from None


# Each `read` takes the saved value, the value's path in the file, and the number of runs.
_ENCODINGS = {
    RunKind.DURATION: Encoding(list[Natural], np.ndarray.tolist, _read_integers),
    RunKind.COUNT: Encoding(Natural | list[Natural], _write_integers, _read_integers),
    RunKind.OPTIONAL_NUMBER: Encoding(
        Natural | list[Natural | None] | None, _write_optional, _read_integers
    ),
    RunKind.FLAG: Encoding(_Flag | list[_Flag], _write_integers, _read_integers),
    RunKind.NOVELTY: Encoding(_Novelty | list[_Novelty], _write_integers, _read_integers),
    RunKind.LABEL: Encoding(
        SavedLabels, lambda texts: SavedLabels(**_distinct(texts, optional_text)), _read_texts
    ),
    RunKind.TEXT: Encoding(
        SavedTexts, lambda texts: SavedTexts(**_distinct(texts, optional_text)), _read_texts
    ),
    RunKind.SHAPES: Encoding(SavedShapes, _write_shapes, _read_shapes),
}
_SAVED_AS_DIFFERENCES = (RunKind.ID, RunKind.START, RunKind.PER_EVENT)
_COLUMNS = {
    column: _ENCODINGS[column.kind]
    for column in RUN_COLUMNS
    if column.kind not in _SAVED_AS_DIFFERENCES
}

SavedRuns: Any = defstruct(
    "SavedRuns",
    [
        ("origin_s", Integer | None),
        ("id_delta", list[Integer]),
        ("started_at_delta_ns", list[Integer] | None),
        *(struct_field(column, encoding) for column, encoding in _COLUMNS.items()),
        ("events", SavedEvents),
    ],
    kw_only=True,
    namespace={
        "__doc__": "Runs, oldest first, as columns. A single value in place of a list holds for "
        "every run. The running sum of `id_delta` gives the ids. That of `started_at_delta_ns` "
        "gives the starts, counted from `origin_s`, which is in seconds since the Unix epoch."
    },
)


def write_runs(table: RunTable, events: SavedEvents | None = None) -> SavedRuns:
    """`events` takes the place of the table's events, if those are stored in another way."""
    # Counting from an origin keeps times below 2**53, where JavaScript and jq start to round.
    starts_ns = table.started_at_ns
    origin_s = int(starts_ns[0]) // NS_PER_S if len(table.id) and table.is_dated else 0
    deltas_ns = np.diff(starts_ns, prepend=origin_s * NS_PER_S).tolist()
    return SavedRuns(
        origin_s=origin_s if table.is_dated else None,
        id_delta=np.diff(table.id, prepend=0).tolist(),
        started_at_delta_ns=deltas_ns if table.is_dated or np.any(starts_ns != ABSENT) else None,
        **{column.name: how.write(getattr(table, column.name)) for column, how in _COLUMNS.items()},
        events=events or write_events(table),
    )


def read_runs(saved: SavedRuns, where: str, operator_count: int) -> RunTable:
    table = read_run_columns(saved, where)
    events: dict[str, Any] = read_events(
        saved.events, f"{where}.events", table.event_count, operator_count
    )
    return replace(table, **events)


def read_run_columns(saved: SavedRuns, where: str) -> RunTable:
    """Return the runs without their events, which the caller must add."""
    run_count = len(saved.id_delta)
    require(
        saved.origin_s is None or saved.started_at_delta_ns is not None,
        f"{where} has an origin_s but no starts",
    )
    columns = {"id": _read_running_sum(saved.id_delta, f"{where}.id_delta", run_count, origin=0)}
    if saved.started_at_delta_ns is not None:
        # Every 64-bit count of nanoseconds is a time that datetime can hold.
        columns["started_at_ns"] = _read_running_sum(
            saved.started_at_delta_ns,
            f"{where}.started_at_delta_ns",
            run_count,
            origin=(saved.origin_s or 0) * NS_PER_S,
        )
    for column, how in _COLUMNS.items():
        if (value := getattr(saved, column.name)) is not UNSET:
            columns[column.name] = how.read(value, f"{where}.{column.name}", run_count)
    return RunTable.of(**columns, is_dated=saved.origin_s is not None)
