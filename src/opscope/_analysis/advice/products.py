"""Tells which operators are convolutions or matrix products, and in which precision."""

from opscope._profile.operator import Operator, attributes_of, weights_of
from opscope._profile.tensor_spec import dtype_name

CONVOLUTIONS = {"Conv", "FusedConv"}
ONNX_PRODUCTS = {*CONVOLUTIONS, "MatMul", "FusedMatMul", "Gemm", "FusedGemm", "Attention"}
TFLITE_PRODUCTS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
}
PRODUCTS = ONNX_PRODUCTS | TFLITE_PRODUCTS
_QUANTIZED = {"int8", "uint8", "int4", "uint4"}


def _types_read(operator: Operator) -> set[str]:
    return {dtype_name(spec.dtype) for spec in (*operator.inputs, *weights_of(operator))}


def reads_quantized(operator: Operator) -> bool:
    return bool(_types_read(operator) & _QUANTIZED)


def is_depthwise(operator: Operator) -> bool:
    """Whether it is a convolution with a group for each channel."""
    if operator.op_type not in CONVOLUTIONS:
        return operator.op_type == "DEPTHWISE_CONV_2D"
    has_groups = any(a.startswith("group=") and a != "group=1" for a in attributes_of(operator))
    return has_groups and any((spec.shape or ())[1:2] == (1,) for spec in weights_of(operator))


def is_float_product(operator: Operator) -> bool:
    if operator.op_type not in PRODUCTS:
        return False
    if types := _types_read(operator):
        return "float32" in types and not types & _QUANTIZED
    # The quantised forms have types of their own in ONNX, but not in TFLite.
    return operator.op_type in ONNX_PRODUCTS
