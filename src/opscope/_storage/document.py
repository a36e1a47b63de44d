"""The saved file's structure, as docs/file-format.md and profile.schema.json describe it.

Every saved file must stay readable by all later versions. So a key that is added here needs a
default and a new minor version, and no key may change its meaning.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from opscope._profile.data import LeftOut
from opscope._profile.model_info import WhyUnused
from opscope._storage.json_values import MAX_INTEGER, Integer, Natural
from opscope._storage.saved_classes import ClassRuns, SavedAxes, SavedClass
from opscope._storage.saved_operators import SavedOperator
from opscope._storage.saved_origins import MinuteNumber, SavedOrigin, SavedReach, SavedWindow
from opscope._storage.saved_runs import SavedRuns
from opscope._storage.saved_stats import SavedStats

FORMAT = "opscope-profile"
MAJOR_VERSION = 1
MINOR_VERSION = 1

MAX_FILE_BYTES = 512 << 20

Positive = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]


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


class Minute(Struct):
    """The runs that ended in one minute, which is counted from the Unix epoch.

    The columns follow `operators`. A single count of calls holds for every operator.
    `subsets` has its failed_runs, timed_runs, replayed_runs, launch_only_runs and timed_ns.
    """

    minute: MinuteNumber
    latency: SavedStats
    operator_calls: Natural | list[Natural]
    operator_ns: list[Natural]
    class_runs: list[ClassRuns] = field(default_factory=list)
    subsets: Annotated[list[Natural], Meta(min_length=5, max_length=5)] | None = None


class UnusedProvider(Struct):
    """A provider or a delegate that the session asked for, and why it is not used."""

    name: str
    reason: WhyUnused


class Option(Struct):
    """An option of the runtime."""

    name: str
    value: str


class SavedPeak(Struct):
    """The most that one thread of the machine did in a second. `opscope bench` measures it."""

    float32_flops: Positive
    int8_flops: Positive | None
    memory_bytes: Positive


class Document(Header):
    model: Model
    backend: str
    # bool, list and dict are accepted because a later version may add keys of those types. The
    # reader drops such keys.
    environment: dict[str, str | Integer | float | bool | list[Any] | dict[str, Any] | None]
    capture: str
    capture_reason: str
    load_ns: Natural | None
    first_run_ns: Natural | None
    failed_runs: Natural
    overwritten_runs: Natural
    sample_every: Positive
    timed_runs: Natural
    timed_ns: Natural
    latency: SavedStats
    operators: list[SavedOperator]
    runs: SavedRuns
    slow_runs: SavedRuns
    usual_runs: SavedRuns
    history: list[Minute]
    time_unit: Literal["ns", "ticks"] = "ns"
    dimensions: list[SavedAxes] | None = None
    shape_classes: list[SavedClass] = field(default_factory=list)
    replayed_runs: Natural = 0
    launch_only_runs: Natural = 0
    unused_providers: list[UnusedProvider] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    machine_peak: SavedPeak | None = None
    origins: list[SavedOrigin] = field(default_factory=list)
    window: SavedWindow | None = None
    reach: SavedReach | None = None
    left_out: tuple[LeftOut, ...] = ()
