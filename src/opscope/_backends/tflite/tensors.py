"""The names and the memory of a subgraph's inputs and outputs. `inner` is the C++ interpreter."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from opscope import _native
from opscope._interruptions import failures


def memory_of(
    hook: "_native.TfliteHook | None",
    inner: Any,
    subgraph: int,
    inputs: Collection[int],
    outputs: Collection[int],
) -> _native.TensorMemory | None:
    """Return direct access to the tensors of an allocated subgraph, or None if there is none."""
    if hook is None:
        return None
    dtypes = {int(each): np.dtype(inner.TensorType(each, subgraph)) for each in (*inputs, *outputs)}
    plain = {tensor: dtype for tensor, dtype in dtypes.items() if dtype.kind in "biufc"}
    # The address of an input's data identifies which of the hook's subgraphs is ours.
    for tensor in map(int, inputs):
        shape = inner.TensorSize(tensor, subgraph).tolist()
        # For a scalar, the runtime returns a copy and not a view.
        if tensor in plain and shape and all(shape):
            try:
                view = inner.tensor(inner, tensor, subgraph)
            except failures(ValueError):  # No operator reads this input, so it has no memory.
                continue
            return hook.memory_holding(tensor, view.__array_interface__["data"][0], plain)
    return None


def by_name(inner: Any, tensors: Iterable[int], kind: str) -> dict[str, int]:
    """Give each of the main graph's tensors a unique name. A model may omit or repeat names."""
    return with_unique_names(((inner.TensorName(tensor, 0), tensor) for tensor in tensors), kind)


def with_unique_names(tensors: Iterable[tuple[str, int]], kind: str) -> dict[str, int]:
    named: dict[str, int] = {}
    for position, (given, tensor) in enumerate(tensors):
        name = given or f"{kind}_{position}"
        while name in named:
            name += f"_{position}"
        named[name] = int(tensor)
    return named
