"""A snapshot of everything that one session recorded."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from opscope._profile.columns import LazySequence
from opscope._profile.history import Minute, MinuteRow
from opscope._profile.operator import Operator
from opscope._profile.runs import Run, RunTable
from opscope._profile.stats import Stats

if TYPE_CHECKING:
    from opscope._text.explanation import Explanation

Environment = Mapping[str, str | int | float | None]
TimeUnit = Literal["ns", "ticks"]


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model's name, and a fingerprint made of its size and a hash of samples of it.

    Another tool's profile has no fingerprint, and its file's name unless it names the model.
    """

    name: str
    fingerprint: str | None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Profile:
    """An immutable snapshot: lifetime statistics, and the runs that were still in the ring.

    Where `time_unit` is `"ticks"`, every time in the profile counts ticks of an unknown length.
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
    _sample_every: int
    _first_run_ns: int | None  # the session's very first, which `clear` leaves alone
    _failed_runs: int
    _timed_runs: int  # those whose operators were timed: all of them, unless sampling
    _timed_ns: int  # their duration; their operators' sum where whole runs were not timed
    _run_table: RunTable
    _slow_table: RunTable = field(default_factory=RunTable.empty)
    # Ordinary runs that were kept beside slow ones of the same shapes, to compare those with.
    _usual_table: RunTable = field(default_factory=RunTable.empty)
    _minutes: tuple[MinuteRow, ...] = ()

    @property
    def runs(self) -> Sequence[Run]:
        """The runs still in the ring, oldest first."""
        return self._run_table.runs(self.operators)

    @property
    def slow_runs(self) -> Sequence[Run]:
        """The slowest runs, recent outliers and recent failures, oldest first."""
        return self._slow_table.runs(self.operators)

    @property
    def history(self) -> Sequence[Minute]:
        """The latest minutes in which runs ended, oldest first."""
        rows = self._minutes
        return LazySequence(lambda at: rows[at].minute(self.operators), range(len(rows)))

    @property
    def remainder_ns(self) -> int | None:
        """The time outside every operator, over the runs whose operators were timed.

        None for another tool's profile that does not time whole runs.
        """
        if self._is_imported and not self.latency.count:
            return None
        return self._timed_ns - sum(operator.self_ns for operator in self.operators)

    @property
    def _is_imported(self) -> bool:
        return self.model.fingerprint is None

    # Output depends on Profile and never the reverse, so these import theirs when called.

    def summary(self) -> str:
        """The profile as text that fits 100 columns."""
        from opscope._text.summary import summary

        return summary(self)

    def explain(self, run: Run | int) -> "Explanation":
        """Why a run was slow, from comparing it with usual ones. Takes a Run, or a run's id."""
        from opscope._text.explanation import explain

        return explain(self, run)

    def to_json(self) -> str:
        """The profile in the format that `save` writes."""
        from opscope._storage.json_writer import encode

        return encode(self).decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile as JSON, atomically. `opscope.load` reads it back."""
        from opscope._storage.json_writer import save

        save(self, path)

    def export(
        self, path: str | os.PathLike[str], format: str, *, table: str | None = None
    ) -> None:
        """Write the profile for another tool, atomically.

        `format` is chrome, speedscope, pprof, onnxruntime, csv or parquet. The last two have a row
        for each operator, or with `table="events"` for each call in the kept runs.
        """
        from opscope._export import export

        export(self, path, format, table)

    def _repr_html_(self) -> str:
        from opscope._report.page import notebook_frame

        return notebook_frame(self)

    # Pickle cannot take a mapping proxy.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"environment": dict(self.environment)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, environment=MappingProxyType(state["environment"]))

    def __repr__(self) -> str:
        runs = self.latency.count or self._timed_runs
        ticks = ", in ticks" if self.time_unit == "ticks" else ""
        return (
            f"<Profile of {self.model.name!r} on {self.backend}: {runs} runs, "
            f"{len(self.operators)} operators, capture={self.capture!r}{ticks}>"
        )
