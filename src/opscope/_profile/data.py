"""The plain value that holds everything that is known about one model's runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opscope._profile.columns import LazySequence
from opscope._profile.dimensions import Dimensions
from opscope._profile.history import Minute, MinuteRow
from opscope._profile.model_info import (
    Environment,
    MachinePeak,
    ModelInfo,
    RuntimeOptions,
    UnusedProviders,
)
from opscope._profile.operator import Operator, tree_of
from opscope._profile.origins import Origin
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run, RunInFlight
from opscope._profile.shape_classes import ClassRow, ShapeClass
from opscope._profile.stats import Stats
from opscope._profile.tree import OperatorTree
from opscope._profile.window import EARLIEST, LATEST, Reach, Window

TimeUnit = Literal["ns", "ticks"]
LeftOut = Literal["runs", "slow runs", "minutes"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ProfileData:
    """What a snapshot, a saved file or another tool's profile holds.

    Analysis and output take this value. Users get it wrapped in an `opscope.Profile`.
    If `time_unit` is `"ticks"`, every time in it counts ticks of an unknown length.
    """

    model: ModelInfo
    backend: str
    environment: Environment
    load_ns: int | None
    capture: str
    capture_reason: str
    latency: Stats
    operators: tuple[Operator, ...]
    overwritten_runs: int
    time_unit: TimeUnit = "ns"
    sample_every: int
    first_run_ns: int | None  # The session's very first run. `clear` does not reset it.
    failed_runs: int
    # The runs whose operators were timed, which is every run unless the session samples. If the
    # source does not time whole runs, `timed_ns` is the sum of the operators.
    timed_runs: int
    timed_ns: int
    run_table: RunTable  # The runs that are still in the ring.
    slow_table: RunTable = field(default_factory=RunTable.empty)
    # Ordinary runs with the same input shapes as the slow runs, kept for comparison.
    usual_table: RunTable = field(default_factory=RunTable.empty)
    minutes: tuple[MinuteRow, ...] = ()
    # None and empty for the files of opscope 0.2.0 and of other tools. After a merge with such a
    # file, the classes have fewer runs than `latency`.
    dimensions: Dimensions | None = None
    classes: tuple[ClassRow, ...] = ()  # The largest total time is first.
    replayed_runs: int = 0  # They replayed a captured graph, so their operators were not timed.
    launch_only_runs: int = 0  # They left their outputs on a device, which may still have worked.
    unused_providers: UnusedProviders = field(default_factory=dict)
    options: RuntimeOptions = field(default_factory=dict)
    machine_peak: MachinePeak | None = None  # Only `opscope bench` measures it.
    origins: tuple[Origin, ...] = ()  # Empty for the JSON of opscope 0.2.0, and for other tools'.
    window: Window | None = None  # None if the figures are of the whole recording.
    reach: Reach | None = None  # When the runs ended. Read it through `ends`, which is never None.
    left_out: tuple[LeftOut, ...] = ()  # What the reader kept only in part, to bound its memory.
    # Runs that seemed to hang when a folder was read. They are not saved.
    in_flight: tuple[RunInFlight, ...] = ()

    @cached_property
    def tree(self) -> OperatorTree:
        return tree_of(self.operators)

    @property
    def runs(self) -> Sequence[Run]:
        return self.run_table.runs(self.operators)

    @property
    def slow_runs(self) -> Sequence[Run]:
        return self.slow_table.runs(self.operators)

    @cached_property
    def shape_classes(self) -> tuple[ShapeClass, ...]:
        def own_ns(row: ClassRow) -> dict[str, int]:
            own = self.tree.own_times(row.operator_ns).tolist()
            return {
                self.operators[at].name: own[at] for at in row.operator_ns.nonzero()[0].tolist()
            }

        def shape_class(row: ClassRow) -> ShapeClass:
            peak = (run.peak_bytes, run.peak_operator) if (run := row.described) else ()
            return ShapeClass(row.label, row.latency, own_ns(row), *peak)

        return tuple(map(shape_class, self.classes))

    @property
    def history(self) -> Sequence[Minute]:
        rows = self.minutes
        return LazySequence(lambda at: rows[at].minute(self.operators), range(len(rows)))

    @property
    def run_count(self) -> int:
        """The number of runs, also for another tool's profile that does not time whole runs."""
        return self.latency.count or self.timed_runs

    @property
    def threads(self) -> int | None:
        """How many threads the runtime could use in a run, if that is known."""
        threads = self.environment.get("threads")
        return threads if isinstance(threads, int) else None

    @property
    def cpus_allowed(self) -> float | None:
        """How many CPUs the process could keep busy, if that is known."""
        cpus = self.environment.get("cpus_allowed")
        return cpus if isinstance(cpus, int | float) else None

    @property
    def lacks_subsets(self) -> bool:
        """Whether this is a window whose failed runs and time outside operators are not known."""
        return self.window is not None and not self.window.has_subsets

    @property
    def unlisted_runs(self) -> int:
        """How many runs are in the totals, and in no minute of the history."""
        return max(self.latency.count - sum(row.latency.count for row in self.minutes), 0)

    @property
    def ends(self) -> Reach:
        """When the runs ended, as far as `reach` and the history tell."""
        if self.minutes and not self.unlisted_runs:
            return Reach(self.minutes[0].number, self.minutes[0].number - 1)
        return self.reach or Reach(EARLIEST, self.minutes[-1].number if self.minutes else LATEST)

    @property
    def remainder_ns(self) -> int | None:
        """The time outside every operator, over the runs whose operators were timed.

        None for another tool's profile that does not time whole runs, and for a window whose
        minutes do not tell how long the timed runs took.
        """
        if self.has_only_operators or self.lacks_subsets:
            return None
        return self.timed_ns - sum(operator.self_ns for operator in self.operators)

    @property
    def has_only_operators(self) -> bool:
        """Whether it is another tool's profile that does not time whole runs."""
        return self.is_imported and not self.latency.count

    @property
    def is_imported(self) -> bool:
        """Whether it was read from the file of another tool."""
        return self.model.fingerprint is None
