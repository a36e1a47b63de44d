"""Sorts the runs of two profiles into the same shape classes, and gives each class a weight.

Time can vary several times over within a class. So a class is split further into "groups". A group
is the runs of one exact shape if both sides have many of them, or else the rest of the class.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.dimensions import Dimensions
from opscope._profile.runs import InputShapes, Novelty, ShapesKey, shapes_key
from opscope._profile.shape_classes import OTHER, ClassRow, inferred_dimensions, label_of
from opscope._profile.stats import Stats, stats_of_durations

ALL_SIZES = "all sizes"
_MIN_RUNS_OF_A_SHAPE, _MIN_RUNS_OF_THE_REST = 10, 5
_SMALL_REST = 0.2  # A rest with too few runs is left out, if it is at most this share of its class.
_MIN_RUNS_IN_RING = 20
NO_ROWS: Column = np.zeros(0, np.int64)


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """Runs of one side that are ranked together."""

    label: str  # The label of its class.
    weight: float  # Its share of the traffic. The weights of a side add up to 1.
    rows: Column  # Positions in the ring.
    totals: Stats | None = None  # Lifetime statistics, if they stand in for too few `rows`.


class Traffic:
    """The runs of one profile, by shape and by class."""

    def __init__(self, profile: ProfileData) -> None:
        table = profile.run_table
        self.profile = profile
        succeeded = ~table.has_failed()
        is_warm = succeeded & (table.novelty != Novelty.FIRST_RUN)
        self.rows: Column = np.flatnonzero(is_warm if is_warm.any() else succeeded)
        numbers: dict[ShapesKey, int] = {}
        # For each run in the ring, the position of its shapes in `keys`.
        self.shape: Column = np.array(
            [numbers.setdefault(shapes_key(each), len(numbers)) for each in table.input_shapes],
            np.int64,
        )
        self.keys, self._numbers = list(numbers), numbers
        self.mix = Counter(self.keys[at] for at in self.shape[self.rows].tolist())
        self.shapes: list[InputShapes] = [dict(key) for key in self.keys]
        self.inputs = sorted({name for key in self.mix for name, _ in key})
        if not self.mix and profile.classes:
            self.inputs = sorted(profile.dimensions or ())
        # `classify` fills these. They go by the label of the class.
        self.lifetime: dict[str, ClassRow] = {}
        self.runs: dict[str, int] = {}
        self.class_rows: dict[str, Column] = {}
        self._in_ring: Counter[str] = Counter()

    def rename_inputs(self, names: Mapping[str, str]) -> None:
        """Give the inputs new names, and leave out the inputs that `names` lacks."""
        self.shapes = [{names[k]: v for k, v in each.items() if k in names} for each in self.shapes]
        self.keys = list(map(shapes_key, self.shapes))

    def classify(self, dimensions: Dimensions) -> None:
        profile = self.profile
        labels = [label_of(dimensions, each) for each in self.shapes]
        self._in_ring = Counter(labels[at] for at in self.shape.tolist())
        rows = defaultdict(list)
        for row, at in zip(self.rows.tolist(), self.shape[self.rows].tolist(), strict=True):
            rows[labels[at]].append(row)
        self.class_rows = {label: np.array(each, np.int64) for label, each in rows.items()}
        counted = sum(row.latency.count for row in profile.classes)
        is_complete = profile.dimensions == dimensions and counted == profile.latency.count
        self.lifetime = {row.label: row for row in profile.classes if is_complete}
        runs = {label: row.latency.count for label, row in self.lifetime.items()}
        # The ring tells which classes the runs in OTHER would have had.
        unlisted = {label: count for label, count in self._in_ring.items() if label not in runs}
        total = sum(unlisted.values())
        other = runs.pop(OTHER, total) if unlisted else 0
        runs |= {label: max(count * other // total, count) for label, count in unlisted.items()}
        for label, count in runs.items():
            left_out = self._in_ring[label] - len(self.rows_of(label))
            if len(self.rows_of(label)) or self.needs_totals(label):
                self.runs[label] = count - left_out

    def rows_with(self, key: ShapesKey) -> Column:
        """Return the runs with these shapes, which are a key of `mix`."""
        return np.extract(self.shape[self.rows] == self._numbers[key], self.rows)

    def rows_of(self, label: str) -> Column:
        return self.class_rows.get(label, NO_ROWS)

    def needs_totals(self, label: str) -> bool:
        """Whether the ring has kept only a few of the many runs of this class."""
        return (
            label in self.lifetime
            and len(self.rows_of(label)) < _MIN_RUNS_IN_RING
            and self.lifetime[label].latency.count > 2 * self._in_ring[label]
        )

    def totals(self, label: str) -> Stats | None:
        return self.lifetime[label].latency if label in self.lifetime else None

    def latency(self, label: str) -> Stats:
        if label in self.lifetime:
            return self.lifetime[label].latency
        if label == ALL_SIZES or len(self.runs) == 1:
            return self.profile.latency
        return stats_of_durations(self.profile.run_table.duration_ns[self.rows_of(label)])

    def time_ns(self, label: str) -> int:
        """The time that this class took in all, without its spikes."""
        return self.runs[label] * (self.latency(label).percentile(50) or 0)

    def was_mostly_overwritten(self) -> bool:
        profile = self.profile
        is_lost = profile.overwritten_runs > len(self.shape) or not len(self.rows)
        return is_lost and len(self.rows) < _MIN_RUNS_IN_RING


@dataclass(frozen=True, slots=True, eq=False)
class Pairs:
    sides: tuple[Traffic, Traffic]
    groups: tuple[list[Group], list[Group]]
    # True if the groups of the two sides correspond one to one. If not, all are in ALL_SIZES.
    is_paired: bool
    # The share of a side's time that is in classes which the other side lacks, for each side.
    unpaired: tuple[float, float]


def pair_classes(before: ProfileData, after: ProfileData) -> Pairs:
    old, new = sides = Traffic(before), Traffic(after)
    has_no_sizes = any(
        not each.inputs or (each.was_mostly_overwritten() and not each.profile.classes)
        for each in sides
    )
    if has_no_sizes or _have_other_fixed_sizes(old, new):
        return Pairs(sides, (_alone(old), _alone(new)), False, (0, 0))
    dimensions = _common_dimensions(old, new)
    for each in sides:
        each.classify(dimensions)
    labels = [label for label in old.runs if label in new.runs]
    if not labels:
        return Pairs(sides, (_alone(old), _alone(new)), False, (1, 1))

    # Both sides get the same weights, so another mix of sizes changes nothing.
    shares = np.array([[each.runs[label] for label in labels] for each in sides], float)
    weights = (shares / shares.sum(axis=1, keepdims=True)).mean(axis=0).tolist()
    olds, news = zip(
        *(
            pair
            for label, weight in zip(labels, weights, strict=True)
            for pair in _groups_of_class(old, new, label, weight)
        ),
        strict=True,
    )
    was, now = (
        sum(map(each.time_ns, each.runs.keys() - labels)) / (sum(map(each.time_ns, each.runs)) or 1)
        for each in sides
    )
    return Pairs(sides, (list(olds), list(news)), True, (was, now))


def _have_other_fixed_sizes(old: Traffic, new: Traffic) -> bool:
    """Whether these are two models that each take one size. The size is then part of the model."""
    models = old.profile, new.profile
    is_one_model = models[0].model.fingerprint == models[1].model.fingerprint is not None
    is_free = all(_free_axes(each.dimensions) for each in models)
    if len(old.mix) != 1 or len(new.mix) != 1 or old.mix.keys() == new.mix.keys():
        return False
    return old.inputs != new.inputs or not (is_one_model or is_free)


def _free_axes(dimensions: Dimensions | None) -> int:
    return sum(not isinstance(axis, int) for axes in (dimensions or {}).values() for axis in axes)


def _common_dimensions(old: Traffic, new: Traffic) -> Dimensions:
    """Return the dimensions that name the classes of both sides. This may rename their inputs."""
    if shared := [name for name in old.inputs if name in new.inputs]:
        if old.inputs != new.inputs:
            for each in (old, new):
                each.rename_inputs({name: name for name in shared})
    elif len(old.inputs) == len(new.inputs):
        # A converter has renamed the inputs.
        old.rename_inputs(dict(zip(old.inputs, new.inputs, strict=True)))
    for each in sorted((new, old), key=lambda each: -_free_axes(each.profile.dimensions)):
        if each.profile.dimensions is not None and (shared or each is new):
            return each.profile.dimensions
    return _named_dimensions(
        [each.shapes[at] for each in (old, new) for at in np.unique(each.shape[each.rows]).tolist()]
    )


def _named_dimensions(runs: list[InputShapes]) -> Dimensions:
    """Infer the free dimensions. Those that are always equal share a name, to keep labels short."""
    names: dict[tuple[tuple[int, ...], ...], str] = {}

    def name_of(tensor: str, axis: int) -> str:
        sizes = tuple(each.get(tensor, ())[axis : axis + 1] for each in runs)
        return names.setdefault(sizes, f"{tensor}[{axis}]")

    return {
        tensor: tuple(name_of(tensor, at) if size is None else size for at, size in enumerate(axes))
        for tensor, axes in inferred_dimensions(runs).items()
    }


def _alone(side: Traffic) -> list[Group]:
    """Return a side's groups with the weights of its own traffic."""
    if side.was_mostly_overwritten():
        latency = side.profile.latency
        return [Group(ALL_SIZES, 1, side.rows, latency if latency.count else None)]
    return [
        Group(ALL_SIZES, share, rows)
        for share, rows, _ in _by_shape(side, side, side.rows, side.rows)
    ]


def _groups_of_class(
    old: Traffic, new: Traffic, label: str, weight: float
) -> Iterator[tuple[Group, Group]]:
    if old.needs_totals(label) or new.needs_totals(label):
        was, now = (
            Group(label, weight, each.rows_of(label), each.totals(label)) for each in (old, new)
        )
        yield was, now
        return
    for share, olds, news in _by_shape(old, new, old.rows_of(label), new.rows_of(label)):
        yield Group(label, weight * share, olds), Group(label, weight * share, news)


def _by_shape(
    old: Traffic, new: Traffic, olds: Column, news: Column
) -> list[tuple[float, Column, Column]]:
    """Split a class into groups. Return each group's share, and its rows on each side."""
    was, now = _rows_by_shape(old, olds), _rows_by_shape(new, news)
    common = [
        key for key in was if min(len(was[key]), len(now.get(key, ()))) >= _MIN_RUNS_OF_A_SHAPE
    ]
    pairs = [(np.array(was.pop(key)), np.array(now.pop(key))) for key in common]
    old_rest, new_rest = (
        np.array(sorted(row for rows in each.values() for row in rows), np.int64)
        for each in (was, now)
    )
    if min(len(old_rest), len(new_rest)) >= _MIN_RUNS_OF_THE_REST:
        pairs.append((old_rest, new_rest))
    elif max(len(old_rest) / len(olds), len(new_rest) / len(news)) > _SMALL_REST:
        return [(1, olds, news)]
    counts = np.array([(len(one), len(other)) for one, other in pairs], float)
    shares = (counts / counts.sum(axis=0)).mean(axis=1).tolist()
    return [(share, *pair) for share, pair in zip(shares, pairs, strict=True)]


def _rows_by_shape(side: Traffic, rows: Column) -> dict[ShapesKey, list[int]]:
    by_number = defaultdict(list)
    found: dict[ShapesKey, list[int]] = defaultdict(list)
    for row, number in zip(rows.tolist(), side.shape[rows].tolist(), strict=True):
        by_number[number].append(row)
    for number, some in by_number.items():
        found[side.keys[number]] += some
    return found
