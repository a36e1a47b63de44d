"""Finds a run's baseline: the ordinary runs that `explain` compares the run with.

Text for users calls the baseline's median "the usual". In the code, "usual" refers to the
recorder's running median (`usual_ns`), and to the ordinary runs that it keeps (`usual_table`).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from opscope._analysis.dimensions import Neighbours, growth, median_shapes
from opscope._descriptors import backend_named
from opscope._profile.columns import ABSENT, frozen, present
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import InputShapes, Novelty, Run, ShapesKey, shapes_key, usual_ns_of

SLOW = 1.5
"""To be slow, a run must take at least this many times the baseline's duration."""
SLOWER = 1.25
"""From this many times the baseline's, a time counts as slower."""
MIN_SAMPLE_SIZE = 5
"""The fewest runs from which a spread or a pattern is estimated."""
_SLOW_WHEN_UNSURE = 2
_DEVIATIONS = 5
_MAX_COMPARED = 101
_SIMILAR_SIZE_RATIO = 2
_MAX_NEAREST = 21

Basis = Literal["same shapes", "similar size", "any size"]
Identity = tuple[str | None, str | None, int | None, int, int]
_Kind = tuple[ShapesKey, bool]  # Input shapes, and whether the run was sampled.


def median(values: NDArray[Any]) -> Any:
    """Return the lower median along the first axis. Of two runs, that picks the faster one."""
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


@dataclass(frozen=True, slots=True)
class Baseline:
    """The runs to compare a run with, their median duration, and their median input shapes.

    If `runs` is empty, no such run was found, and `duration_ns` is the recorder's running median.
    """

    basis: Basis
    runs: RunTable
    duration_ns: int
    shapes: InputShapes
    # There are few runs, and nothing shows that they are ordinary. They may be outliers themselves.
    is_doubtful: bool = False

    def is_exceeded_by(self, run: Run) -> bool:
        """Whether the run counts as slow against this baseline."""
        return run.duration_ns >= self.limit_ns(run.input_shapes)

    def limit_ns(self, shapes: InputShapes) -> float:
        """The duration from which a run with these input shapes counts as slow."""
        if self.basis == "same shapes" and len(self.runs.id) >= MIN_SAMPLE_SIZE:
            deviation_ns = int(median(np.abs(self.runs.duration_ns - self.duration_ns)))
            return max(SLOW * self.duration_ns, self.duration_ns + _DEVIATIONS * deviation_ns, 1)
        larger = max(growth(shapes, self.shapes), 1) if self.basis == "similar size" else 1
        return max(_SLOW_WHEN_UNSURE * larger * self.duration_ns, 1)


class Baselines:
    """Finds baselines in one profile. It caches the rows that it reads, so reuse it across runs."""

    def __init__(self, profile: ProfileData) -> None:
        separate_sampled = backend_named(profile.backend).timing_slows_runs
        self._ring = _Pool(profile.run_table, separate_sampled)
        self._usual = _Pool(profile.usual_table, separate_sampled)
        self._of_any_size: dict[object, Baseline | None] = {}

    def similar(self, run: Run) -> Baseline | None:
        """Return a baseline of runs with the same input shapes as `run`.

        If there are none, or only a few that are slow themselves, use runs whose every dimension is
        close. If there are none of those, use the recorder's running median. The last resort is a
        run that was the first with these shapes. The result is None if there is none either.
        """
        same = self._with_same_shapes(run)
        if same and not same.is_doubtful:
            return same
        pools = self._ring, self._usual
        near = _baseline("similar size", run, *(pool.of_similar_size(run) for pool in pools))
        if same and near and not near.is_doubtful:
            is_slow = same.duration_ns >= near.limit_ns(run.input_shapes)
            return near if is_slow else replace(same, is_doubtful=False)
        if found := same or near:
            return found
        if (usual_ns := usual_ns_of(run)) is not None:
            return Baseline("similar size", RunTable.empty(), usual_ns, run.input_shapes)
        firsts = self._ring.of_kind(_kind(run.input_shapes, run.sampled), run, Novelty.NEW_SHAPE)
        found = _baseline("same shapes", run, firsts, RunTable.empty())
        return found and replace(found, is_doubtful=True)

    def any_size(self, run: Run) -> Baseline | None:
        """Return a baseline from a random sample of the ring's runs, whatever their input size."""
        # The sample is the same for all runs of a host, apart from those that are in it.
        key = run.host, run.sampled, identity(run) if self._ring.has_in_sample(run) else None
        if key not in self._of_any_size:
            ring = self._ring.of_any_size(run)
            self._of_any_size[key] = _baseline("any size", run, ring, RunTable.empty())
        return self._of_any_size[key]

    def _with_same_shapes(self, run: Run) -> Baseline | None:
        # Timing the operators can slow a run, so prefer runs that were sampled in the same way.
        for sampled in (run.sampled, not run.sampled):
            kind = _kind(run.input_shapes, sampled)
            ring, usual = (pool.of_kind(kind, run) for pool in (self._ring, self._usual))
            if _has_slowed_since(run, ring, usual):
                ring = RunTable.empty()
            if found := _baseline("same shapes", run, ring, usual):
                return found
        return None


class _Pool:
    """The candidates for a baseline in one table: the runs that are not failed or first runs.

    Shapes are costly to decode, so rows are read in a shuffled order and only until there are
    enough. The shuffle has a fixed seed, so that a profile always gives the same answer.
    """

    def __init__(self, table: RunTable, separate_sampled: bool) -> None:
        self._table = table
        self._separate_sampled = separate_sampled
        rows = np.flatnonzero(table.novelty != Novelty.FIRST_RUN)
        self._unread = iter(np.random.default_rng(0).permutation(rows).tolist())
        self._read: list[int] = []
        self._by_kind: dict[_Kind, list[int]] = defaultdict(list)

    def of_kind(self, kind: _Kind, run: Run, novelty: Novelty = Novelty.NONE) -> RunTable:
        rows = self._by_kind[kind]
        while len(rows) < _MAX_COMPARED and self._read_one():
            pass
        first = rows[:_MAX_COMPARED]
        return self._comparable_runs(
            [at for at in first if self._table.novelty[at] == novelty], run
        )

    def of_similar_size(self, run: Run) -> RunTable:
        """Return the runs whose dimensions are nearest to those of `run`, but not the same."""
        neighbours, rows_by_shapes = self._neighbours
        nearest = neighbours.nearest(run.input_shapes, _SIMILAR_SIZE_RATIO, _MAX_NEAREST)
        rows = [row for at in nearest for row in rows_by_shapes[at][:_MAX_NEAREST]]
        return self._comparable_runs(rows, run, _MAX_NEAREST)

    @cached_property
    def _neighbours(self) -> tuple[Neighbours, list[list[int]]]:
        while self._read_one():
            pass
        found = {kind: rows for kind, rows in self._by_kind.items() if rows}
        return Neighbours([dict(shapes) for shapes, _ in found]), list(found.values())

    def of_any_size(self, run: Run) -> RunTable:
        return self._comparable_runs(self._sample, run)

    def has_in_sample(self, run: Run) -> bool:
        """Whether `of_any_size` has to leave this run out."""
        return identity(run) in self._identities_in_sample

    @cached_property
    def _sample(self) -> list[int]:
        while len(self._read) < _MAX_COMPARED and self._read_one():
            pass
        return self._read[:_MAX_COMPARED]

    @cached_property
    def _identities_in_sample(self) -> set[Identity]:
        return {identity_at(self._table, at) for at in self._sample}

    def _read_one(self) -> bool:
        table, at = self._table, next(self._unread, None)
        if at is not None and table.error[at] is None:
            self._read.append(at)
            self._by_kind[_kind(table.input_shapes[at], bool(table.sampled[at]))].append(at)
        return at is not None

    def _comparable_runs(
        self, rows: Sequence[int], run: Run, count: int = _MAX_COMPARED
    ) -> RunTable:
        """Return up to `count` of the runs at `rows`, except for `run` itself.

        If timing the operators slows a run on this backend, only the runs that were sampled in the
        same way as `run` are returned.
        """
        itself = identity(run)
        if self._separate_sampled:
            rows = [at for at in rows if self._table.sampled[at] == run.sampled]
        others = (at for at in rows if identity_at(self._table, at) != itself)
        return self._table.take(frozen(list(islice(others, count))))


def identity(run: Run) -> Identity:
    """Return a key that identifies a run.

    Each session counts its own runs. The files of opscope 0.2.0 and of other tools have no session
    ids, so the key also has the host, the pid and the duration.
    """
    return run.session_id, run.host, run.pid, run.id, run.duration_ns


def identity_at(table: RunTable, at: int) -> Identity:
    return (
        table.session_id[at],
        table.host[at],
        present(int(table.pid[at])),
        int(table.id[at]),
        int(table.duration_ns[at]),
    )


def _kind(shapes: InputShapes, sampled: bool) -> _Kind:
    return shapes_key(shapes), sampled


def _has_slowed_since(run: Run, ring: RunTable, usual: RunTable) -> bool:
    """Whether the model has become slow since `run`, so that the ring is a bad baseline for it.

    The reference is the running median at the time of `run`. The ring's runs must be slow against
    it, and the usual runs must not.
    """
    usual_ns = usual_ns_of(run)
    if usual_ns is None or not len(ring.id) or not len(usual.id):
        return False
    return bool(median(usual.duration_ns) < SLOW * usual_ns <= median(ring.duration_ns))


def _baseline(basis: Basis, run: Run, ring: RunTable, usual: RunTable) -> Baseline | None:
    """Make a baseline of the tables' distinct runs. Use only the run's host if it has enough."""
    table = RunTable.joined([ring, usual])
    rows = list({identity_at(table, at): at for at in range(len(table.id))}.values())
    # The recorder has checked a run against its running median, or has kept it as an ordinary one.
    is_checked = table.usual_ns != ABSENT
    is_outlier = is_checked & (table.duration_ns / _SLOW_WHEN_UNSURE >= table.usual_ns)
    is_checked[len(ring.id) :] = True
    if basis != "any size" and len(rows) < MIN_SAMPLE_SIZE:  # Too few to outvote an outlier.
        rows = [at for at in rows if not is_outlier[at]]
    if not rows:
        return None
    is_doubtful = len(rows) < MIN_SAMPLE_SIZE and not is_checked[rows].any()
    on_its_host = [at for at in rows if table.host[at] == run.host]
    table = table.take(frozen(on_its_host if len(on_its_host) >= MIN_SAMPLE_SIZE else rows))
    shapes = run.input_shapes if basis == "same shapes" else median_shapes(table.input_shapes)
    return Baseline(basis, table, int(median(table.duration_ns)), shapes, is_doubtful)
