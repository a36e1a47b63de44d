"""Adds up the profiles of one model from several sessions or processes."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from opscope._descriptors import backend_named
from opscope._errors import UsageError
from opscope._log import logger
from opscope._profile import origins
from opscope._profile.columns import ABSENT, Column, frozen
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow, by_minute
from opscope._profile.operator import (
    OPERATOR_COLUMNS,
    Operator,
    OperatorKind,
    OperatorRow,
    link_operators,
    positions_by_name,
    rows_of,
)
from opscope._profile.operator_names import names_by_chance, stem
from opscope._profile.period_totals import with_totals
from opscope._profile.run_table import RunTable
from opscope._profile.seen import COUNTED_TWICE, TABLES, Seen
from opscope._profile.shape_classes import ClassRow, by_label
from opscope._profile.stats import sum_stats
from opscope._profile.tree import OperatorTree
from opscope._profile.window import Reach, Window

_MAX_REASONS = 4


def _parent_name(each: Operator) -> str | None:
    return each.parent.name if each.parent else None


def why_incompatible(one: ProfileData, other: ProfileData) -> str | None:
    """Return the reason why two profiles cannot be merged, or None if they can."""
    if one.is_imported != other.is_imported:
        return "only one is imported, so there is no telling that they are of one model"
    if one.model.fingerprint != other.model.fingerprint:
        return f"they are of different models, {one.model.name!r} and {other.model.name!r}"
    if one.backend != other.backend:
        return f"their backends differ: {one.backend} and {other.backend}"
    if one.time_unit != other.time_unit:
        return "only one is in ticks; load it with a tick_rate"
    if bool(one.window) != bool(other.window):
        return "only one was cut to a window of time, and the other has lifetime totals"
    if one.is_imported and bool(one.latency.count) != bool(other.latency.count):
        return "only one has the time of whole runs"
    if one.latency.count and other.latency.count and one.capture != other.capture:
        return f"their levels of capture differ: {one.capture} and {other.capture}"

    # A profile lists only the operators that have run. So one profile may lack a branch that the
    # other has, and only the operators that are in both are compared.
    known = {each.name: each for each in one.operators}
    for theirs in other.operators:
        ours = known.get(theirs.name, theirs)
        if (ours.op_type, ours.placement, _parent_name(ours)) != (
            (theirs.op_type, theirs.placement, _parent_name(theirs))
        ):
            return f"their operator {ours.name!r} differs in type, placement or parent"
        if ours.timed_on != theirs.timed_on:
            return f"only one has timed the operator {ours.name!r} on the device"
    # With one entry point, every run calls all the outermost operators, unless it fails.
    if one.is_imported or not backend_named(one.backend).has_several_entry_points:
        has_counters = any(names_by_chance(each.operators) for each in (one, other))
        name_of = stem if has_counters else attrgetter("name")
        outermost = (
            {name_of(op) for op in each.operators if not op.parent} for each in (one, other)
        )
        fewer, more = sorted(outermost, key=len)
        # An imported profile has no fingerprint, so only its operators identify the model.
        if one.is_imported and (extra := fewer ^ more):
            return f"they seem to be of different models: only one has {min(extra)!r}"
        if extra := fewer - more:
            return f"their graphs were optimised differently: only one has {min(extra)!r}"
    return None


def _operators(profiles: Sequence[ProfileData]) -> tuple[Operator, ...]:
    """Return the operators of all the profiles. Operators that have the same name are merged."""
    rows_by_name: dict[str, list[OperatorRow]] = {}
    parent_names: dict[str, str | None] = {}
    for profile in profiles:
        for each, row in zip(profile.operators, rows_of(profile.operators), strict=True):
            rows_by_name.setdefault(each.name, []).append(row)
            parent_names.setdefault(each.name, _parent_name(each))
    names = list(rows_by_name)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    tree = OperatorTree([numbers.get(parent_names[name], ABSENT) for name in names])
    ordered = [names[number] for number in tree.depth_first(range(len(names)))]
    positions: dict[str | None, int] = {name: position for position, name in enumerate(ordered)}
    return link_operators(
        [_merged_row(rows_by_name[name], positions.get(parent_names[name])) for name in ordered]
    )


def _merged_row(rows: Sequence[OperatorRow], parent: int | None) -> OperatorRow:
    sums: dict[str, Any] = {
        column.name: sum_stats([getattr(row, column.name) for row in rows])
        for column in OPERATOR_COLUMNS
        if column.kind is OperatorKind.STATS
    }
    for column in OPERATOR_COLUMNS:
        if column.kind is OperatorKind.OPTIONAL_TOTAL:
            values = [getattr(row, column.name) for row in rows]
            sums[column.name] = None if None in values else sum(values)
    return dataclasses.replace(rows[0], **sums, parent=parent)


def _moved(column: Column, positions: Column, count: int) -> Column:
    """Move each operator's value to the operator's merged position."""
    wider = np.zeros(count, np.int64)
    wider[positions] = column
    return frozen(wider)


def _minutes(profile: ProfileData, positions: Column, count: int) -> Iterable[MinuteRow]:
    for row in profile.minutes:
        calls, ns = (
            _moved(each, positions, count) for each in (row.operator_calls, row.operator_ns)
        )
        yield dataclasses.replace(row, operator_calls=calls, operator_ns=ns)


def _classes(profile: ProfileData, positions: Column, count: int) -> Iterable[ClassRow]:
    for row in profile.classes:
        yield dataclasses.replace(row, operator_ns=_moved(row.operator_ns, positions, count))


def _reference(parts: Sequence[ProfileData]) -> ProfileData:
    """The part with the most operators, preferably among the parts that have timed whole runs."""
    return max(parts, key=lambda part: (part.latency.count > 0, len(part.operators)))


def merge(parts: Sequence[ProfileData]) -> ProfileData:
    """Add up one or more profiles. Raises UsageError if they are not of the same model.

    A snapshot whose runs the other profiles count too adds nothing to the totals.
    """
    if len(parts) == 1:
        return parts[0]
    reference, operators = _reference(parts), _operators(parts)
    whole = dataclasses.replace(reference, operators=operators)
    for part in parts:
        if cause := why_incompatible(reference, part) or why_incompatible(whole, part):
            raise UsageError(f"these profiles cannot be merged: {cause}")
    earlier = origins.replaced([part.origins for part in parts])
    counted = [part for at, part in enumerate(parts) if at not in earlier]
    if origins.count_runs_twice([part.origins for part in counted]):
        logger.warning(COUNTED_TWICE)
    if not earlier:
        return _sum(parts, operators)
    order = origins.latest_first([part.origins for part in parts])
    remains = _remains(counted, [parts[at] for at in order if at in earlier])
    found = sum(len(part.run_table.id) for part in remains)
    return dataclasses.replace(
        add_up([*counted, *remains]),
        overwritten_runs=max(sum(part.overwritten_runs for part in counted) - found, 0),
        origins=origins.joined([part.origins for part in counted]),
    )


def _remains(counted: Sequence[ProfileData], earlier: Sequence[ProfileData]) -> list[ProfileData]:
    """Return, without any totals, the runs and the minutes that only the earlier snapshots have."""
    seen, remains = Seen(), []
    for at, part in enumerate([*counted, *earlier]):
        if at >= len(counted):
            tables: dict[str, Any] = {
                name: (table := getattr(part, name)).take(seen.new_rows(name, table))
                for name in TABLES
            }
            oldest = seen.oldest_minute(part.origins)
            minutes = tuple(row for row in part.minutes if row.number < oldest)
            part = dataclasses.replace(with_totals(part, None), **tables, minutes=minutes)
            remains.append(part)
        for name in TABLES:
            seen.note_runs(name, getattr(part, name))
        if part.minutes:
            seen.note_minutes(part.origins, part.minutes[0].number)
    return remains


def add_up(parts: Sequence[ProfileData]) -> ProfileData:
    """Add up parts that have no run in common, without any check. Their graphs may differ."""
    return parts[0] if len(parts) == 1 else _sum(parts, _operators(parts))


def _reach(parts: Sequence[ProfileData]) -> Reach | None:
    ends = [part.ends for part in parts if part.latency.count]
    if not ends:
        return None
    return Reach(min(each.first for each in ends), max(each.unlisted_until for each in ends))


def _sum(parts: Sequence[ProfileData], operators: tuple[Operator, ...]) -> ProfileData:
    reference = _reference(parts)
    numbers = positions_by_name(operators)
    moves = [(part, frozen([numbers[each.name] for each in part.operators])) for part in parts]

    def runs(name: str) -> RunTable:
        tables = [(getattr(part, name), positions) for part, positions in moves]
        return RunTable.interleaved(
            [
                dataclasses.replace(table, event_operator=positions[table.event_operator])
                for table, positions in tables
            ]
        )

    def total(name: str) -> int:
        return sum(getattr(part, name) for part in parts)

    reasons = (
        reason for part in (reference, *parts) for reason in part.capture_reason.split(" | ")
    )
    first_runs = [part.first_run_ns for part in parts if part.first_run_ns is not None]
    windows = [part.window for part in parts if part.window]
    return dataclasses.replace(
        reference,
        origins=origins.joined([part.origins for part in parts]),
        window=functools.reduce(Window.__add__, windows) if windows else None,
        reach=_reach(parts),
        left_out=tuple(sorted({what for part in parts for what in part.left_out})),
        operators=operators,
        in_flight=tuple(run for part in parts for run in part.in_flight),
        environment=(
            {
                key: value if all(part.environment.get(key) == value for part in parts) else None
                for key, value in reference.environment.items()
            }
        ),
        load_ns=max((part.load_ns for part in parts if part.load_ns is not None), default=None),
        capture_reason=" | ".join(list(dict.fromkeys(reasons))[:_MAX_REASONS]),
        latency=sum_stats([part.latency for part in parts]),
        overwritten_runs=total("overwritten_runs"),
        sample_every=max(part.sample_every for part in parts),
        first_run_ns=max(first_runs, default=None),
        failed_runs=total("failed_runs"),
        replayed_runs=total("replayed_runs"),
        launch_only_runs=total("launch_only_runs"),
        unused_providers={k: v for part in parts for k, v in part.unused_providers.items()},
        options={
            key: value
            for key, value in reference.options.items()
            if all(part.options.get(key) == value for part in parts)
        },
        machine_peak=reference.machine_peak if len({p.machine_peak for p in parts}) == 1 else None,
        timed_runs=total("timed_runs"),
        timed_ns=total("timed_ns"),
        run_table=runs("run_table"),
        slow_table=runs("slow_table"),
        usual_table=runs("usual_table"),
        minutes=by_minute(row for move in moves for row in _minutes(*move, len(operators))),
        dimensions=next((part.dimensions for part in parts if part.dimensions is not None), None),
        classes=by_label(row for move in moves for row in _classes(*move, len(operators))),
    )
