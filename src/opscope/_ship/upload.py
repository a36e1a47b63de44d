"""Turns the spool's sealed rows into Parquet files, and gives them to the store."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from opscope._ship.spool import Spool
from opscope._ship.store import Store

_GROUP_BYTES = 8 << 20  # In memory.
# A run's value in these columns is just above that of the run before.
_RISING = ("run_id", "started_at")
# These have too many different values for a dictionary.
_VARIED = (*_RISING, "duration_ns", "cpu_ns", "idle_ns", "total_ns", "self_ns", "tag", "trace_id")


def upload(spool: Spool, store: Store) -> tuple[int, int]:
    """Upload all sealed files. Return the number of files, and the number of rows."""
    files, rows = spool.sealed_files(), 0
    for file in files:
        content, count = _parquet_of(spool.batches_of(file))
        store.put(file.folder, file.name, content)
        spool.remove(file)
        rows += count
    pa.default_memory_pool().release_unused()
    return len(files), rows


def _parquet_of(batches: Iterator[pa.RecordBatch]) -> tuple[pa.Buffer, int]:
    first, sink, rows = next(batches), pa.BufferOutputStream(), 0
    with ParquetWriter(
        sink,
        first.schema,
        compression="zstd",
        use_dictionary=[leaf for field in first.schema for leaf in _with_dictionary(field)],
        column_encoding={x: "DELTA_BINARY_PACKED" for x in _RISING if x in first.schema.names},
    ) as writer:
        for group in _row_groups(itertools.chain([first], batches)):
            writer.write_table(group)
            rows += len(group)
    return sink.getvalue(), rows


def _with_dictionary(field: pa.Field) -> list[str]:
    """The names that Parquet gives to those parts of a column whose values repeat."""
    if pa.types.is_map(field.type):
        return [f"{field.name}.key_value.{part}" for part in ("key", "value")]
    if pa.types.is_list(field.type):
        return [f"{field.name}.list.element.operator"]
    return [] if field.name in _VARIED else [field.name]


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)
