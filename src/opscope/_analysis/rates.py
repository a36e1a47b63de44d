"""How fast each operator does its work, in FLOPs and in bytes a second.

Work is known only for a class's described run. So a rate uses only the runs that have exactly that
run's input shapes, and is absent if the ring has none.
"""

from dataclasses import dataclass

import numpy as np

from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.runs import InputShapes, Novelty
from opscope._profile.shape_classes import ClassRow

_MAX_RUNS = 200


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


def class_rates(profile: ProfileData, row: ClassRow) -> ClassRates | None:
    if (run := row.described) is None:
        return None
    table = profile.run_table
    usable = np.flatnonzero((table.event_count > 0) & (table.novelty == Novelty.NONE))
    rows = [at for at in usable.tolist() if table.input_shapes[at] == run.input_shapes]
    alike = table.take(np.array(rows[-_MAX_RUNS:], np.int64))
    found = {}
    for at, operator in enumerate(profile.operators):
        call, ns = run.calls.get(operator.name), alike.event_duration_ns[alike.event_operator == at]
        if call and 0 < len(ns) <= len(alike.id) and (median := float(np.median(ns))) > 0:
            found[operator.name] = Rate(operator, call.flops, call.moved_bytes, median)
    return ClassRates(row.label, run.input_shapes, len(alike.id), found) if found else None


def main_rates(profile: ProfileData) -> ClassRates | None:
    """The rates of the class with the most time, among those that have rates."""
    return next(filter(None, (class_rates(profile, row) for row in profile.classes)), None)


def peak_flops(profile: ProfileData) -> float | None:
    """The machine's peak float32 FLOPs a second, for as many threads as the session could use."""
    return profile.machine_peak and float(profile.machine_peak.float32_flops)
