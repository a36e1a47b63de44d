"""Counts an operator's work from the shapes in ONNX Runtime's own profile, where they suffice.

That profile has no attributes. It leaves out the weights that a kernel has packed, and an absent
optional input, so the later inputs move up.
"""

from collections.abc import Sequence
from math import prod

from opscope._profile.tensor_bytes import bytes_of
from opscope._profile.tensor_spec import TensorSpec
from opscope._work.call import Call, Tensor
from opscope._work.flops import flops_of, has_flops
from opscope._work.moved_bytes import moved_bytes_of

# Their weight has the type of their first input, so the other shapes give the weight's size.
_FLOAT_PRODUCTS = {"MatMul", "FusedMatMul", "Gemm", "FusedGemm"}
_PRODUCTS = _FLOAT_PRODUCTS | {"QGemm", "QLinearMatMul", "DynamicQuantizeMatMul", "MatMulNBits"}
_PRODUCTS |= {"MatMulInteger", "MatMulIntegerToFloat"}
# If their weight is left out, the next input moves up. It has too few axes to pass for the weight.
_CONVOLUTIONS = {"Conv", "FusedConv", "ConvInteger", "ConvTranspose", "QLinearConv"}

Specs = Sequence[TensorSpec]


def _call(op_type: str, inputs: Specs, outputs: Specs, transposed: bool = False) -> Call:
    read, written = (
        {at: Tensor(spec, bytes_of(spec)) for at, spec in enumerate(specs)}
        for specs in (inputs, outputs)
    )
    return Call(op_type, read, written, {"transA": (int(transposed),)})


def _of_product(op_type: str, inputs: Specs, outputs: Specs) -> tuple[int | None, int | None]:
    left, result = inputs[0].shape or (), outputs[0].shape or ()
    transposed = False
    if "Gemm" in op_type or op_type == "FusedMatMul":
        # The result's rows tell whether the first input is transposed, unless its batch is too.
        batches = zip(left[-3::-1], result[-3::-1], strict=False)
        if min(len(left), len(result)) < 2 or result[-2] not in left[-2:]:
            return None, None
        if any(size not in (1, batch) for size, batch in batches):
            return None, None
        transposed = left[-2] != result[-2]
    flops = flops_of(_call(op_type, inputs, outputs, transposed))
    if not flops or op_type not in _FLOAT_PRODUCTS:
        return flops, None
    weight = (left[-2 if transposed else -1] or 0, (result or (1,))[-1] or 0)
    given = (prod(size or 0 for size in each.shape or ()) for each in inputs[1:])
    if len(inputs) == 1 or ("Gemm" in op_type and prod(weight) not in given):
        inputs = [*inputs, TensorSpec("", inputs[0].dtype, weight)]
    return flops, moved_bytes_of(_call(op_type, inputs, outputs))


def work_of(
    name: str, op_type: str, inputs: Specs, outputs: Specs
) -> tuple[int | None, int | None]:
    """Return the FLOPs and the moved bytes."""
    if not (inputs and outputs):
        return None, None
    if op_type in _PRODUCTS:
        return _of_product(op_type, inputs, outputs)
    call = _call(op_type, inputs, outputs)
    if not has_flops(op_type):
        return None, moved_bytes_of(call)
    if op_type not in _CONVOLUTIONS or (flops := flops_of(call)) is None:
        return None, None
    # The NCHWc layout may have padded the channels, and the profile does not tell by how much.
    return None if "_nchwc" in name else flops, moved_bytes_of(call)
