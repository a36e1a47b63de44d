"""The three tables: their columns, their version, and the folders of their partitions.

The tables are stored data. A column may be added at the end. Any other change needs a new VERSION.
Every type is one that Spark reads too, so times have microseconds and no integer is unsigned.
"""

import functools
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from opscope._block.metadata import Metadata
from opscope._profile.columns import Column
from opscope._profile.runs import utc_time
from opscope._words import well_formed

VERSION = 1
_DAY_NS = 24 * 3600 * 10**9

TEXT, INTEGER, FLAG, INSTANT = pa.string(), pa.int64(), pa.bool_(), pa.timestamp("us", "UTC")
DIMENSIONS = pa.map_(TEXT, INTEGER)
EVENT = pa.struct({"operator": TEXT, "start_ns": INTEGER, "duration_ns": INTEGER})

_SOURCE = dict.fromkeys(("model_name", "fingerprint", "backend", "slot", "host"), TEXT)
_RUNS = _SOURCE | {
    "session_id": TEXT,
    **dict.fromkeys(("pid", "thread", "run_id"), INTEGER),
    "started_at": INSTANT,
    **dict.fromkeys(("duration_ns", "usual_ns", "cpu_ns", "idle_ns", "concurrency"), INTEGER),
    **dict.fromkeys(("tag", "trace_id", "shape_class"), TEXT),
    "dimensions": DIMENSIONS,
    **dict.fromkeys(("input_shapes", "error"), TEXT),
    **dict.fromkeys(("sampled", "launch_only"), FLAG),
}
_SLOW_RUNS = _RUNS | {
    **dict.fromkeys(("cause", "explanation", "slowest_operator"), TEXT),
    "truncated": FLAG,
    "events": pa.list_(EVENT),
}
_MINUTES = _SOURCE | {
    "minute": INSTANT,
    **dict.fromkeys(("operator", "op_type", "placement", "parent"), TEXT),
    **dict.fromkeys(("calls", "total_ns", "self_ns", "missed_runs", "sample_every"), INTEGER),
    "environment": pa.map_(TEXT, TEXT),
}
SCHEMAS = {
    name: pa.schema(columns, {"opscope_table": name, "opscope_table_version": str(VERSION)})
    for name, columns in {"runs": _RUNS, "slow_runs": _SLOW_RUNS, "minutes": _MINUTES}.items()
}

_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
# Engines guess a partition's type from its values, and would not leave these words as text.
_NOT_TEXT = {"null", "nan", "inf", "infinity", "epoch", "true", "false"}


@dataclass(frozen=True)
class Rows:
    """Rows of one partition of one table. `folder` is relative to the store."""

    folder: str
    batch: pa.RecordBatch


@functools.lru_cache(maxsize=256)
def partition_of(model_name: str) -> str:
    """Return the value of the partition `model`. For a plain name, that is the name itself.

    Escaping other names would not do, because each engine undoes escapes in its own way.
    """
    is_plain = _PLAIN_NAME.fullmatch(model_name) and "--" not in model_name
    if is_plain and model_name.lower() not in _NOT_TEXT:
        return model_name
    words = "_".join(["m", *re.findall(r"[A-Za-z0-9]+", model_name)])[:48]
    return f"{words}--{hashlib.sha256(model_name.encode(errors='surrogatepass')).hexdigest()[:12]}"


def rows_of(
    table: str, metadata: Metadata, slot_id: str, times_ns: Column, columns: Mapping[str, Any]
) -> Iterator[Rows]:
    """Add the columns that name the source, and split the rows by the day of `times_ns`."""
    model, schema = metadata.model, SCHEMAS[table]
    source = {
        "model_name": model.name,
        "fingerprint": model.fingerprint,
        "backend": metadata.backend,
        "slot": slot_id,
    }
    repeated = {
        name: pa.repeat(pa.scalar(text and well_formed(text), TEXT), len(times_ns))
        for name, text in source.items()
    }
    batch = pa.RecordBatch.from_pydict({**repeated, **columns}, schema)
    days = times_ns // _DAY_NS
    edges = [0, *(np.flatnonzero(np.diff(days)) + 1).tolist(), len(days)]
    for first, end in itertools.pairwise(edges):
        day = utc_time(int(days[first]) * _DAY_NS).date()
        folder = f"v{VERSION}/{table}/day={day}/model={partition_of(model.name)}"
        yield Rows(folder, batch[first:end])
