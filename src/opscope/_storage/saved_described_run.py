"""A shape class's described run in the saved file."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from opscope._profile.described_run import MAX_PEAK_TENSORS, CallFigures, DescribedRun, LiveTensor
from opscope._profile.limits import MAX_DIMENSIONS
from opscope._profile.operator import Operator
from opscope._storage.json_values import Natural, require
from opscope._storage.saved_operators import SavedTensor, read_tensor, write_tensor
from opscope._words import well_formed

_FIGURES = tuple(CallFigures.__annotations__)


class SavedInput(Struct):
    name: str
    shape: Annotated[tuple[Natural, ...], Meta(max_length=MAX_DIMENSIONS)]


class SavedLiveTensor(Struct):
    tensor: SavedTensor
    bytes: Natural


class SavedDescribedRun(Struct):
    """The work and the memory of one run. They hold only for runs with the same `inputs`.

    `operator` lists positions in `operators`, in the order in which their first calls ended. The
    next four lists follow it. `arena_bytes` is what the runtime held for the run's tensors.
    """

    inputs: list[SavedInput]
    operator: list[Natural]
    flops: list[Natural | None]
    moved_bytes: list[Natural | None]
    output_bytes: list[Natural | None]
    live_bytes: list[Natural]
    peak_tensors: Annotated[list[SavedLiveTensor], Meta(max_length=MAX_PEAK_TENSORS)]
    arena_bytes: Natural | None


def write_described_run(run: DescribedRun, positions: Mapping[str, int]) -> SavedDescribedRun:
    return SavedDescribedRun(
        inputs=[SavedInput(well_formed(name), shape) for name, shape in run.input_shapes.items()],
        operator=[positions[name] for name in run.calls],
        **{key: [getattr(call, key) for call in run.calls.values()] for key in _FIGURES},
        peak_tensors=[SavedLiveTensor(write_tensor(spec), size) for spec, size in run.peak_tensors],
        arena_bytes=run.arena_bytes,
    )


def read_described_run(
    saved: SavedDescribedRun, operators: Sequence[Operator], where: str
) -> DescribedRun:
    columns = [getattr(saved, key) for key in _FIGURES]
    require(
        all(len(column) == len(saved.operator) for column in columns),
        f"the lists of {where}.described_run differ in length",
    )
    require(
        all(at < len(operators) for at in saved.operator),
        f"{where}.described_run names an operator that the file lacks",
    )
    names = (operators[at].name for at in saved.operator)
    return DescribedRun(
        {each.name: each.shape for each in saved.inputs},
        dict(zip(names, map(CallFigures, *columns), strict=True)),
        tuple(LiveTensor(read_tensor(each.tensor), each.bytes) for each in saved.peak_tensors),
        saved.arena_bytes,
    )
