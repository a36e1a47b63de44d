"""Compares the work and the memory of two profiles, at input shapes that both have described."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from opscope._analysis.change_rows import Row
from opscope._analysis.rates import ClassRates, class_rates, main_rates
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.runs import InputShapes
from opscope._profile.shape_classes import FIXED, ClassRow

_SAME_WORK = 1.02  # Work that differs by less than this factor is the same.


class Work(NamedTuple):
    """The FLOPs and the time of some operators together, in one run."""

    flops: int
    ns: float

    @property
    def flops_per_s(self) -> float:
        return self.flops / self.ns * 1e9


class WorkChange(NamedTuple):
    before: Work
    after: Work

    @property
    def amount(self) -> Literal["more", "less", "same"]:
        ratio = self.after.flops / self.before.flops
        return "more" if ratio > _SAME_WORK else "less" if ratio < 1 / _SAME_WORK else "same"


class PeakChange(NamedTuple):
    label: str
    before_bytes: int
    after_bytes: int


def _sizes(row: ClassRow) -> object:
    """What must be equal for two described runs to be compared. The inputs' names need not be."""
    if (run := row.described) is None:
        return None
    # Two models that each take one fixed size are compared as they are.
    return FIXED if row.label == FIXED else tuple(sorted(run.input_shapes.values()))


def _alike_classes(before: ProfileData, after: ProfileData) -> Iterator[tuple[ClassRow, ClassRow]]:
    """Yield the pairs of classes with equal sizes, by their time in `after`, largest first."""
    olds = {_sizes(row): row for row in before.classes}
    for new in after.classes:
        if (sizes := _sizes(new)) is not None and sizes in olds:
            yield olds[sizes], new


def peak_change(before: ProfileData, after: ProfileData) -> PeakChange | None:
    """Return the change of peak memory, for the class that needs the most on either side."""
    found = []
    for old, new in _alike_classes(before, after):
        was, now = (run.peak_bytes if (run := row.described) else None for row in (old, new))
        if was and now:
            found.append(PeakChange(new.label, was, now))
    return max(found, key=lambda each: max(each.before_bytes, each.after_bytes), default=None)


def _alike_rates(before: ProfileData, after: ProfileData) -> tuple[ClassRates, ClassRates] | None:
    if before.classes or after.classes:
        rows = _alike_classes(before, after)
        pairs = [(class_rates(before, old), class_rates(after, new)) for old, new in rows]
    else:  # Another tool's profile has rates only if all its runs are alike.
        pairs = [(main_rates(before), main_rates(after))]
    return next(((old, new) for old, new in pairs if old and new), None)


def _work(rates: ClassRates, operators: Sequence[Operator]) -> Work | None:
    found = [rate for each in operators if (rate := rates.by_name.get(each.name))]
    flops = sum(rate.flops or 0 for rate in found)
    # A sum would be too small if it lacked an operator of a type that has FLOPs.
    counted = {rate.operator.op_type for rate in found if rate.flops}
    is_whole = all(rate.flops or rate.operator.op_type not in counted for rate in found)
    if not (flops and is_whole and len(found) == len(operators)):
        return None
    return Work(flops, sum(rate.ns for rate in found))


class WorkChanges:
    """The work of a diff's rows, in the costliest class that has rates on both sides."""

    def __init__(self, before: ProfileData, after: ProfileData) -> None:
        self._rates = _alike_rates(before, after)

    @property
    def input_shapes(self) -> InputShapes:
        return self._rates[1].input_shapes if self._rates else {}

    def of(self, row: Row) -> WorkChange | None:
        if self._rates is None:
            return None
        was, now = map(_work, self._rates, (row.before, row.after))
        return WorkChange(was, now) if was and now else None
