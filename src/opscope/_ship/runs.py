"""Makes the rows of `runs`. A busy service has thousands a second, so it works on whole columns."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from opscope._folder.recordings import RecordingContent
from opscope._profile.columns import ABSENT, Column
from opscope._profile.dimensions import Dimensions
from opscope._profile.run_table import RunTable
from opscope._profile.runs import InputShapes
from opscope._profile.shape_classes import free_dimensions
from opscope._profile.tensor_spec import shapes_text
from opscope._ship.tables import DIMENSIONS, INSTANT, TEXT, Rows, rows_of
from opscope._words import well_formed

_NUMBERS = ("pid", "thread", "duration_ns", "usual_ns", "cpu_ns", "idle_ns", "concurrency")
_TEXTS = ("host", "session_id", "tag", "trace_id", "shape_class", "error")
_MAX_KNOWN_BYTES = 16 << 10  # Of the keys of one slot's KnownShapes.

_Shapes = tuple[list[tuple[str, int]], str | None]  # The cells `dimensions` and `input_shapes`.
KnownShapes = dict[Hashable, _Shapes]
"""The shapes that one slot's earlier runs had, by their key."""


def run_rows(content: RecordingContent, known: KnownShapes) -> tuple[int, Iterator[Rows]]:
    """Return the number of runs that were copied from the ring, and their rows."""
    table, keys = content.snapshot.ring(content.metadata)
    if not len(table.id):
        return 0, iter(())
    columns = run_columns(table, content.metadata.dimensions or {}, keys, known)
    if sum(len(key) for key in known if isinstance(key, bytes)) > _MAX_KNOWN_BYTES:
        known.clear()
    rows = rows_of("runs", content.metadata, content.slot_id, table.started_at_ns, columns)
    return len(table.id), rows


def numbers(column: Column) -> pa.Array:
    is_absent = column == ABSENT
    return pa.array(column, mask=is_absent if is_absent.any() else None)


def run_columns(
    table: RunTable,
    declared: Dimensions,
    keys: Mapping[str, Sequence[Hashable]],
    known: KnownShapes,
) -> dict[str, pa.Array]:
    """`keys` may say for a column which runs have the same value, which is then decoded once."""
    columns = {name: numbers(getattr(table, name)) for name in _NUMBERS}
    for name in _TEXTS:
        values = getattr(table, name)
        if name in keys:
            rows, codes = _distinct(keys[name])
            columns[name] = _spread([values[row] for row in rows.values()], TEXT, codes)
        else:
            columns[name] = pa.array(list(values), TEXT)
    rows, codes = _distinct(keys.get("input_shapes", range(len(table.id))))
    for key in rows.keys() - known.keys():
        known[key] = _cells_of(declared, table.input_shapes[rows[key]])
    dimensions, texts = zip(*map(known.__getitem__, rows), strict=True)
    return columns | {
        "run_id": pa.array(table.id),
        "started_at": pa.array(table.started_at_ns // 1000, INSTANT),
        "dimensions": _spread(dimensions, DIMENSIONS, codes),
        "input_shapes": _spread(texts, TEXT, codes),
        "sampled": pa.array(table.sampled != 0),
        "launch_only": pa.array(table.launch_only != 0),
    }


def _distinct(keys: Sequence[Hashable]) -> tuple[dict[Hashable, int], Column]:
    """Return a row for each distinct key, and for each row the position of its key among those."""
    if keys.count(keys[0]) == len(keys):
        return {keys[0]: 0}, np.zeros(len(keys), np.int64)
    rows = dict(zip(keys, range(len(keys)), strict=True))
    codes = dict(zip(rows, range(len(rows)), strict=True))
    return rows, np.fromiter(map(codes.__getitem__, keys), np.int64)


def _spread(values: Sequence[object], kind: pa.DataType, codes: Column) -> pa.Array:
    array = pa.array(values, kind)
    return pa.repeat(array[0], len(codes)) if len(values) == 1 else array.take(codes)


def _cells_of(declared: Dimensions, shapes: InputShapes) -> _Shapes:
    sizes = [(well_formed(name), size) for name, size in free_dimensions(declared, shapes).items()]
    return sizes, well_formed(shapes_text(shapes.items())) or None
