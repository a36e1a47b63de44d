"""The saved file's structure, as docs/file-format.md and profile.schema.json describe it.

Saved files stay readable for good: a key added here needs a default and a new minor version, and
no key ever changes its meaning.
"""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from opscope._profile.history import MINUTE_NS
from opscope._profile.limits import MAX_LABEL_LENGTH, MAX_TEXT_LENGTH
from opscope._profile.stats import BUCKET_COUNT

FORMAT = "opscope-profile"
MAJOR_VERSION = 1
MINOR_VERSION = 0

MAX_FILE_BYTES = 512 << 20
MAX_INTEGER = 2**63 - 1
NS_PER_S = 10**9

Integer = Annotated[int, Meta(ge=-MAX_INTEGER - 1, le=MAX_INTEGER)]
Natural = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Flag = Annotated[int, Meta(ge=0, le=1)]
Novelty = Annotated[int, Meta(ge=0, le=2)]
MinuteNumber = Annotated[int, Meta(ge=-(MAX_INTEGER // MINUTE_NS), le=MAX_INTEGER // MINUTE_NS)]
Bucket = Annotated[int, Meta(ge=0, lt=BUCKET_COUNT)]
Label = Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Scale = float | Literal["nan", "inf", "-inf"]
Value = TypeVar("Value")


class Version(Struct):
    major: Natural
    minor: Natural


class Header(Struct):
    """What every version of the format has in common."""

    format: str
    version: Version


class Model(Struct):
    name: str
    fingerprint: str | None


class Stats(Struct, omit_defaults=True):
    count: Natural
    total_ns: Natural
    min_ns: Natural | None
    max_ns: Natural | None
    buckets: list[Bucket]
    bucket_counts: list[Natural]
    median_ns: Natural | None = None


class Quantization(Struct):
    scale: Scale
    zero_point: Integer


class Tensor(Struct):
    name: str
    dtype: str
    shape: tuple[Integer | None, ...] | None
    quantization: Quantization | None


class Operator(Struct):
    name: str
    index: Integer | None
    op_type: str | None
    placement: str | None
    timed_on: Literal["host", "device"]
    inputs: list[Tensor]
    sources: list[str]
    parent: Natural | None
    time: Stats


class InputShape(Struct):
    name: str
    shape: tuple[Integer, ...]


class Lookup(Struct, Generic[Value]):
    """A column that holds each distinct value once, and each run's position among them."""

    values: list[Value]
    positions: Natural | list[Natural]


class Events(Struct):
    operator: list[Natural]
    gap_ns: list[Integer | None]
    duration_ns: list[Natural]


class Runs(Struct):
    """A column for each field. A single value in place of a list holds for every run."""

    origin_s: Integer | None
    id_delta: list[Integer]
    started_at_delta_ns: list[Integer] | None
    duration_ns: list[Natural]
    pid: Natural | list[Natural | None] | None
    thread: Natural | list[Natural | None] | None
    idle_ns: Natural | list[Natural | None] | None
    concurrency: Natural | list[Natural | None] | None
    cpu_ns: Natural | list[Natural | None] | None
    sampled: Flag | list[Flag]
    truncated: Flag | list[Flag]
    novelty: Novelty | list[Novelty]
    usual_ns: Natural | list[Natural | None] | None
    event_count: Natural | list[Natural]
    host: Lookup[Label | None]
    tag: Lookup[Label | None]
    error: Lookup[Text | None]
    input_shapes: Lookup[list[InputShape]]
    events: Events


class Minute(Struct):
    """The columns follow the operators. A single count of calls holds for them all."""

    minute: MinuteNumber
    latency: Stats
    operator_calls: Natural | list[Natural]
    operator_ns: list[Natural]


class Document(Header):
    model: Model
    backend: str
    # The last three types are those of keys that a later version may add.
    environment: dict[str, str | Integer | float | bool | list[Any] | dict[str, Any] | None]
    capture: str
    capture_reason: str
    load_ns: Natural | None
    first_run_ns: Natural | None
    failed_runs: Natural
    overwritten_runs: Natural
    sample_every: Annotated[int, Meta(ge=1, le=MAX_INTEGER)]
    timed_runs: Natural
    timed_ns: Natural
    latency: Stats
    operators: list[Operator]
    runs: Runs
    slow_runs: Runs
    usual_runs: Runs
    history: list[Minute]
    time_unit: Literal["ns", "ticks"] = "ns"
