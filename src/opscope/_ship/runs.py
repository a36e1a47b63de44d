"""Makes the rows of `runs`. A busy service has thousands a second, so it works on whole columns."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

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


def run_rows(content: RecordingContent) -> tuple[int, Iterator[Rows]]:
    """Return the number of runs that were copied from the ring, and their rows."""
    table, keys = content.snapshot.ring(content.metadata)
    if not len(table.id):
        return 0, iter(())
    columns = run_columns(table, content.metadata.dimensions or {}, keys)
    rows = rows_of("runs", content.metadata, content.slot_id, table.started_at_ns, columns)
    return len(table.id), rows


def numbers(column: Column) -> pa.Array:
    return pa.array(column, mask=column == ABSENT)


def run_columns(
    table: RunTable, declared: Dimensions, keys: Mapping[str, Sequence[Hashable]]
) -> dict[str, pa.Array]:
    """`keys` may say for a column which runs have the same value, which is then decoded once."""

    def distinct(name: str) -> tuple[list[Any], Callable[[pa.Array], pa.Array]]:
        values = getattr(table, name)
        if name not in keys:
            return list(values), lambda array: array
        row_by_key = dict(zip(keys[name], range(len(values)), strict=True))
        found = [values[row] for row in row_by_key.values()]
        if len(found) == 1:
            return found, lambda array: pa.repeat(array[0], len(values))
        code_by_key = dict(zip(row_by_key, range(len(found)), strict=True))
        codes = pa.array(np.fromiter(map(code_by_key.__getitem__, keys[name]), np.int64))
        return found, lambda array: array.take(codes)

    columns = {name: numbers(getattr(table, name)) for name in _NUMBERS}
    for name in _TEXTS:
        texts, for_all_runs = distinct(name)
        columns[name] = for_all_runs(pa.array(texts, TEXT))
    shapes, for_all_runs = distinct("input_shapes")
    dimensions = [_dimensions(declared, each) for each in shapes]
    texts = [well_formed(shapes_text(each.items())) or None for each in shapes]
    return columns | {
        "run_id": pa.array(table.id),
        "started_at": pa.array(table.started_at_ns // 1000, INSTANT),
        "dimensions": for_all_runs(pa.array(dimensions, DIMENSIONS)),
        "input_shapes": for_all_runs(pa.array(texts, TEXT)),
        "sampled": pa.array(table.sampled != 0),
        "launch_only": pa.array(table.launch_only != 0),
    }


def _dimensions(declared: Dimensions, shapes: InputShapes) -> list[tuple[str, int]]:
    return [(well_formed(name), size) for name, size in free_dimensions(declared, shapes).items()]
