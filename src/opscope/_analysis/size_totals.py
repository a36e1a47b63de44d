"""Which sizes of input take the time."""

from collections import defaultdict
from dataclasses import dataclass

from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.runs import shapes_key
from opscope._profile.shape_classes import (
    FIXED,
    UNKNOWN,
    ShapeClass,
    inferred_dimensions,
    label_of,
)
from opscope._profile.stats import stats_of_durations

# Shapes are costly to decode, so a file without classes is judged by its latest runs.
_MAX_RUNS = 2000


@dataclass(frozen=True, slots=True)
class SizeTotals:
    """Shape classes, with the largest total time first, and the runs that they are a part of.

    The classes hold fewer than `runs` after a merge with a file that has none.
    """

    classes: tuple[ShapeClass, ...]
    runs: int
    total_ns: int
    is_lifetime: bool = True  # If not, the classes are of the ring's runs, and have no operators.


def size_totals(profile: ProfileData) -> SizeTotals | None:
    """Return the time by size, or None if the profile says nothing about sizes."""
    if not profile.classes:
        return _of_the_ring(profile)
    if all(row.label in (FIXED, UNKNOWN) for row in profile.classes):
        return None
    return SizeTotals(profile.shape_classes, profile.latency.count, profile.latency.total_ns)


def _of_the_ring(profile: ProfileData) -> SizeTotals | None:
    table = profile.run_table
    rows_by_shapes = defaultdict(list)
    for at in range(len(table.id))[-_MAX_RUNS:]:
        if table.error[at] is None:
            rows_by_shapes[shapes_key(table.input_shapes[at])].append(at)
    distinct = [table.input_shapes[rows[0]] for rows in rows_by_shapes.values()]
    declared = profile.dimensions or inferred_dimensions(distinct)
    rows_by_label: dict[str, list[int]] = defaultdict(list)
    for shapes, rows in zip(distinct, rows_by_shapes.values(), strict=True):
        rows_by_label[label_of(declared, shapes) if shapes else UNKNOWN] += rows
    if rows_by_label.keys() <= {FIXED, UNKNOWN}:
        return None
    classes = [
        ShapeClass(label, stats_of_durations(frozen(table.duration_ns[rows])), {})
        for label, rows in rows_by_label.items()
    ]
    classes.sort(key=lambda each: (-each.latency.total_ns, each.label))
    runs = sum(each.latency.count for each in classes)
    return SizeTotals(tuple(classes), runs, sum(each.latency.total_ns for each in classes), False)
