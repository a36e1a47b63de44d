"""How fast each operator does its work, in FLOPs and in bytes a second.

Work is known only for a class's described run. So a rate uses only the runs that have exactly that
run's input shapes, and is absent if the ring has none.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from opscope._analysis.arithmetic import Arithmetic, arithmetic_of
from opscope._analysis.varying_sizes import sized_by_values
from opscope._descriptors import backend_named
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, moved_bytes_of
from opscope._profile.run_table import RunTable, run_of_each_event
from opscope._profile.runs import InputShapes, Novelty, ShapesKey, shapes_key
from opscope._profile.shape_classes import FIXED, ClassRow

_MAX_RUNS = 200  # A rate uses at most this many of the newest runs.
_LEAST_IMPORTED_NS = 10_000  # An imported time is in whole microseconds, with the profiler's cost.

_Work = tuple[int | None, int | None]  # FLOPs and moved bytes.


@dataclass(frozen=True, slots=True)
class Rate:
    operator: Operator
    flops: int | None
    moved_bytes: int | None
    ns: float  # The median duration of its call. It is above zero.
    share_of_peak: float | None = None  # Of the machine's peak FLOPs, if `bench` has measured it.

    @property
    def flops_per_s(self) -> float | None:
        return None if self.flops is None else self.flops / self.ns * 1e9

    @property
    def bytes_per_s(self) -> float | None:
        return None if self.moved_bytes is None else self.moved_bytes / self.ns * 1e9


@dataclass(frozen=True, slots=True)
class ClassRates:
    label: str
    input_shapes: InputShapes
    runs: int  # How many runs the medians are of.
    by_name: dict[str, Rate]


class _RunsByShapes:
    """Finds the newest ordinary runs with given shapes. It reads each run's shapes at most once."""

    def __init__(self, table: RunTable) -> None:
        # A run that was not sampled, or that replayed a captured graph, has no events.
        is_whole = (table.event_count > 0) & (table.truncated == 0)
        self._unread: list[int] = np.flatnonzero(
            is_whole & (table.novelty == Novelty.NONE)
        ).tolist()
        self._rows: dict[ShapesKey, list[int]] = defaultdict(list)
        self._lock = threading.Lock()  # Several threads may read one profile.

    def newest(self, table: RunTable, shapes: InputShapes) -> Column:
        with self._lock:
            wanted = self._rows[shapes_key(shapes)]
            while self._unread and len(wanted) < _MAX_RUNS:
                at = self._unread.pop()
                rows = self._rows[shapes_key(table.input_shapes[at])]
                if len(rows) < _MAX_RUNS and table.error[at] is None:
                    rows.append(at)
            return np.array(wanted, np.int64)


_FINDERS: WeakKeyDictionary[RunTable, _RunsByShapes] = WeakKeyDictionary()
# The text, the page and each rule of advice ask for the same rates.
_RATES: WeakKeyDictionary[ProfileData, dict[ClassRow, ClassRates | None]] = WeakKeyDictionary()


def _median_ns(runs: RunTable, operators: int) -> dict[int, float]:
    """Return each operator's median duration, by the operator's position.

    An operator that is called several times in a run is left out. Its calls may differ in size.
    """
    called, ns = runs.event_operator, runs.event_duration_ns
    calls = np.sort(run_of_each_event(runs.event_count) * operators + called)
    repeated = calls[1:][calls[1:] == calls[:-1]] % operators
    counts = np.bincount(called, minlength=operators)
    starts = np.cumsum(counts) - counts
    counts[repeated] = 0
    found = np.flatnonzero(counts)
    ordered, first, count = ns[np.lexsort((ns, called))], starts[found], counts[found]
    medians = ordered[first + (count - 1) // 2] / 2 + ordered[first + count // 2] / 2
    return dict(zip(found.tolist(), medians.tolist(), strict=True))


def _rates(
    profile: ProfileData, label: str, shapes: InputShapes, work: Mapping[str, _Work], least_ns: int
) -> ClassRates | None:
    table = profile.run_table
    if table not in _FINDERS:
        _FINDERS[table] = _RunsByShapes(table)
    rows = _FINDERS[table].newest(table, shapes)
    if not len(rows) or profile.time_unit == "ticks":
        return None
    on_cpu = backend_named(profile.backend).cpu_placements
    parents = {each.parent.name for each in profile.operators if each.parent}
    found = {}
    for at, ns in _median_ns(table.take(rows), len(profile.operators)).items():
        operator = profile.operators[at]
        is_on_cpu = operator.placement in on_cpu
        # On an accelerator, the host's clock may time only the launch of the work.
        is_timed = ns >= least_ns and (is_on_cpu or operator.timed_on == "device")
        if is_timed and operator.name in work and operator.name not in parents:
            flops, moved_bytes = work[operator.name]
            share = _share_of_peak(profile, operator, flops, ns) if is_on_cpu else None
            found[operator.name] = Rate(operator, flops or None, moved_bytes or None, ns, share)
    return ClassRates(label, shapes, len(rows), found) if found else None


def _described_rates(profile: ProfileData, row: ClassRow) -> ClassRates | None:
    if (run := row.described) is None or not run.calls:
        return None
    varying = sized_by_values(profile.operators)
    work = {
        name: (call.flops, call.moved_bytes)
        for name, call in run.calls.items()
        if name not in varying
    }
    return _rates(profile, row.label, run.input_shapes, work, least_ns=1)


def _imported_rates(profile: ProfileData) -> ClassRates | None:
    """ONNX Runtime's own profile has no classes, but its importer tells if no shape ever varied."""
    if not (profile.environment.get("node_shapes") and len(profile.run_table.id)):
        return None
    work = {each.name: (each.flops, moved_bytes_of(each)) for each in profile.operators}
    return _rates(profile, FIXED, profile.run_table.input_shapes[-1], work, _LEAST_IMPORTED_NS)


def class_rates(profile: ProfileData, row: ClassRow) -> ClassRates | None:
    known = _RATES.setdefault(profile, {})
    if row not in known:
        known[row] = _described_rates(profile, row)
    return known[row]


def main_rates(profile: ProfileData) -> ClassRates | None:
    """The rates of the class with the most time, among those that have rates."""
    if not profile.classes:
        return _imported_rates(profile)
    return next(filter(None, (class_rates(profile, row) for row in profile.classes)), None)


def peak_flops(profile: ProfileData, arithmetic: Arithmetic = "float32") -> float | None:
    """The machine's peak FLOPs a second, for as many threads as the session could use."""
    peak, threads, cpus = profile.machine_peak, profile.threads, profile.cpus_allowed
    if peak is None or threads is None or cpus is None:
        return None
    of_one = peak.float32_flops if arithmetic == "float32" else peak.int8_flops
    if not (of_one and threads > 0 and cpus > 0):
        return None
    return float(of_one) * math.ceil(min(threads, cpus))


def _share_of_peak(
    profile: ProfileData, operator: Operator, flops: int | None, ns: float
) -> float | None:
    if not (flops and profile.machine_peak and (arithmetic := arithmetic_of(operator))):
        return None
    peak = peak_flops(profile, arithmetic)
    return peak and flops / ns * 1e9 / peak
