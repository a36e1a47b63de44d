"""The shape classes in the saved file."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from opscope._profile.columns import frozen
from opscope._profile.dimensions import Dimensions
from opscope._profile.limits import MAX_DIMENSIONS, MAX_LABEL_LENGTH
from opscope._profile.operator import Operator, positions_by_name
from opscope._profile.shape_classes import ClassRow, already_read, by_label
from opscope._storage.json_values import MAX_INTEGER, Natural, require
from opscope._storage.saved_described_run import (
    SavedDescribedRun,
    read_described_run,
    write_described_run,
)
from opscope._storage.saved_stats import SavedStats, read_stats, write_stats
from opscope._words import well_formed

Label = Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)]


class SavedAxes(Struct):
    """An input of the model. An axis is a fixed size, a free dimension's name, or null."""

    name: str
    axes: Annotated[tuple[Natural | str | None, ...], Meta(max_length=MAX_DIMENSIONS)]


class ClassRuns(Struct):
    label: Label
    runs: Natural


class SavedClass(Struct):
    """The runs whose free dimensions round up to the same powers of two.

    `operator_ns` follows `operators`. It is each operator's time in the `timed_runs`, with that of
    its children.
    """

    label: Label
    latency: SavedStats
    timed_runs: Natural
    operator_ns: list[Natural]
    described_run: SavedDescribedRun | None = None


def write_classes(rows: Sequence[ClassRow], operators: Sequence[Operator]) -> list[SavedClass]:
    positions = positions_by_name(operators)
    return [
        SavedClass(
            well_formed(row.label),
            write_stats(row.latency),
            row.timed_runs,
            row.operator_ns.tolist(),
            write_described_run(run, positions) if (run := row.described) else None,
        )
        for row in rows
    ]


def read_classes(
    saved: Sequence[SavedClass], operators: Sequence[Operator]
) -> tuple[ClassRow, ...]:
    rows = []
    for at, each in enumerate(saved):
        where = f"shape_classes[{at}]"
        require(
            len(each.operator_ns) == len(operators), f"{where} has not one value for each operator"
        )
        require(sum(each.operator_ns) <= MAX_INTEGER, f"{where}.operator_ns adds up past 64 bits")
        require(each.latency.count > 0, f"{where} has no runs")
        latency = read_stats(each.latency, f"{where}.latency")
        run = each.described_run
        describe = already_read(read_described_run(run, operators, where)) if run else None
        times = frozen(each.operator_ns)
        rows.append(ClassRow(each.label, latency, each.timed_runs, times, describe))
    require(len({row.label for row in rows}) == len(rows), "two shape_classes have the same label")
    return by_label(rows)


def write_dimensions(declared: Dimensions) -> list[SavedAxes]:
    return [
        SavedAxes(
            well_formed(name), tuple(well_formed(x) if isinstance(x, str) else x for x in axes)
        )
        for name, axes in declared.items()
    ]
