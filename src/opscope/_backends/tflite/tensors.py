"""The names and the memory of a subgraph's inputs and outputs. `inner` is the C++ interpreter."""

import weakref
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from opscope import _native
from opscope._interruptions import failures
from opscope._profile.dimensions import Dimensions, declared_axes


def inner_of(interpreter: Any) -> Any:
    """Return a weak proxy of the C++ interpreter.

    The runtime refuses to run while anything else refers to that object, and a traceback can keep
    a local variable alive for long.
    """
    return weakref.proxy(interpreter._interpreter)


def dimensions_of(inner: Any) -> Dimensions:
    """Return the axes of the inputs of every signature, and of the main graph."""
    tensors = {
        name: (tensor, inner.GetSubgraphIndexFromSignature(key))
        for key, signature in inner.GetSignatureDefs().items()
        for name, tensor in signature["inputs"].items()
    }
    try:
        main = by_name(inner, inner.InputIndices(), "input")
    except failures(Exception):  # The runtime cannot describe one of the inputs.
        main = {}
    tensors = {name: (tensor, 0) for name, tensor in main.items()} | tensors
    return {
        name: declared_axes(inner.TensorSizeSignature(*at).tolist()) for name, at in tensors.items()
    }


def results_of(inner: Any) -> Iterator[tuple[int, int]]:
    """Yield the subgraph and the index of each output of the main graph and of every signature."""
    yield from ((0, int(tensor)) for tensor in inner.OutputIndices())
    for key, signature in inner.GetSignatureDefs().items():
        subgraph = inner.GetSubgraphIndexFromSignature(key)
        yield from ((subgraph, tensor) for tensor in signature["outputs"].values())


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
