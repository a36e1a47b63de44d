"""The bytes that a call must read and write: as a rule, all of its inputs, weights and outputs."""

from collections.abc import Iterable

from opscope._work.call import Call, Tensor
from opscope._work.shapes import NotKnownError, or_none

# They give their first input a new shape, and copy it only if the output lies elsewhere.
_VIEWS = frozenset({
    "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "ExpandDims", "Dropout",
    "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "BITCAST",
})  # fmt: skip
# They look at no value of their input.
_ONLY_WRITE = frozenset({
    "Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike",
    "SHAPE", "RANK", "ZEROS_LIKE",
})  # fmt: skip
# From the inputs at these positions, they read only as much as they write.
_PICK_FROM = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "Slice", "Crop", "Compress"), (0,)),
    **dict.fromkeys(("GATHER", "GATHER_ND", "SLICE", "STRIDED_SLICE"), (0,)),
    "EMBEDDING_LOOKUP": (1,),
    "EmbedLayerNormalization": (2, 3, 4),
    "QEmbedLayerNormalization": (2, 3, 4),
}
# Their tensors do not tell what they touch: other operators do the work, or they use a small part.
_NO_RULE = frozenset({
    "If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling", "EPContext",
    "GatherBlockQuantized", "MoE", "QMoE", "RotaryEmbedding", "TensorScatter",
    "IF", "WHILE", "CALL_ONCE", "DELEGATE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE",
    "DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP_SPARSE",
})  # fmt: skip


def _total(tensors: Iterable[Tensor]) -> int:
    total = 0
    for tensor in tensors:
        if tensor.bytes is None:
            raise NotKnownError
        total += tensor.bytes
    return total


def _picked(table: Tensor, output: Tensor) -> int:
    """A quantised table has smaller elements than the output."""
    stored, given = (getattr(each.spec.dtype, "itemsize", 1) for each in (table, output))
    return min(_total([table]), _total([output]) * stored // given)


def _moved(call: Call) -> int:
    written = _total(call.outputs.values())
    if call.op_type in _ONLY_WRITE:
        return written
    if call.op_type in _VIEWS:
        source, view = call.inputs[0].buffer, call.outputs[0].buffer
        if source is None or view is None:
            raise NotKnownError
        return 0 if source == view else 2 * written
    tables = _PICK_FROM.get(call.op_type, ())
    # An operator may get one tensor twice, as in x * x.
    whole = {each.spec.name or at: each for at, each in call.inputs.items() if at not in tables}
    picked = sum(_picked(call.inputs[at], call.outputs[0]) for at in tables if at in call.inputs)
    return _total(whole.values()) + picked + written


def moved_bytes_of(call: Call) -> int | None:
    """None if a tensor's size is not known, or if the tensors do not tell."""
    if not call.outputs or call.op_type in _NO_RULE:
        return None
    return or_none(lambda: _moved(call))
