"""A table as Parquet, with text exactly as it was recorded."""

import itertools

from opscope._errors import MissingRuntimeError, UsageError
from opscope._export import repeats
from opscope._export.tables import table_of
from opscope._profile.data import ProfileData

_ROWS_IN_A_GROUP, _BYTES_IN_A_GROUP = 1 << 16, 64 << 20


def encode(profile: ProfileData, notes: list[str], name: str) -> bytes:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise MissingRuntimeError(
            f"the parquet format needs pyarrow ({error}); install opscope's `parquet` extra or "
            "pyarrow itself, or export as csv"
        ) from error

    table = table_of(profile, notes, name, is_packed=True)
    types = {
        "text": pa.string(),
        "integer": pa.int64(),
        "real": pa.float64(),
        "flag": pa.bool_(),
        "instant": pa.timestamp("ns", "UTC"),
    }
    schema = pa.schema([(column, types[kind]) for column, kind in table.columns.items()])
    rows = iter(table.rows)
    size = min(_ROWS_IN_A_GROUP, _BYTES_IN_A_GROUP // (table.widest_bytes + 1) + 1)
    group = list(itertools.islice(rows, size))  # Which makes the notes.

    about = {"model": profile.model.name, "backend": profile.backend, "notes": " ".join(notes)}
    sink = pa.BufferOutputStream()
    # Older versions of the format, and older pyarrow's default, stop at microseconds.
    with ParquetWriter(sink, schema.with_metadata(about), version="2.6") as writer:
        while group:
            writer.write_batch(pa.record_batch(list(zip(*group, strict=True)), schema=schema))
            if sink.tell() > repeats.MAX_REPEATED_BYTES:
                limit = f"{repeats.MAX_REPEATED_BYTES >> 30} GiB"
                raise UsageError(f"the file would be larger than {limit}; {repeats.SMALLER}")
            group = list(itertools.islice(rows, size))
    return bytes(sink.getvalue())
