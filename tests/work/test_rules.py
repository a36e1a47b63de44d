"""The counting rules, on calls that are written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opscope._profile.tensor_spec import TensorSpec
from opscope._work import flops, moved_bytes
from opscope._work.call import Call, Tensor
from opscope._work.flops import flops_of
from opscope._work.moved_bytes import moved_bytes_of


def tensor(shape, name="", buffer=None):
    spec = TensorSpec(name, np.dtype(np.float32), shape)
    return Tensor(spec, 4 * int(np.prod(shape)), buffer=buffer)


def call(op_type, inputs, output, **attributes):
    shapes = inputs if isinstance(inputs, dict) else dict(enumerate(inputs))
    return Call(
        op_type, {at: tensor(s) for at, s in shapes.items()}, {0: tensor(output)}, attributes
    )


GATES = dict.fromkeys((1, 2, 3, 4), (4, 3)) | dict.fromkeys((5, 6, 7, 8), (4, 4))
BACKWARD = {at + 17: shape for at, shape in GATES.items()}
COUPLED = {at: shape for at, shape in GATES.items() if at not in (1, 5)}


@pytest.mark.parametrize(
    ("op_type", "inputs", "output", "multiply_adds"),
    [
        ("CONV_2D", [(1, 6, 6, 4), (5, 3, 3, 4), (5,)], (1, 4, 4, 5), 80 * 36),
        ("DEPTHWISE_CONV_2D", [(1, 6, 6, 4), (1, 3, 3, 8)], (1, 4, 4, 8), 128 * 9),
        ("CONV_3D", [(1, 3, 6, 6, 4), (2, 3, 3, 4, 5)], (1, 2, 4, 4, 5), 160 * 72),
        ("TRANSPOSE_CONV", [(4,), (5, 2, 2, 4), (1, 6, 6, 4)], (1, 12, 12, 5), 144 * 20),
        ("FULLY_CONNECTED", [(2, 2, 4), (5, 8)], (2, 5), 10 * 8),
        ("BATCH_MATMUL", [(2, 3, 8), (2, 8, 5)], (2, 3, 5), 30 * 8),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", {0: (2, 7, 3), **GATES, 12: (4,)}, (2, 7, 4), 14 * 112),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", {0: (2, 7, 3), **GATES, **BACKWARD}, (2, 7, 8), 14 * 224),
        ("LSTM", {0: (2, 3), **COUPLED}, (2, 4), 2 * 84),
        ("LSTM", [(2, 3), (2, 4), (16, 7), (16,), (2, 4)], (2, 4), 2 * 112),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", [(2, 7, 3), (4, 3), (4, 4)], (2, 7, 4), 14 * 28),
        ("SVDF", [(2, 3), (8, 3), (8, 10)], (2, 4), 2 * 104),
    ],
)
def test_tflite(op_type, inputs, output, multiply_adds):
    assert flops_of(call(op_type, inputs, output)) == 2 * multiply_adds


def test_tflites_transposed_product():
    assert flops_of(call("BATCH_MATMUL", [(8, 3), (8, 5)], (3, 5), adj_x=(1,))) == 2 * 15 * 8


def test_padded_channels_do_not_count():
    inputs = {0: tensor((1, 16, 6, 6)), 1: tensor((16, 16, 3, 3), "reorder_token_3")}
    outputs = {0: tensor((1, 16, 4, 4))}
    assert flops_of(Call("Conv", inputs, outputs, {"model_weight": (5, 12, 3, 3)})) == 2 * 80 * 108
    assert flops_of(Call("Conv", inputs, outputs)) is None


@pytest.mark.parametrize(("buffer", "expected"), [(1, 0), (2, 48), (None, None)])
def test_a_reshape_moves_bytes_only_if_it_copies(buffer, expected):
    reshape = Call("Reshape", {0: tensor((2, 3), buffer=1)}, {0: tensor((6,), buffer=buffer)})
    assert moved_bytes_of(reshape) == expected


def test_a_tensor_that_is_given_twice_is_read_once():
    x = tensor((6,), "x")
    assert moved_bytes_of(Call("Mul", {0: x, 1: x}, {0: tensor((6,))})) == 48


def test_a_count_past_63_bits_is_not_known():
    assert flops_of(call("MatMul", [(1, 1 << 31)], (1 << 31,))) is None
    assert flops_of(call("MatMul", [(1, 1 << 30)], (1 << 31,))) == 1 << 62


SIZES = st.sampled_from([None, -1, 0, 1, 2, 3, 3, 3, 1 << 62])
SHAPES = st.none() | st.lists(SIZES, max_size=5).map(tuple)
DTYPES = st.sampled_from(["unknown", np.dtype(np.int8), np.dtype(object)])
TENSORS = st.builds(Tensor, st.builds(TensorSpec, st.just(""), DTYPES, SHAPES), SIZES)
ATTRIBUTES = st.dictionaries(
    st.sampled_from(["transA", "transBatchA", "model_weight", "equation"]),
    st.text("ij.,->", max_size=9) | st.lists(st.integers(-1, 3), max_size=4).map(tuple),
)
TYPES = [*flops._RULES, *moved_bytes._PICK_FROM, "Reshape", "Shape", "Add"]


@settings(max_examples=30, deadline=None)
@given(st.lists(TENSORS, max_size=5), st.lists(TENSORS, max_size=2), ATTRIBUTES)
def test_any_call_gives_a_count_or_none(inputs, outputs, attributes):
    for op_type in TYPES:
        odd = Call(op_type, dict(enumerate(inputs)), dict(enumerate(outputs)), attributes)
        for count in (flops_of(odd), moved_bytes_of(odd)):
            assert count is None or (type(count) is int and 0 <= count < 1 << 63)
