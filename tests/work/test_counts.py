"""FLOPs and bytes, from real sessions of ONNX Runtime. Expected values are multiply-adds."""

import numpy as np
import pytest

from opscope._profile.operator import moved_bytes_of
from tests.support import fetched_model
from tests.work.nodes import MS, Fed, fed, model_of, ones, recorded

U8, I8, I32 = np.uint8, np.int8, np.int32
SCALE, ZERO = np.float32(0.5), U8(0)
IMAGE, KERNEL = (1, 4, 6, 6), (5, 4, 3, 3)
CONV = 5 * 4 * 4 * 4 * 3 * 3
A, B = (2, 3, 8), (8, 5)
PRODUCT = 2 * 3 * 5 * 8


def quantised(value):
    return [value, SCALE, ZERO]


def case(multiply_adds, op_type, inputs, **more):
    return pytest.param(multiply_adds, op_type, inputs, more, id=op_type)


def grouped_attention(past, total):
    """Two new tokens, with four heads of 8 for the queries and two for the keys."""
    cache = fed(1, 2, past, 8)
    lengths = Fed(np.array([total - 1], I32)), Fed(np.array(total, I32))
    return [fed(1, 2, 32), fed(1, 2, 16), fed(1, 2, 16), cache, cache, *lengths]


GROUPED = {"domain": MS, "outputs": 3, "num_heads": 4, "kv_num_heads": 2}
HEADS = {"domain": MS, "num_heads": 2}
CASES = [
    case(CONV, "Conv", [fed(*IMAGE), ones(*KERNEL), ones(5)]),
    case(4 * 2 * 2 * 9, "Conv", [fed(*IMAGE), ones(4, 1, 3, 3)], group=4, strides=[2, 2]),
    case(5 * 7 * 4 * 3, "Conv", [fed(1, 4, 9), ones(5, 4, 3)]),
    case(CONV, "FusedConv", [fed(*IMAGE), ones(*KERNEL)], domain=MS, activation="Relu"),
    case(CONV, "ConvInteger", [fed(*IMAGE, dtype=U8), ones(*KERNEL, dtype=U8)]),
    case(
        CONV,
        "QLinearConv",
        [*quantised(fed(*IMAGE, dtype=U8)), *quantised(ones(*KERNEL, dtype=U8)), SCALE, ZERO],
    ),
    case(4 * 36 * 5 * 4, "ConvTranspose", [fed(*IMAGE), ones(4, 5, 2, 2)], strides=[2, 2]),
    case(PRODUCT, "MatMul", [fed(*A), ones(*B)]),
    case(8, "MatMul", [fed(8), fed(8)]),
    case(3 * 5 * 8, "Gemm", [fed(8, 3), ones(5, 8), ones(5)], transA=1, transB=1),
    case(PRODUCT, "FusedMatMul", [fed(2, 8, 3), fed(*B)], domain=MS, transA=1),
    case(PRODUCT, "FusedMatMul", [fed(8, 2, 3), fed(2, *B)], domain=MS, transA=1, transBatchA=1),
    case(PRODUCT, "MatMulInteger", [fed(*A, dtype=U8), ones(*B, dtype=I8)]),
    case(PRODUCT, "DynamicQuantizeMatMul", [fed(*A), ones(*B, dtype=I8), SCALE], domain=MS),
    case(
        PRODUCT,
        "QLinearMatMul",
        [*quantised(fed(*A, dtype=U8)), *quantised(ones(*B, dtype=U8)), SCALE, ZERO],
    ),
    case(
        3 * 5 * 8,
        "QGemm",
        [*quantised(fed(3, 8, dtype=U8)), *quantised(ones(*B, dtype=U8))],
        domain=MS,
    ),
    case(
        3 * 5 * 32,
        "MatMulNBits",
        [fed(3, 32), ones(5, 1, 16, dtype=U8), ones(5)],
        domain=MS,
        K=32,
        N=5,
        bits=4,
        block_size=32,
    ),
    case(PRODUCT, "Einsum", [fed(*A), fed(*B)], equation="...ik,kj->...ij"),
    case(3 * 5 * 8, "Einsum", [fed(3, 8), fed(*B)], equation="ik, kj"),
    case(None, "Einsum", [fed(3, 8)], equation="ij->ji"),
    case(
        2 * 3 * 8 * 24 + 2 * 2 * 3 * 3 * 8, "Attention", [fed(*A), ones(8, 24), ones(24)], **HEADS
    ),
    case(
        2 * 3 * 8 * 14 + 2 * 3 * 3 * (4 + 6),
        "Attention",
        [fed(*A), ones(8, 14), ones(14)],
        qkv_hidden_sizes=[4, 4, 6],
        **HEADS,
    ),
    case(
        2 * 3 * 8 * 24 + 2 * 2 * 3 * (3 + 7) * 8,
        "Attention",
        [fed(*A), ones(8, 24), ones(24), None, fed(2, 2, 2, 7, 4)],
        outputs=2,
        **HEADS,
    ),
    case(
        2 * 3 * 8 * 24 + 2 * 2 * 3 * 3 * 8,
        "QAttention",
        [fed(*A, dtype=U8), ones(8, 24, dtype=I8), ones(24), SCALE, SCALE],
        **HEADS,
    ),
    case(
        4 * 3 * 7 * (8 + 6),
        "Attention",
        [fed(1, 4, 3, 8), fed(1, 2, 7, 8), fed(1, 2, 7, 6)],
        opset=23,
    ),
    case(2 * 2 * 3 * 7 * 8, "MultiHeadAttention", [fed(*A), fed(2, 7, 8), fed(2, 7, 8)], **HEADS),
    case(2 * 2 * 7 * 32, "GroupQueryAttention", grouped_attention(5, 7), **GROUPED),
    # In a cache of a fixed size, only a tensor's value tells how much is used.
    case(None, "GroupQueryAttention", grouped_attention(64, 7), **GROUPED),
    case(
        7 * 2 * 2 * 16 * (3 + 4),
        "LSTM",
        [fed(7, 2, 3), ones(2, 16, 3), ones(2, 16, 4)],
        hidden_size=4,
        direction="bidirectional",
    ),
    case(7 * 2 * 12 * 7, "GRU", [fed(7, 2, 3), ones(1, 12, 3), ones(1, 12, 4)], hidden_size=4),
    case(7 * 2 * 4 * 7, "RNN", [fed(7, 2, 3), ones(1, 4, 3), ones(1, 4, 4)], hidden_size=4),
    case(
        7 * 2 * 16 * 7,
        "DynamicQuantizeLSTM",
        [fed(7, 2, 3), ones(1, 3, 16, dtype=I8), ones(1, 4, 16, dtype=I8), *[None] * 5]
        + [ones(1), np.zeros(1, I8)] * 2,
        domain=MS,
        hidden_size=4,
    ),
    case(None, "Relu", [fed(4)]),
]


@pytest.mark.parametrize(("multiply_adds", "op_type", "inputs", "more"), CASES)
def test_flops_are_twice_the_multiply_adds(multiply_adds, op_type, inputs, more):
    profile = recorded(*model_of(op_type, inputs, **more))
    found = [each.flops for each in profile.operators if each.flops is not None]
    assert found == ([2 * multiply_adds] if multiply_adds else [])


@pytest.mark.parametrize(
    ("op_type", "inputs", "expected"),
    [
        ("Add", [fed(4, 8), ones(8)], 4 * (32 + 8 + 32)),
        ("MatMul", [fed(3, 8), ones(*B)], 4 * (24 + 40 + 15)),  # The runtime packs this weight.
        ("Gather", [ones(1000, 8), fed(3, dtype=np.int64)], 3 * 8 + 2 * 4 * 24),
        ("Slice", [fed(1000), np.array([0]), np.array([10])], 2 * 8 + 2 * 4 * 10),
        ("Shape", [fed(100, 100)], 2 * 8),
    ],
)
def test_bytes_are_those_that_are_touched(op_type, inputs, expected):
    (operator,) = recorded(*model_of(op_type, inputs)).operators
    assert moved_bytes_of(operator) == expected


TOKENS = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ones(1, 16, dtype=int))


@pytest.mark.parametrize(
    ("name", "feed"),
    [
        ("minilm.onnx", TOKENS),
        ("ocr_detect.onnx", {"x": ones(1, 3, 64, 96)}),
        ("ocr_read.onnx", {"x": ones(1, 3, 48, 64)}),
        ("ocr_turn.onnx", {"x": ones(1, 3, 48, 192)}),
    ],
)
def test_real_models_agree_with_onnx_tool(name, feed):
    onnx_tool = pytest.importorskip("onnx_tool")
    path = str(fetched_model(name))
    graph = onnx_tool.Model(path).graph
    graph.shape_infer(feed)
    graph.profile()
    theirs = []
    for node in graph.nodemap.values():
        if node.op_type in ("Conv", "MatMul"):
            has_bias = len(node.input) > 2
            outputs = int(np.prod(graph.tensormap[node.output[0]].get_shape()))
            theirs.append(2 * (int(node.macs[0]) - has_bias * outputs))
    kinds = ("Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm")
    ours = [each.flops for each in recorded(path, feed).operators if each.op_type in kinds]
    assert len(theirs) > 30
    assert sorted(ours) == sorted(theirs)
