"""A Profile as JSON."""

import math
import os
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from opscope._errors import OpscopeError
from opscope._profile.columns import ABSENT, Column
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow
from opscope._profile.operator import Operator
from opscope._profile.runs import RunTable
from opscope._profile.stats import Stats, histogram_of, stated_median_of
from opscope._profile.tensor_spec import TensorSpec, dtype_name
from opscope._storage import document
from opscope._storage.atomic import write_atomically
from opscope._storage.gaps import gaps_from_starts, run_of_each_event
from opscope._words import well_formed

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


def save(profile: ProfileData, path: str | os.PathLike[str]) -> None:
    content = encode(profile)
    if len(content) > document.MAX_FILE_BYTES:
        raise OpscopeError(
            f"cannot write {os.fspath(path)}: it would be larger than the "
            f"{document.MAX_FILE_BYTES >> 20} MiB that opscope reads; "
            "record with a smaller buffer_events"
        )
    write_atomically(path, content)


def encode(profile: ProfileData) -> bytes:
    return msgspec.json.encode(document_of(profile)) + b"\n"


def document_of(profile: ProfileData) -> document.Document:
    return document.Document(
        format=document.FORMAT,
        version=document.Version(document.MAJOR_VERSION, document.MINOR_VERSION),
        model=document.Model(
            well_formed(profile.model.name), _optional_text(profile.model.fingerprint)
        ),
        backend=well_formed(profile.backend),
        environment={
            well_formed(key): well_formed(value) if isinstance(value, str) else value
            for key, value in profile.environment.items()
        },
        capture=well_formed(profile.capture),
        capture_reason=well_formed(profile.capture_reason),
        load_ns=profile.load_ns,
        first_run_ns=profile.first_run_ns,
        failed_runs=profile.failed_runs,
        overwritten_runs=profile.overwritten_runs,
        sample_every=profile.sample_every,
        timed_runs=profile.timed_runs,
        timed_ns=profile.timed_ns,
        latency=saved_stats(profile.latency),
        operators=_operators(profile.operators),
        runs=_runs(profile.run_table),
        slow_runs=_runs(profile.slow_table),
        usual_runs=_runs(profile.usual_table),
        history=[_minute(row) for row in profile.minutes],
        time_unit=profile.time_unit,
    )


def _optional_text(text: str | None) -> str | None:
    return None if text is None else well_formed(text)


def saved_stats(stats: Stats) -> document.Stats:
    return document.Stats(
        count=stats.count,
        total_ns=stats.total_ns,
        min_ns=stats.min_ns,
        max_ns=stats.max_ns,
        buckets=histogram_of(stats).buckets.tolist(),
        bucket_counts=histogram_of(stats).counts.tolist(),
        median_ns=stated_median_of(stats),
    )


def _operators(operators: tuple[Operator, ...]) -> list[document.Operator]:
    positions = {id(operator): at for at, operator in enumerate(operators)}
    return [
        document.Operator(
            name=well_formed(operator.name),
            index=operator.index,
            op_type=_optional_text(operator.op_type),
            placement=_optional_text(operator.placement),
            timed_on=operator.timed_on,
            inputs=[_tensor(spec) for spec in operator.inputs],
            sources=[well_formed(source) for source in operator.sources],
            parent=None if operator.parent is None else positions[id(operator.parent)],
            time=saved_stats(operator.time),
        )
        for operator in operators
    ]


def _tensor(spec: TensorSpec) -> document.Tensor:
    quantization = None
    if spec.quantization is not None:
        scale, zero_point = spec.quantization
        quantization = document.Quantization(_scale(scale), zero_point)
    return document.Tensor(
        well_formed(spec.name), well_formed(dtype_name(spec.dtype)), spec.shape, quantization
    )


def _scale(scale: float) -> document.Scale:
    if math.isnan(scale):
        return "nan"
    if math.isinf(scale):
        return "inf" if scale > 0 else "-inf"
    return scale


def _minute(row: MinuteRow) -> document.Minute:
    return document.Minute(
        minute=row.number,
        latency=saved_stats(row.latency),
        operator_calls=_collapsed(row.operator_calls.tolist()),
        operator_ns=row.operator_ns.tolist(),
    )


def _runs(table: RunTable) -> document.Runs:
    # Counting from an origin keeps times below 2**53, where JavaScript and jq start to round.
    starts_ns = table.started_at_ns
    origin_s = int(starts_ns[0]) // document.NS_PER_S if len(table.id) and table.is_dated else 0
    deltas_ns = np.diff(starts_ns, prepend=origin_s * document.NS_PER_S).tolist()
    return document.Runs(
        origin_s=origin_s if table.is_dated else None,
        id_delta=np.diff(table.id, prepend=0).tolist(),
        started_at_delta_ns=deltas_ns if table.is_dated or np.any(starts_ns != ABSENT) else None,
        duration_ns=table.duration_ns.tolist(),
        pid=_optional(table.pid),
        thread=_optional(table.thread),
        idle_ns=_optional(table.idle_ns),
        concurrency=_optional(table.concurrency),
        cpu_ns=_optional(table.cpu_ns),
        sampled=_collapsed(table.sampled.tolist()),
        truncated=_collapsed(table.truncated.tolist()),
        novelty=_collapsed(table.novelty.tolist()),
        usual_ns=_optional(table.usual_ns),
        event_count=_collapsed(table.event_count.tolist()),
        host=_lookup(table.host, _optional_text),
        tag=_lookup(table.tag, _optional_text),
        error=_lookup(table.error, _optional_text),
        input_shapes=_lookup((tuple(shapes.items()) for shapes in table.input_shapes), _shapes),
        events=_events(table),
    )


def _events(table: RunTable) -> document.Events:
    known = table.event_start_ns != ABSENT
    gap_ns = np.zeros(len(known), np.int64)
    gap_ns[known] = gaps_from_starts(
        table.event_start_ns[known],
        table.event_duration_ns[known],
        run_of_each_event(table.event_count)[known],
    )
    return document.Events(
        operator=table.event_operator.tolist(),
        gap_ns=_with_nulls(gap_ns, ~known),
        duration_ns=table.event_duration_ns.tolist(),
    )


def _shapes(shapes: Iterable[tuple[str, tuple[int, ...]]]) -> list[document.InputShape]:
    return [document.InputShape(well_formed(name), shape) for name, shape in shapes]


def _with_nulls(column: Column, absent: NDArray[np.bool_]) -> list[int | None]:
    values: list[int | None] = column.tolist()
    for at in np.flatnonzero(absent).tolist():
        values[at] = None
    return values


def _optional(column: Column) -> int | list[int | None] | None:
    return _collapsed(_with_nulls(column, column == ABSENT))


def _collapsed(values: list[Value]) -> Value | list[Value]:
    return values[0] if len(set(values)) == 1 else values


def _lookup(keys: Iterable[Key], convert: Callable[[Key], Value]) -> document.Lookup[Value]:
    distinct: dict[Key, int] = {}
    positions = [distinct.setdefault(key, len(distinct)) for key in keys]
    return document.Lookup([convert(key) for key in distinct], _collapsed(positions))
