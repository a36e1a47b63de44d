"""Rejects a model or an arena size that would make TFLite Micro fail or crash, and says why."""

from typing import Any

from opscope._backends.model_file import ModelFile
from opscope._backends.tflite_micro.model import MAX_ARENA_BYTES, Graphs, Node
from opscope._backends.tflite_micro.runtime import NAME
from opscope._backends.tflite_micro.trial_load import ArenaUse, library_of
from opscope._errors import OpscopeError, UsageError
from opscope._inputs import listing
from opscope._words import text_of

# The alignment of the arena's buffers. Two arenas whose sizes differ by a multiple of this have the
# same layout.
_ALIGNMENT = 16


def _refusal(model: ModelFile, cause: str) -> OpscopeError:
    return OpscopeError(
        f"{NAME} cannot load {model}: {cause}. Convert the model again, or use backend='tflite'"
    )


def _described(node: Node | None) -> str:
    if node is None:
        return "its tensors"
    op_type, name = text_of(node.op_type), text_of(node.name)
    types = ", ".join(tensor.dtype for tensor in node.inputs) or "nothing"
    return f"the operator {op_type!r} at {name!r}, which takes {types}"


def _ample_bytes(graphs: Graphs) -> int:
    """Return a generous arena size.

    It has room for every tensor at once, and for the kernels' scratch buffers, which may use a
    wider type than the tensors.
    """
    sizes = [tensor.most_bytes for tensor in graphs.tensors]
    records = 1024 * (len(sizes) + len(graphs.nodes))
    ample = (1 << 20) + records + sum(sizes) + 8 * max(sizes, default=0)
    return min(ample, MAX_ARENA_BYTES) // _ALIGNMENT * _ALIGNMENT


def _preparing_bytes(node: Node) -> int:
    """Return an upper bound on the temporary memory that a node's kernel uses while loading.

    The runtime allocates a temporary record each time that the kernel looks at a tensor.
    """
    looks, record, zero_point = 2, 128, 4
    tensors = (*node.inputs, *node.outputs)
    return looks * sum(record + zero_point * tensor.channels for tensor in tensors)


def _needed_bytes(graphs: Graphs, use: ArenaUse) -> int:
    """Estimate the arena size that is needed to load the model.

    During loading, the runtime borrows the part of the arena that tensors later share. Kernels
    crash if that part runs out.
    """
    preparing = max(map(_preparing_bytes, graphs.nodes), default=0)
    # Each tensor takes 32 bytes for its lifetime and 40 bytes in the memory planner.
    planning = 80 * len(graphs.tensors)
    scratch_requests = 256 + 96 * len(graphs.nodes)
    borrowed = max(preparing, planning) + scratch_requests
    return max(use.used_bytes, use.persistent_bytes + borrowed)


def _depends_on_load_count(node: Node) -> bool:
    """Whether this node behaves differently depending on how often the model was loaded.

    With this output shape, the CIRCULAR_BUFFER kernel derives its period from the number of such
    nodes that it has prepared in this process.
    """
    return node.op_type == b"CIRCULAR_BUFFER" and any(
        tensor.shape[2:] == (2, 96) for tensor in node.outputs
    )


def check_model_and_arena(
    module: Any, model: ModelFile, graphs: Graphs, asked_bytes: int | None
) -> tuple[int, ArenaUse | None]:
    """Check the model and the arena size. Return the arena's size and how much of it is used.

    The use is None if no trial load (trial_load.py) is possible.
    """
    for name, (_, tensor) in (*graphs.inputs.items(), *graphs.outputs.items()):
        if not tensor.is_plain:
            raise _refusal(model, f"{name!r} is of type {tensor.dtype}, which it cannot pass")
    ample = _ample_bytes(graphs)
    size = asked_bytes or ample
    library = library_of(module)
    if library is None:
        return size, None
    if lacking := library.lacking(graphs.nodes):
        raise _refusal(model, f"it lacks the operator{'s' * (len(lacking) > 1)} {listing(lacking)}")
    if any(map(_depends_on_load_count, graphs.nodes)):
        return size, None  # A trial load could change the model's outputs.

    roomy = max(size, ample + size % _ALIGNMENT)
    use = library.arena_use(graphs, roomy)
    if use is None:
        refused = _described(library.refused_node(graphs, roomy))
        raise _refusal(model, f"it refuses {refused}, and has said why on standard error")
    if (missing := _needed_bytes(graphs, use) - size) > 0:
        enough = size + missing + -missing % _ALIGNMENT
        verdict = "is too small for" if size < use.used_bytes else "may be too small to load"
        raise UsageError(
            f"an arena of {size:,} bytes {verdict} {model}, which keeps {use.used_bytes:,} bytes "
            f"in it: raise arena_size to {enough:,}, or leave it out"
        )
    return size, use
