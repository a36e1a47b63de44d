"""Tells in which type of number an operator multiplies. That decides which peak is its limit."""

from typing import Literal

from opscope._profile.operator import Operator, attributes_of, weights_of
from opscope._profile.tensor_spec import dtype_name

Arithmetic = Literal["float32", "int8"]

_SMALL_INTEGERS = {"int8", "uint8", "int4", "uint4", "int2"}
_OTHER_NUMBERS = {"float16", "bfloat16", "float64", "int16"}
# They expand their small weights to floats, unless `accuracy_level` tells them otherwise.
_EXPAND_WEIGHTS = {"MatMulNBits", "MatMulBnb4", "MatMulFpQ4"}


def arithmetic_of(operator: Operator) -> Arithmetic | None:
    """None for any other type of number, for a mix of the two, or if it is not known."""
    weights = weights_of(operator)
    data = {dtype_name(each.dtype) for each in operator.inputs if each not in weights}
    if data & _OTHER_NUMBERS or operator.op_type == "QAttention":
        return None
    if operator.op_type in _EXPAND_WEIGHTS:
        return "int8" if "accuracy_level=4" in attributes_of(operator) else "float32"
    # With float inputs and such weights, a kernel quantises its inputs as it goes.
    if (data | {dtype_name(each.dtype) for each in weights}) & _SMALL_INTEGERS:
        return "int8"
    return "float32" if "float32" in data else None
