"""The arithmetic that a call needs: convolutions, matrix products, attention and recurrence.

Only the products count. A bias, a fused activation and a softmax do not. Nothing is taken off for
a mask or for the zeros around an image. Each rule returns multiply-adds.
"""

import re
from collections.abc import Callable
from functools import partial
from math import prod

from opscope._work.call import Call
from opscope._work.shapes import NotKnownError, flag, input_shape, or_none, output_shape, sizes

_REORDERED = re.compile(r"reorder(_token_\d+|@.*)?")  # The name of a weight in the NCHWc layout.


def _convolution(call: Call, weight: int = 1) -> int:
    """The weight's first dimension is the output's channels, in every layout."""
    shape = input_shape(call, weight, least_rank=3)
    places = prod(output_shape(call)) // shape[0]
    # ONNX Runtime's NCHWc layout pads the channels. The model's own weight has the work needed.
    if "model_weight" in call.attributes:
        return places * prod(sizes(call.attributes["model_weight"]))
    if _REORDERED.fullmatch(call.inputs[weight].spec.name):
        raise NotKnownError
    return places * prod(shape)


def _transposed_convolution(call: Call, weight: int = 1) -> int:
    return prod(input_shape(call, 0)) * prod(input_shape(call, weight, least_rank=3)[1:])


def _by_output(call: Call, axes: slice) -> int:
    """Each element of the output needs these axes of the weight."""
    return prod(output_shape(call)) * prod(input_shape(call, 1, least_rank=2)[axes])


def _tflite_transposed_convolution(call: Call, data: int = 2) -> int:
    return prod(input_shape(call, data)) * prod(input_shape(call, 1, least_rank=4)[:-1])


def _matrix_product(call: Call) -> int:
    left = input_shape(call, 0)
    inner = -1
    if len(left) > 1 and (flag(call, "transA") or flag(call, "adj_x")):
        inner = 0 if flag(call, "transBatchA") else -2
    return prod(output_shape(call)) * left[inner]


def _einsum(call: Call) -> int:
    """Only an equation with two operands. Its inner axes are in both, and not in the output."""
    operands, _, result = str(call.attributes["equation"]).replace(" ", "").partition("->")
    if len(terms := operands.split(",")) != 2:
        raise NotKnownError
    axes = []
    for position, term in enumerate(terms):
        shape = input_shape(call, position, least_rank=len(term.replace("...", "")))
        head, _, tail = term.partition("...")
        pairs = *zip(head, shape, strict=False), *zip(tail[::-1], shape[::-1], strict=False)
        axes.append(dict(pairs))
    inner = (axes[0].keys() & axes[1].keys()) - set(result)
    return prod(output_shape(call)) * prod(max(axes[0][name], axes[1][name]) for name in inner)


def _past_length(call: Call, past: int, true_length: int | None = None) -> int:
    """A cache of a fixed size has its true length in a tensor's value, which is never read."""
    if true_length in call.inputs:
        raise NotKnownError
    return input_shape(call, past, least_rank=4)[-2] if past in call.inputs else 0


def _key_length(key: tuple[int, ...]) -> int:
    return key[2] if len(key) == 4 else key[1]  # Only with four axes do the heads come first.


def _projected_attention(call: Call, past: int, true_length: int | None = None) -> int:
    """It also multiplies its input by one weight, to get the queries, keys and values."""
    batch, length, _ = input_shape(call, 0)
    width, all_three = input_shape(call, 1)
    query_and_value = (all_three + output_shape(call)[-1]) // 2
    keys = length + _past_length(call, past, true_length)
    return batch * length * (width * all_three + keys * query_and_value)


def _attention(call: Call) -> int:
    """ONNX Runtime's own operator and the one of ONNX's opset 23 have the same name."""
    key_or_weight = input_shape(call, 1)
    if len(key_or_weight) == 2:
        return _projected_attention(call, past=4, true_length=6)
    keys = _key_length(key_or_weight) + _past_length(call, 4, true_length=6)
    return keys * (prod(input_shape(call, 0)) + prod(output_shape(call)))


def _multi_head_attention(call: Call) -> int:
    query, output = input_shape(call, 0), prod(output_shape(call))
    past = _past_length(call, 6, true_length=8)
    if len(query) == 5:  # It holds the keys and the values too.
        return (query[1] + past) * 2 * output
    return (_key_length(input_shape(call, 1)) + past) * (prod(query) + output)


def _group_query_attention(call: Call) -> int:
    keys = output_shape(call, 1, least_rank=4)[-2]
    if keys <= _past_length(call, 3):  # The cache has a fixed size.
        raise NotKnownError
    return keys * 2 * prod(output_shape(call))


def _recurrent(call: Call, weights: tuple[int, ...], optional: tuple[int, ...] = ()) -> int:
    """Each step of each sequence uses every element of these weights once."""
    used = *weights, *(position for position in optional if position in call.inputs)
    steps = prod(input_shape(call, 0, least_rank=2)[:-1])
    return steps * sum(prod(input_shape(call, position, least_rank=2)) for position in used)


# A TFLite LSTM has a weight for each gate. The input gate and the projection are optional.
_GATES, _OPTIONAL_GATES = (2, 3, 4, 6, 7, 8), (1, 5, 16)
_BACKWARD_GATES, _OPTIONAL_BACKWARD_GATES = (19, 20, 21, 23, 24, 25), (18, 22, 33, *range(40, 48))


def _tflite_lstm(call: Call) -> int:
    is_basic = max(call.inputs) < 5  # That kernel has all its gates in one weight.
    return _recurrent(call, (2,)) if is_basic else _recurrent(call, _GATES, _OPTIONAL_GATES)


_FAMILIES: dict[str, Callable[[Call], int]] = {
    # ONNX Runtime.
    "Conv FusedConv NhwcConv NhwcFusedConv ConvInteger DeformConv": _convolution,
    "QLinearConv": partial(_convolution, weight=3),
    "ConvTranspose ConvTransposeWithDynamicPads": _transposed_convolution,
    "QLinearConvTranspose": partial(_transposed_convolution, weight=3),
    "MatMul FusedMatMul FusedMatMulActivation TransposeMatMul": _matrix_product,
    "MatMulInteger MatMulInteger16 MatMulIntegerToFloat QLinearMatMul": _matrix_product,
    "DynamicQuantizeMatMul MatMulNBits MatMulBnb4 MatMulFpQ4": _matrix_product,
    "Gemm FusedGemm QGemm GemmFastGelu GemmFloat8": _matrix_product,
    "Einsum": _einsum,
    "Attention": _attention,
    "QAttention": partial(_projected_attention, past=8),
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
    "GRU DynamicQuantizeLSTM": partial(_recurrent, weights=(1, 2)),
    # Both. TFLite's LSTM takes one step, so its input has no axis of time.
    "RNN": partial(_recurrent, weights=(1, 2)),
    "LSTM": lambda call: (
        _recurrent(call, (1, 2)) if len(input_shape(call, 0)) == 3 else _tflite_lstm(call)
    ),
    # TFLite.
    "CONV_2D FULLY_CONNECTED": partial(_by_output, axes=slice(1, None)),
    "DEPTHWISE_CONV_2D CONV_3D": partial(_by_output, axes=slice(-1)),
    "TRANSPOSE_CONV CONV_3D_TRANSPOSE": _tflite_transposed_convolution,
    "Convolution2DTransposeBias": partial(_tflite_transposed_convolution, data=0),
    "BATCH_MATMUL": _matrix_product,
    "UNIDIRECTIONAL_SEQUENCE_RNN SVDF": partial(_recurrent, weights=(1, 2)),
    "BIDIRECTIONAL_SEQUENCE_RNN": partial(_recurrent, weights=(1, 2, 5, 6), optional=(10, 11)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _tflite_lstm,
    "BIDIRECTIONAL_SEQUENCE_LSTM": partial(
        _recurrent,
        weights=_GATES + _BACKWARD_GATES,
        optional=_OPTIONAL_GATES + _OPTIONAL_BACKWARD_GATES,
    ),
}
_RULES = {op_type: rule for op_types, rule in _FAMILIES.items() for op_type in op_types.split()}


def has_flops(op_type: str) -> bool:
    return op_type in _RULES


def flops_of(call: Call) -> int | None:
    """Twice the multiply-adds. None for a type without a rule, or if a shape is not known."""
    rule = _RULES.get(call.op_type)
    return None if rule is None else or_none(lambda: 2 * rule(call))
