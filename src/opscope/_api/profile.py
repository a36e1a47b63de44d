"""The public `Profile`, a thin wrapper around a `ProfileData`, and the public `merge`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from opscope._api.advice import Advice, advice
from opscope._api.explanation import Explanation, explain
from opscope._errors import UsageError
from opscope._export.formats import export
from opscope._profile.data import ProfileData, TimeUnit
from opscope._profile.history import Minute
from opscope._profile.merge import merge as merge_data
from opscope._profile.model_info import Environment, ModelInfo
from opscope._profile.operator import Operator
from opscope._profile.runs import Run
from opscope._profile.shape_classes import ShapeClass
from opscope._profile.stats import Stats
from opscope._report.page import notebook_frame
from opscope._storage import json_reader, json_writer
from opscope._text.summary import summary


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """An immutable snapshot: lifetime statistics, and the runs that were still in the ring.

    If `time_unit` is `"ticks"`, every time in the profile counts ticks of an unknown length.
    """

    __module__ = "opscope"  # A pickle names the class by its public path.

    _data: ProfileData

    @property
    def model(self) -> ModelInfo:
        return self._data.model

    @property
    def backend(self) -> str:
        return self._data.backend

    @property
    def environment(self) -> Environment:
        return MappingProxyType(self._data.environment)

    @property
    def load_ns(self) -> int | None:
        return self._data.load_ns

    @property
    def capture(self) -> str:
        return self._data.capture

    @property
    def capture_reason(self) -> str:
        return self._data.capture_reason

    @property
    def time_unit(self) -> TimeUnit:
        return self._data.time_unit

    @property
    def latency(self) -> Stats:
        return self._data.latency

    @property
    def operators(self) -> tuple[Operator, ...]:
        return self._data.operators

    @property
    def shape_classes(self) -> tuple[ShapeClass, ...]:
        """The runs by the size of their inputs, with the largest total time first."""
        return self._data.shape_classes

    @property
    def remainder_ns(self) -> int | None:
        """The time outside every operator. None if the source does not time whole runs."""
        return self._data.remainder_ns

    @property
    def runs(self) -> Sequence[Run]:
        """The runs still in the ring, oldest first."""
        return self._data.runs

    @property
    def overwritten_runs(self) -> int:
        return self._data.overwritten_runs

    @property
    def slow_runs(self) -> Sequence[Run]:
        """The slowest runs, recent outliers and recent failures, oldest first."""
        return self._data.slow_runs

    @property
    def history(self) -> Sequence[Minute]:
        """The latest minutes in which runs ended, oldest first."""
        return self._data.history

    def summary(self, brief: bool = False) -> str:
        """The profile as text that fits 100 columns.

        It starts with the main results, in at most 40 lines. With `brief`, it ends there.
        """
        return summary(self._data, brief)

    def explain(self, run: Run | int) -> Explanation:
        """Say why a run was slow, by comparing it with ordinary runs. Takes a Run or a run's id."""
        return explain(self._data, run)

    def advice(self) -> list[Advice]:
        """What to change, with the most time at stake first. It is empty if nothing stands out."""
        return advice(self._data)

    def to_json(self) -> str:
        """The profile in the format that `save` writes."""
        return json_writer.encode(self._data).decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile as JSON, atomically. `opscope.load` reads it back."""
        json_writer.save(self._data, path)

    def export(
        self, path: str | os.PathLike[str], format: str, *, table: str | None = None
    ) -> None:
        """Write the profile for another tool, atomically.

        `format` is chrome, speedscope, pprof, onnxruntime, model-explorer, csv or parquet. By
        default, csv and parquet have a row for each operator. With `table="events"`, they have a
        row for each event of the runs in `runs` and `slow_runs`.
        """
        export(self._data, path, format, table)

    def _repr_html_(self) -> str:
        return notebook_frame(self._data)

    # A pickle holds the saved JSON, so it does not depend on the layout of our classes. It also
    # holds the model's name, because JSON changes a file name that is not UTF-8.

    def __getstate__(self) -> dict[str, bytes | str]:
        return {"saved": json_writer.encode(self._data), "model_name": self.model.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        data = json_reader.decode(state["saved"], "the pickled profile")
        model = replace(data.model, name=state["model_name"])
        object.__setattr__(self, "_data", replace(data, model=model))

    def __repr__(self) -> str:
        runs = self._data.run_count
        ticks = ", in ticks" if self.time_unit == "ticks" else ""
        window = f" {self._data.window}" if self._data.window else ""
        return (
            f"<Profile of {self.model.name!r} on {self.backend}: {runs} runs{window}, "
            f"{len(self.operators)} operators, capture={self.capture!r}{ticks}>"
        )


def data_of(profile: Profile) -> ProfileData:
    return profile._data


def merge(profiles: Iterable[Profile]) -> Profile:
    """Add up profiles that have the same model, backend and operators.

    Use it to combine the workers of a service, for example. Totals stay exact. Runs keep their ids,
    so only `session_id` and `id` together identify a run. Of several snapshots of one session,
    only the latest counts, unless the session was cleared between them.
    """
    parts = list(profiles) if isinstance(profiles, Iterable) else []
    if not parts or not all(isinstance(part, Profile) for part in parts):
        raise UsageError("merge takes one or more profiles, in a list")
    if len(parts) == 1:
        return parts[0]
    return Profile(merge_data([data_of(part) for part in parts]))
