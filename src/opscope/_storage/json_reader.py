"""A Profile from JSON. All is checked here, so nothing fails when it is looked at later."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import msgspec
import numpy as np

from opscope._errors import OpscopeError
from opscope._profile.columns import ABSENT, Column, frozen
from opscope._profile.data import ModelInfo, ProfileData
from opscope._profile.history import MinuteRow
from opscope._profile.limits import MAX_DIMENSIONS, past_limit
from opscope._profile.operator import MAX_OPERATOR_DEPTH, OperatorRow, link_operators
from opscope._profile.runs import RunTable
from opscope._profile.stats import Histogram, Stats, make_stats
from opscope._profile.tensor_spec import TensorSpec, dtype_named
from opscope._storage import document
from opscope._storage.gaps import run_of_each_event, starts_from_gaps

Value = TypeVar("Value")

_WHAT_IS_READ = "give a file written by Profile.save or `opscope bench -o`"
_WAY_OUT = "copy or save it again"


class OtherKindError(OpscopeError):
    """JSON that is not a saved profile. The message says only how that shows."""


class _InconsistentError(Exception):
    """The parts of a well-formed document contradict each other, or are past a limit."""


def decode(content: bytes, file_name: str) -> ProfileData:
    try:
        _check_header(content, file_name)
        return profile_of(msgspec.json.decode(content, type=document.Document), file_name)
    except msgspec.ValidationError as error:
        raise _damaged(file_name, error) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        # msgspec calls some cuts malformed, such as one inside a number.
        unfinished = content.lstrip().startswith(b"{") and not content.rstrip().endswith(b"}")
        if unfinished or "truncated" in str(error):
            raise OpscopeError(f"{file_name} is cut off; {_WAY_OUT}") from error
        raise OpscopeError(f"{file_name} is not UTF-8 JSON ({error}); {_WHAT_IS_READ}") from error
    except RecursionError as error:
        raise OpscopeError(f"{file_name} is nested too deeply; {_WHAT_IS_READ}") from error


def profile_of(saved: document.Document, file_name: str) -> ProfileData:
    """The profile in a decoded document, which may be a part of a larger one."""
    _check_version(saved, file_name)
    try:
        return _profile(saved)
    except _InconsistentError as error:
        raise _damaged(file_name, error) from error


def stats_of(saved: document.Stats, where: str, file_name: str) -> Stats:
    """Statistics that stand outside a profile, at the key `where`."""
    try:
        return _stats(saved, where)
    except _InconsistentError as error:
        raise _damaged(file_name, error) from error


def _damaged(file_name: str, problem: object) -> OpscopeError:
    return OpscopeError(f"{file_name} is damaged: {problem}; {_WAY_OUT}")


def _check_header(content: bytes, file_name: str) -> None:
    try:
        header = msgspec.json.decode(content, type=document.Header)
    except msgspec.ValidationError as error:
        if f'"{document.FORMAT}"'.encode() in content:
            raise
        raise OtherKindError(str(error)) from error
    if header.format != document.FORMAT:
        raise OtherKindError(f"its format is {header.format[:40]!r}")
    _check_version(header, file_name)


def _check_version(header: document.Header, file_name: str) -> None:
    if header.format != document.FORMAT:
        raise OpscopeError(
            f"{file_name} is not an opscope profile (its format is {header.format[:40]!r}); "
            f"{_WHAT_IS_READ}"
        )
    major, minor = header.version.major, header.version.minor
    if major > document.MAJOR_VERSION:
        raise OpscopeError(
            f"{file_name} has format version {major}.{minor}, newer than the "
            f"{document.MAJOR_VERSION}.x that this opscope reads; upgrade opscope"
        )
    if major < 1:
        raise _damaged(file_name, f"there is no format version {major}.{minor}")


def _require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise _InconsistentError(problem)


def _profile(saved: document.Document) -> ProfileData:
    environment = {
        key: value
        for key, value in saved.environment.items()
        if not isinstance(value, bool | list | dict)
    }
    _require(
        saved.time_unit == "ns" or not (saved.latency.count or saved.history),
        "a profile in ticks has no latency and no history",
    )
    operator_count = len(saved.operators)
    return ProfileData(
        model=ModelInfo(saved.model.name, saved.model.fingerprint),
        backend=saved.backend,
        environment=environment,
        load_ns=saved.load_ns,
        capture=saved.capture,
        capture_reason=saved.capture_reason,
        latency=_stats(saved.latency, "latency"),
        operators=link_operators(_operator_rows(saved.operators)),
        overwritten_runs=saved.overwritten_runs,
        time_unit=saved.time_unit,
        sample_every=saved.sample_every,
        first_run_ns=saved.first_run_ns,
        failed_runs=saved.failed_runs,
        timed_runs=saved.timed_runs,
        timed_ns=saved.timed_ns,
        run_table=_run_table(saved.runs, "runs", operator_count),
        slow_table=_run_table(saved.slow_runs, "slow_runs", operator_count),
        usual_table=_run_table(saved.usual_runs, "usual_runs", operator_count),
        minutes=_minute_rows(saved.history, operator_count),
    )


def _stats(saved: document.Stats, where: str) -> Stats:
    buckets, counts = saved.buckets, saved.bucket_counts
    _require(len(buckets) == len(counts), f"{where} has not one count for each bucket")
    _require(all(a < b for a, b in pairwise(buckets)), f"{where}.buckets do not ascend")
    _require(sum(counts) <= document.MAX_INTEGER, f"{where}.bucket_counts add up past 64 bits")
    if saved.min_ns is not None and saved.max_ns is not None:
        _require(saved.min_ns <= saved.max_ns, f"{where}.min_ns is above its max_ns")
    return make_stats(
        saved.count,
        saved.total_ns,
        saved.min_ns,
        saved.max_ns,
        Histogram(frozen(buckets), frozen(counts)),
        saved.median_ns,
    )


def _operator_rows(operators: list[document.Operator]) -> list[OperatorRow]:
    _require(len({each.name for each in operators}) == len(operators), "operators share a name")
    _require(
        sum(each.time.total_ns for each in operators) <= document.MAX_INTEGER,
        "the operators' times add up past 64 bits",
    )
    rows = []
    depths: list[int] = []
    for at, saved in enumerate(operators):
        where = f"operators[{at}]"
        parent = saved.parent
        _require(parent is None or parent < at, f"{where}.parent is not an earlier operator")
        depths.append(0 if parent is None else depths[parent] + 1)
        _require(
            depths[at] <= MAX_OPERATOR_DEPTH,
            f"{where} is nested more than {MAX_OPERATOR_DEPTH} deep",
        )
        rows.append(
            OperatorRow(
                name=saved.name,
                index=saved.index,
                op_type=saved.op_type,
                placement=saved.placement,
                timed_on=saved.timed_on,
                inputs=tuple(_tensor_spec(tensor) for tensor in saved.inputs),
                sources=tuple(saved.sources),
                parent=parent,
                time=_stats(saved.time, f"{where}.time"),
            )
        )
        if excess := past_limit(rows[-1]):
            raise _InconsistentError(excess)
    return rows


def _tensor_spec(saved: document.Tensor) -> TensorSpec:
    quantization = None
    if saved.quantization is not None:
        quantization = float(saved.quantization.scale), saved.quantization.zero_point
    return TensorSpec(saved.name, dtype_named(saved.dtype), saved.shape, quantization)


def _minute_rows(history: list[document.Minute], operator_count: int) -> tuple[MinuteRow, ...]:
    _require(
        all(a.minute < b.minute for a, b in pairwise(history)), "history's minutes do not ascend"
    )
    rows = []
    for at, saved in enumerate(history):
        calls = saved.operator_calls
        calls = calls if isinstance(calls, list) else [calls] * operator_count
        _require(
            len(calls) == len(saved.operator_ns) == operator_count,
            f"history[{at}] has not one value for each operator",
        )
        latency = _stats(saved.latency, f"history[{at}].latency")
        rows.append(MinuteRow(saved.minute, latency, frozen(calls), frozen(saved.operator_ns)))
    return tuple(rows)


def _run_table(saved: document.Runs, where: str, operator_count: int) -> RunTable:
    run_count = len(saved.id_delta)

    def expanded(values: Value | list[Value], key: str) -> list[Value]:
        if not isinstance(values, list):
            return [values] * run_count
        _require(
            len(values) == run_count, f"{where}.{key} has {len(values)} values for {run_count} runs"
        )
        return values

    def column(key: str) -> Column:
        values = expanded(getattr(saved, key), key)
        return frozen([ABSENT if value is None else value for value in values])

    def looked_up(values: Sequence[Value], key: str) -> tuple[Value, ...]:
        positions: list[int] = expanded(getattr(saved, key).positions, f"{key}.positions")
        _require(
            max(positions, default=-1) < len(values),
            f"{where}.{key} has a position past its values",
        )
        return tuple(values[position] for position in positions)

    def summed(key: str, origin: int) -> Column:
        try:
            return frozen(list(accumulate(column(key).tolist(), initial=origin))[1:])
        except OverflowError:
            raise _InconsistentError(f"{where}.{key} adds up past 64 bits") from None

    _require(
        saved.origin_s is None or saved.started_at_delta_ns is not None,
        f"{where} has an origin_s but no starts",
    )
    # Any 64-bit count of nanoseconds is a time that datetime can hold.
    started_at_ns = (
        column("started_at_delta_ns")
        if saved.started_at_delta_ns is None
        else summed("started_at_delta_ns", (saved.origin_s or 0) * document.NS_PER_S)
    )
    shapes = [{each.name: each.shape for each in inputs} for inputs in saved.input_shapes.values]
    _require(
        all(len(each) + sum(map(len, each.values())) <= MAX_DIMENSIONS for each in shapes),
        f"{where}.input_shapes has a value of over {MAX_DIMENSIONS:,} inputs and dimensions",
    )
    event_count = column("event_count")
    operator, start_ns, duration_ns = _event_columns(
        saved.events, where, event_count, operator_count
    )
    return RunTable(
        id=summed("id_delta", 0),
        started_at_ns=started_at_ns,
        duration_ns=column("duration_ns"),
        pid=column("pid"),
        thread=column("thread"),
        idle_ns=column("idle_ns"),
        concurrency=column("concurrency"),
        cpu_ns=column("cpu_ns"),
        sampled=column("sampled"),
        truncated=column("truncated"),
        novelty=column("novelty"),
        usual_ns=column("usual_ns"),
        event_count=event_count,
        host=looked_up(saved.host.values, "host"),
        tag=looked_up(saved.tag.values, "tag"),
        error=looked_up(saved.error.values, "error"),
        input_shapes=looked_up(shapes, "input_shapes"),
        event_operator=operator,
        event_start_ns=start_ns,
        event_duration_ns=duration_ns,
        is_dated=saved.origin_s is not None,
    )


def _event_columns(
    saved: document.Events, where: str, event_count: Column, operator_count: int
) -> tuple[Column, Column, Column]:
    total = sum(event_count.tolist())
    for key, values in msgspec.structs.asdict(saved).items():
        _require(
            len(values) == total,
            f"{where}.events.{key} has {len(values)} values for {total} events",
        )
    _require(
        sum(saved.duration_ns) <= document.MAX_INTEGER,
        f"{where}.events.duration_ns adds up past 64 bits",
    )
    operator, duration_ns = frozen(saved.operator), frozen(saved.duration_ns)
    _require(
        np.all(operator < operator_count),
        f"{where}.events.operator has a position past the operators",
    )

    gaps = np.array(saved.gap_ns, object)
    known = np.not_equal(gaps, np.array(None))
    known_start_ns = starts_from_gaps(
        gaps[known].astype(np.int64), duration_ns[known], run_of_each_event(event_count)[known]
    )
    # The first start or end to pass 64 bits wraps to a negative one, so this finds those too.
    _require(
        np.all(known_start_ns >= 0) and np.all(known_start_ns + duration_ns[known] >= 0),
        f"{where}.events.gap_ns puts an event before its run or past 64 bits",
    )
    start_ns = np.full(total, ABSENT, np.int64)
    start_ns[known] = known_start_ns
    return operator, frozen(start_ns), duration_ns
