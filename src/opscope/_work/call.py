"""One call of an operator: its tensors, and the attributes that decide how much work it does."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opscope._profile.tensor_spec import TensorSpec


class Tensor(NamedTuple):
    spec: TensorSpec
    bytes: int | None
    is_weight: bool = False
    is_result: bool = False  # It is an output of the model.
    buffer: int | None = None  # In one run, tensors at the same address have the same number.


@dataclass(frozen=True, slots=True)
class Call:
    """The tensors are by their positions in the node. An absent input or output has no entry."""

    op_type: str
    inputs: Mapping[int, Tensor]  # With the weights.
    outputs: Mapping[int, Tensor]
    attributes: Mapping[str, str | tuple[int, ...]] = field(default_factory=dict)

    @property
    def output_bytes(self) -> int | None:
        sizes = [tensor.bytes for tensor in self.outputs.values() if tensor.bytes is not None]
        return sum(sizes) if sizes else None
