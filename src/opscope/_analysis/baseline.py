"""Finds a run's baseline: the ordinary runs that `explain` compares the run with.

Text for users calls the baseline's median "the usual". In the code, "usual" refers to the
recorder's running median (`usual_ns`), and to the ordinary runs that it keeps (`usual_table`).
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from opscope._descriptors import backend_named
from opscope._profile.columns import frozen, present
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import InputShapes, Novelty, Run, ShapesKey, shapes_key, usual_ns_of

SLOW = 1.5
"""To be slow, a run must take at least this many times the baseline's duration."""
MIN_SAMPLE_SIZE = 5
"""The fewest runs from which a spread or a pattern is estimated."""
_SLOW_WHEN_UNSURE = 2
_DEVIATIONS = 5
_MAX_COMPARED = 101
_SIMILAR_SIZE_RATIO = 2
_MAX_NEAREST = 21

Basis = Literal["same shapes", "similar size", "any size"]
_Kind = tuple[ShapesKey, bool]  # Input shapes, and whether the run was sampled.


def median(values: NDArray[Any]) -> Any:
    """Return the lower median along the first axis. Of two runs, that picks the faster one."""
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


def element_count(shapes: InputShapes) -> int:
    # Multiply as floats. An exact product of very many large sizes would take quadratic time.
    count = sum(math.prod(shape, start=1.0) for shape in shapes.values())
    return int(min(count, 2**63 - 1)) if count > 1 else 1


@dataclass(frozen=True, slots=True)
class Baseline:
    """The runs to compare a run with, their median duration, and their median input size.

    If `runs` is empty, no such run was found, and `duration_ns` is the recorder's running median.
    """

    basis: Basis
    runs: RunTable
    duration_ns: int
    elements: int

    def is_exceeded_by(self, run: Run) -> bool:
        """Whether the run counts as slow against this baseline."""
        if self.basis == "same shapes" and len(self.runs.id) >= MIN_SAMPLE_SIZE:
            deviation_ns = int(median(np.abs(self.runs.duration_ns - self.duration_ns)))
            limit_ns = max(SLOW * self.duration_ns, self.duration_ns + _DEVIATIONS * deviation_ns)
        elif self.basis == "similar size":
            growth = max(element_count(run.input_shapes) / self.elements, 1)
            limit_ns = _SLOW_WHEN_UNSURE * growth * self.duration_ns
        else:
            limit_ns = _SLOW_WHEN_UNSURE * self.duration_ns
        return run.duration_ns >= max(limit_ns, 1)


class Baselines:
    """Finds baselines in one profile. It caches the rows that it reads, so reuse it across runs."""

    def __init__(self, profile: ProfileData) -> None:
        separate_sampled = backend_named(profile.backend).timing_slows_runs
        self._ring = _Pool(profile.run_table, separate_sampled)
        self._usual = _Pool(profile.usual_table, separate_sampled)

    def similar(self, run: Run) -> Baseline | None:
        """Return a baseline of runs with the same input shapes as `run`.

        If there are none, use runs with about as many input elements. If there are none of those
        either, use the recorder's running median. The result is None if that is unknown too.
        """
        # Timing the operators can slow a run, so prefer runs that were sampled in the same way.
        for sampled in (run.sampled, not run.sampled):
            kind = _kind(run.input_shapes, sampled)
            ring, usual = (pool.of_kind(kind, run) for pool in (self._ring, self._usual))
            if _has_slowed_since(run, ring, usual):
                return _baseline("same shapes", run, usual)
            if found := _baseline("same shapes", run, ring, usual):
                return found
        similar = (pool.of_similar_size(run) for pool in (self._ring, self._usual))
        if found := _baseline("similar size", run, *similar):
            return found
        if (usual_ns := usual_ns_of(run)) is None:
            return None
        elements = element_count(run.input_shapes)
        return Baseline("similar size", RunTable.empty(), usual_ns, elements)

    def any_size(self, run: Run) -> Baseline | None:
        """Return a baseline from a random sample of the ring's runs, whatever their input size."""
        return _baseline("any size", run, self._ring.of_any_size(run))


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

    def of_kind(self, kind: _Kind, run: Run) -> RunTable:
        rows = self._by_kind[kind]
        while len(rows) < _MAX_COMPARED and self._read_one():
            pass
        first = rows[:_MAX_COMPARED]
        return self._comparable_runs([at for at in first if not self._table.novelty[at]], run)

    def of_similar_size(self, run: Run) -> RunTable:
        """Return the runs whose input size is nearest to that of `run`.

        Runs with exactly the same shapes are left out. `of_kind` has already rejected them, because
        each was the first run with those shapes in another process.
        """
        distances = np.abs(self._log_sizes - math.log2(element_count(run.input_shapes)))
        nearest = np.argsort(distances, kind="stable")[:_MAX_COMPARED]
        nearest = nearest[distances[nearest] < math.log2(_SIMILAR_SIZE_RATIO)]
        rows = (self._read[at] for at in nearest.tolist())
        others = [at for at in rows if self._table.input_shapes[at] != run.input_shapes]
        return self._comparable_runs(others[:_MAX_NEAREST], run)

    @cached_property
    def _log_sizes(self) -> NDArray[np.float64]:
        while self._read_one():
            pass
        sizes = np.zeros(len(self._table.id))
        for (shapes, _), rows in self._by_kind.items():
            sizes[rows] = math.log2(element_count(dict(shapes)))
        return sizes[self._read]

    def of_any_size(self, run: Run) -> RunTable:
        while len(self._read) < _MAX_COMPARED and self._read_one():
            pass
        return self._comparable_runs(self._read[:_MAX_COMPARED], run)

    def _read_one(self) -> bool:
        table, at = self._table, next(self._unread, None)
        if at is not None and table.error[at] is None:
            self._read.append(at)
            self._by_kind[_kind(table.input_shapes[at], bool(table.sampled[at]))].append(at)
        return at is not None

    def _comparable_runs(self, rows: Sequence[int], run: Run) -> RunTable:
        """Return the runs at `rows`, except for `run` itself.

        If timing the operators slows a run on this backend, only the runs that were sampled in the
        same way as `run` are returned.
        """
        itself = identity(run)
        if self._separate_sampled:
            rows = [at for at in rows if self._table.sampled[at] == run.sampled]
        return self._table.take(
            frozen([at for at in rows if identity_at(self._table, at) != itself])
        )


Identity = tuple[str | None, str | None, int | None, int, int]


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


def _baseline(basis: Basis, run: Run, *tables: RunTable) -> Baseline | None:
    """Make a baseline of the tables' distinct runs. Use only the run's host if it has enough."""
    table = RunTable.joined(tables)
    rows = list({identity_at(table, at): at for at in range(len(table.id))}.values())
    if not rows:
        return None
    on_its_host = [at for at in rows if table.host[at] == run.host]
    table = table.take(frozen(on_its_host if len(on_its_host) >= MIN_SAMPLE_SIZE else rows))
    elements = median(frozen([element_count(shapes) for shapes in table.input_shapes]))
    return Baseline(basis, table, int(median(table.duration_ns)), int(elements))
