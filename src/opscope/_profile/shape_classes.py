"""Shape classes. A run's class is its free dimensions, each rounded up to a power of two."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from opscope._profile.columns import Column, frozen
from opscope._profile.described_run import DescribedRun
from opscope._profile.dimensions import Dimensions
from opscope._profile.runs import InputShapes
from opscope._profile.stats import Stats

FIXED = "fixed shape"
"""The label of the only class of a model that has no free dimension."""
OTHER = "other sizes"
"""The label of the runs that found no room for a class of their own."""
UNKNOWN = "unknown sizes"
_MAX_PARTS = 8
_MAX_NAME_LENGTH = 100

Describe = Callable[[], DescribedRun | None]


@dataclass(frozen=True, slots=True)
class ShapeClass:
    """The runs whose inputs were of about one size, over the whole recording.

    `operator_ns` has the own time of each operator that was timed in those runs, by name.
    `peak_bytes` is the most memory that the tensors of one of those runs needed at once, and
    `peak_operator` names the operator that ran then. Both are None if no run was described.
    """

    label: str
    latency: Stats
    operator_ns: Mapping[str, int] = field(repr=False, hash=False)
    peak_bytes: int | None = None
    peak_operator: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class ClassRow:
    """The stored form of a `ShapeClass`."""

    label: str
    latency: Stats
    timed_runs: int  # The runs whose operators were timed.
    # For each operator of the profile, its time in those runs. That includes its children's time.
    operator_ns: Column
    describe: Describe | None = None  # A function, so that the run is read only if it is needed.

    @property
    def described(self) -> DescribedRun | None:
        return self.describe() if self.describe else None


def already_read(run: DescribedRun) -> Describe:
    """The `describe` of a class whose run has already been read."""
    return lambda: run


def by_label(rows: Iterable[ClassRow]) -> tuple[ClassRow, ...]:
    """Add up the rows that have the same label, and put the largest total time first.

    The columns of all rows must list the same operators in the same order.
    """
    sums: dict[str, ClassRow] = {}
    for row in rows:
        if (other := sums.get(row.label)) is not None:
            row = ClassRow(
                row.label,
                row.latency + other.latency,
                row.timed_runs + other.timed_runs,
                frozen(row.operator_ns + other.operator_ns),
                other.describe or row.describe,
            )
        sums[row.label] = row
    return tuple(sorted(sums.values(), key=lambda row: (-row.latency.total_ns, row.label)))


def rounded_up(size: int) -> int:
    return size if size < 2 else 1 << (size - 1).bit_length()


def free_dimensions(declared: Dimensions, shapes: InputShapes) -> dict[str, int]:
    """Return the size of each free dimension of a run, by name, in the model's order.

    A dimension that the model does not name is called `input[axis]`. A fixed dimension counts as
    free if the run has it in another class, which TFLite allows.
    """
    sizes: dict[str, int] = {}
    for name in (*(name for name in declared if name in shapes), *sorted(shapes.keys() - declared)):
        shape, axes = shapes[name], declared.get(name, ())
        axes = axes if len(axes) == len(shape) else (None,) * len(shape)
        for position, (axis, size) in enumerate(zip(axes, shape, strict=True)):
            if isinstance(axis, str):
                sizes[axis] = max(size, sizes.get(axis, 0))
            elif axis is None or rounded_up(axis) != rounded_up(size):
                sizes[f"{name}[{position}]"] = size
    return sizes


def label_of(declared: Dimensions, shapes: InputShapes) -> str:
    """Return the label of the class that runs with these shapes are in."""
    sizes = {name: rounded_up(size) for name, size in free_dimensions(declared, shapes).items()}
    if not sizes:
        is_fixed = all(isinstance(axis, int) for axes in declared.values() for axis in axes)
        return FIXED if shapes or is_fixed else UNKNOWN
    if len(sizes) > _MAX_PARTS:
        # A decoder's cache repeats the same dimensions in dozens of inputs. Keep the first of each.
        firsts: dict[tuple[str, int], str] = {}
        for name, size in sizes.items():
            firsts.setdefault((name.rpartition("[")[2], size), name)
        sizes = {name: sizes[name] for name in firsts.values()}
    # A class of 0, 1 or 2 has only that size.
    parts = [f"{name[:_MAX_NAME_LENGTH]}{'≤' if n > 2 else '='}{n}" for name, n in sizes.items()]
    return ", ".join(parts[:_MAX_PARTS] + ["…"] * (len(parts) > _MAX_PARTS))


def inferred_dimensions(runs: Iterable[InputShapes]) -> Dimensions:
    """For a file without the model's dimensions, take those that vary as the free ones."""
    found: dict[str, tuple[int | None, ...]] = {}
    for shapes in runs:
        for name, shape in shapes.items():
            known = found.setdefault(name, shape)
            if known != shape and len(known) == len(shape):
                found[name] = tuple(
                    a if a == b else None for a, b in zip(known, shape, strict=True)
                )
    return found
