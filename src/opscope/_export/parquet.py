"""A table as Parquet, with text exactly as it was recorded."""

import io
from collections.abc import Iterable, Iterator

from opscope._errors import MissingRuntimeError
from opscope._export.models import Models
from opscope._export.size_limit import text_size
from opscope._export.tables import Row, table_of

_ROWS_IN_A_GROUP, _BYTES_IN_A_GROUP = 1 << 16, 64 << 20


def encode(models: Models, notes: list[str], name: str) -> Iterator[bytes]:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise MissingRuntimeError(
            f"the parquet format needs pyarrow ({error}); install opscope's `parquet` extra or "
            "pyarrow itself, or export as csv"
        ) from error

    table = table_of(models, notes, name)
    types = {
        "text": pa.string(),
        "integer": pa.int64(),
        "real": pa.float64(),
        "flag": pa.bool_(),
        "instant": pa.timestamp("ns", "UTC"),
    }
    schema = pa.schema([(column, types[kind]) for column, kind in table.columns.items()])
    backend = models.joined(lambda profile: profile.backend)
    about = {"model": models.name, "backend": backend, "notes": " ".join(notes)}
    sink = _Sink()
    # Parquet 2.6 has nanosecond timestamps. The default in older pyarrow has only microseconds.
    with ParquetWriter(sink, schema.with_metadata(about), version="2.6") as writer:
        for group in _row_groups(table.rows):
            writer.write_batch(pa.record_batch(list(zip(*group, strict=True)), schema=schema))
            yield sink.take()
    yield sink.take()


def _row_groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Split the rows into groups that fit in memory, even if their texts are very long."""
    group: list[Row] = []
    size = 0
    for row in rows:
        group.append(row)
        size += text_size(row)
        if len(group) == _ROWS_IN_A_GROUP or size > _BYTES_IN_A_GROUP:
            yield group
            group, size = [], 0
    if group:
        yield group


class _Sink(io.BytesIO):
    """Holds what pyarrow has written since the last `take`.

    Emptying the buffer is safe, because pyarrow keeps track of the file offsets itself.
    """

    def take(self) -> bytes:
        content = self.getvalue()
        self.seek(0)
        self.truncate()
        return content
