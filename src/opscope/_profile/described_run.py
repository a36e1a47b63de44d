"""The work and the memory of one run of a shape class, which is called its described run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from opscope._profile.runs import InputShapes
from opscope._profile.tensor_spec import TensorSpec

MAX_PEAK_TENSORS = 8


class CallFigures(NamedTuple):
    """An operator's first call in the run. A figure is None if it is not known."""

    flops: int | None
    moved_bytes: int | None  # Read and written, with the weights.
    output_bytes: int | None
    live_bytes: int  # Of all the run's tensors, during this call.


class LiveTensor(NamedTuple):
    spec: TensorSpec
    bytes: int


@dataclass(frozen=True, slots=True)
class DescribedRun:
    """Its figures hold only for runs with exactly these input shapes."""

    input_shapes: InputShapes
    # By the operators' names, in the order of the calls' ends. It is empty if the runtime tells
    # only the size of its arena.
    calls: Mapping[str, CallFigures]
    peak_tensors: tuple[LiveTensor, ...] = ()  # The largest that are live at the peak.
    arena_bytes: int | None = None  # What the runtime held for the tensors, without the weights.

    @property
    def peak_operator(self) -> str | None:
        return max(self.calls, key=lambda name: self.calls[name].live_bytes, default=None)

    @property
    def peak_bytes(self) -> int | None:
        return max((call.live_bytes for call in self.calls.values()), default=None)
