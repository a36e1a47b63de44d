"""Synthetic profiles, built without a runtime or the recorder."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from dataclasses import fields as fields_of

from opscope._api.profile import Profile, data_of
from opscope._profile.columns import ABSENT, frozen
from opscope._profile.data import ProfileData
from opscope._profile.history import MINUTE_NS, MinuteRow
from opscope._profile.model_info import ModelInfo
from opscope._profile.operator import OperatorRow, link_operators
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Novelty
from opscope._profile.stats import Stats, make_stats

STARTED_AT_NS = 1_767_225_600_123_456_789  # 2026-01-01T00:00:00.123456789Z
ENVIRONMENT = {
    "opscope": "0.1.0",
    "python": "3.12.1",
    "numpy": "2.1.0",
    "runtime": "onnxruntime",
    "runtime_version": "1.20.0",
    "machine": "x86_64",
    "cpu": "Test CPU",
    "cpus_allowed": 8,
    "threads": 4,
    "clock": "tsc",
}


def bucket(ns: int) -> int:
    if ns < 64:
        return ns
    shift = ns.bit_length() - 6
    return min((shift << 5) + (ns >> shift), 1279)


def stats_of(samples_ns: Iterable[int]) -> Stats:
    samples = [int(ns) for ns in samples_ns]
    counts = Counter(map(bucket, samples))
    buckets = sorted(counts)
    return Stats(
        len(samples),
        sum(samples),
        min(samples, default=None),
        max(samples, default=None),
        frozen(buckets),
        frozen([counts[each] for each in buckets]),
    )


def operator(name: str, op_type: str = "Add", samples_ns: Iterable[int] = (100,), **fields):
    """An operator's row. `fields` are any others of `OperatorRow`."""
    defaults = {
        "index": 0,
        "placement": "CPUExecutionProvider",
        "timed_on": "host",
        "inputs": (),
        "sources": (),
        "parent": None,
    }
    return OperatorRow(name=name, op_type=op_type, time=stats_of(samples_ns), **defaults | fields)


@dataclass
class RunRow:
    """A run for `make_profile`. Its events are (operator's position, start or None, duration)."""

    duration_ns: int = 1000
    events: Sequence[tuple[int, int | None, int]] = ()
    id: int | None = None  # counts from 1 unless given
    started_at_ns: int | None = None  # a millisecond apart unless given
    pid: int = 4242
    thread: int = 4243
    idle_ns: int = ABSENT
    concurrency: int = 1
    cpu_ns: int = ABSENT
    sampled: bool = False
    truncated: bool = False
    novelty: int = 0
    usual_ns: int = ABSENT
    host: str = "box"
    tag: str | None = None
    error: str | None = None
    input_shapes: dict[str, tuple[int, ...]] = field(default_factory=lambda: {"x": (1, 4)})
    session_id: str | None = None
    trace_id: str | None = None


def run_table(runs: Sequence[RunRow]) -> RunTable:
    numbers = ("duration_ns", "pid", "thread", "idle_ns", "concurrency", "cpu_ns")
    flags = ("sampled", "truncated", "novelty", "usual_ns")
    others = ("host", "tag", "error", "input_shapes", "session_id", "trace_id")
    events = [event for run in runs for event in run.events]
    return RunTable.of(
        id=frozen([at + 1 if run.id is None else run.id for at, run in enumerate(runs)]),
        started_at_ns=frozen(
            [
                STARTED_AT_NS + at * 10**6 if run.started_at_ns is None else run.started_at_ns
                for at, run in enumerate(runs)
            ]
        ),
        event_count=frozen([len(run.events) for run in runs]),
        event_operator=frozen([position for position, _, _ in events]),
        event_start_ns=frozen([ABSENT if start is None else start for _, start, _ in events]),
        event_duration_ns=frozen([duration for _, _, duration in events]),
        **{name: frozen([getattr(run, name) for run in runs]) for name in numbers + flags},
        **{name: tuple(getattr(run, name) for run in runs) for name in others},
    )


def minute(after: int, samples_ns: Iterable[int], calls=(), operator_ns=()) -> MinuteRow:
    """A row of history, `after` minutes past the first run's."""
    number = STARTED_AT_NS // MINUTE_NS + after
    return MinuteRow(number, stats_of(samples_ns), frozen(calls), frozen(operator_ns))


def make_profile(
    operators: Sequence[OperatorRow] = (),
    runs: Sequence[RunRow] = (),
    slow: Sequence[RunRow] = (),
    usual: Sequence[RunRow] = (),
    **fields,
) -> Profile:
    """A profile whose lifetime is `runs`, all timed. `fields` replace any of `ProfileData`'s."""
    latency = stats_of(run.duration_ns for run in runs)
    defaults = {
        "model": ModelInfo("model.onnx", "1234-abcdef"),
        "backend": "onnxruntime",
        "environment": dict(ENVIRONMENT),
        "load_ns": 25_000_000,
        "capture": "native",
        "capture_reason": "the self-check passed",
        "latency": latency,
        "operators": link_operators(operators),
        "overwritten_runs": 0,
        "sample_every": 1,
        "first_run_ns": runs[0].duration_ns if runs else None,
        "failed_runs": sum(run.error is not None for run in runs),
        "timed_runs": latency.count,
        "timed_ns": latency.total_ns,
        "run_table": run_table(runs),
        "slow_table": run_table(slow),
        "usual_table": run_table(usual),
    }
    return Profile(ProfileData(**defaults | fields))


def changed(profile: Profile, **fields) -> Profile:
    """A copy in which `fields` replace those of its `ProfileData`."""
    return Profile(replace(data_of(profile), **fields))


def loop_profile(**fields) -> Profile:
    """Two runs of a MatMul and then a Loop, whose body is an Add that turns twice."""
    operators = [
        operator("project", "MatMul", [4000, 6000], index=0),
        operator("repeat", "Loop", [3000, 3000], index=1),
        operator("step", "Add", [1000] * 4, index=0, parent=1),
    ]
    runs = [
        RunRow(8000, [(0, 100, 4000), (1, 4200, 3000), (2, 4300, 1000), (2, 5400, 1000)]),
        RunRow(12000, [(0, 100, 6000), (1, 6200, 3000), (2, 6300, 1000), (2, 7400, 1000)]),
    ]
    return make_profile(operators, runs, **fields)


MS = 10**6
LAYERS = [
    operator("embed", "Gather"),
    operator("repeat", "Loop"),
    operator("step", "Add", parent=1),
    operator("partition", "Delegate"),
    operator("conv", "Conv", parent=3),
]


def layered_run(scale=1, turns=2, outside=1, stalls=None, **fields) -> RunRow:
    """A run of LAYERS: 7 ms with two turns, as each call and the time outside take 1 ms.

    `stalls` adds milliseconds to operators' own time, by name; to `step`'s in its first turn.
    """
    unit = round(scale * MS)
    own = {row.name: unit + (stalls or {}).get(row.name, 0) * MS for row in LAYERS}
    steps = [own["step"], *[unit] * (turns - 1)][:turns]
    durations = [
        (0, own["embed"]),
        (1, own["repeat"] + sum(steps)),
        *((2, ns) for ns in steps),
        (3, own["partition"] + own["conv"]),
        (4, own["conv"]),
    ]
    whole_ns = outside * unit + sum(ns for at, ns in durations if LAYERS[at].parent is None)
    return RunRow(whole_ns, [(at, None, ns) for at, ns in durations], **fields)


def kept_profile() -> Profile:
    """`loop_profile` with a slow run, a usual one and two minutes of history."""
    slow = RunRow(
        90_000, [(0, 100, 85_000)], id=7, tag="slow", novelty=Novelty.NEW_SHAPE, usual_ns=8000
    )
    minutes = (
        minute(0, [8000], [1, 1, 2], [4000, 3000, 2000]),
        minute(2, [12000], [1, 1, 1], [6000, 3000, 2000]),
    )
    return loop_profile(slow=[slow], usual=[RunRow(7000, [(0, 50, 4000)], id=6)], minutes=minutes)


def _imported(name, backend, operators, **fields) -> Profile:
    unsaid = {"environment": {}, "load_ns": None, "first_run_ns": None}
    return make_profile(
        operators,
        model=ModelInfo(name, None),
        backend=backend,
        capture="builtin",
        capture_reason="imported",
        **unsaid | fields,
    )


def totals_only_profile() -> Profile:
    """As from trtexec: ten runs of two layers, with no latency, run, type or histogram."""
    unsaid = {"index": None, "placement": None, "timed_on": "device"}
    layers = [
        replace(
            operator(name, None, **unsaid), time=make_stats(10, 10 * ns, stated_median_ns=ns - 1)
        )
        for name, ns in (("Conv_0 + Relu_1", 3000), ("Gemm_2", 1000))
    ]
    return _imported("layers.json", "tensorrt", layers, timed_runs=10, timed_ns=40_000)


def ticks_profile() -> Profile:
    """As from TFLite Micro's log: two runs in ticks, with no latency, start or process."""
    operators = [
        operator("CONV_2D_0", "CONV_2D", [3000, 9000], index=0, placement=None),
        operator("SOFTMAX_1", "SOFTMAX", [10, 12], index=1, placement=None),
    ]
    unsaid = dict.fromkeys(("started_at_ns", "pid", "thread", "concurrency"), ABSENT)
    runs = [
        RunRow(a + b, [(0, None, a), (1, None, b)], host=None, input_shapes={}, **unsaid)
        for a, b in ((3000, 10), (9000, 12))
    ]
    return _imported(
        "serial.log",
        "tflite-micro",
        operators,
        time_unit="ticks",
        timed_runs=2,
        timed_ns=12_022,
        run_table=replace(run_table(runs), is_dated=False),
    )


def contents(profile: Profile) -> dict:
    """Everything that a profile holds, as plain values that compare exactly."""
    data = data_of(profile)
    values = {each.name: getattr(data, each.name) for each in fields_of(data)}
    tables = {
        name: {column.name: list(getattr(table, column.name)) for column in fields_of(table)[:-1]}
        | {"is_dated": table.is_dated}
        for name, table in values.items()
        if isinstance(table, RunTable)
    }
    minutes = [
        (row.number, row.latency, list(row.operator_calls), list(row.operator_ns), row.class_runs)
        for row in data.minutes
    ]
    classes = [(c.label, c.latency, c.timed_runs, list(c.operator_ns)) for c in data.classes]
    plain = {"environment": dict(profile.environment), "minutes": minutes, "classes": classes}
    # A folder tells only that its snapshot is of all sessions, where a session names itself.
    origins = [each._replace(session=None) for each in data.origins]
    return values | tables | plain | {"origins": origins, "reach": data.ends}
