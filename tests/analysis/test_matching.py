import random

import numpy as np

import opscope
from tests.diffs import assert_adds_up, layer, matches, timed


def matched(before, after, backend="onnxruntime"):
    diff = opscope.diff(timed(*before), timed(*after, backend=backend))
    assert_adds_up(diff)
    return matches(diff)


def fused(*sources, op_type="CONV_2D"):
    return sources[0], op_type, 100, {"sources": sources}


def test_names_match_in_any_order_and_the_rest_appeared_or_went():
    before = [("a", "Conv", 5), ("b", "MatMul", 5), ("old", "Relu", 5)]
    after = [("new", "Tanh", 5), ("b", "QLinearMatMul", 5), ("a", "Conv", 5)]
    assert matched(before, after) == {
        ("name", ("a",), ("a",)),
        ("name", ("b",), ("b",)),
        ("went", ("old",), ()),
        ("appeared", (), ("new",)),
    }


def test_a_fused_operator_is_compared_with_all_that_it_replaced():
    apart = [fused("pad", op_type="PAD"), fused("conv"), fused("relu", op_type="RELU")]
    together = [fused("conv", "pad", "relu")]
    assert matched(apart, together) == {("sources", ("pad", "conv", "relu"), ("conv",))}
    assert matched(together, apart) == {("sources", ("conv",), ("pad", "conv", "relu"))}


def test_a_source_that_moved_joins_both_of_its_holders():
    before, after = [fused("a", "x"), fused("b")], [fused("a"), fused("b", "x")]
    assert matched(before, after) == {("sources", ("a", "b"), ("a", "b"))}


def test_a_source_that_many_share_does_not_join_unchanged_operators():
    both = [fused("a", "weights"), fused("b", "weights")]
    assert matched(both, both) == {("name", ("a",), ("a",)), ("name", ("b",), ("b",))}


def test_a_layers_name_lists_its_sources_but_a_copys_does_not():
    copy = "Reformatting CopyNode for Input Tensor 0 to conv + PWN(PWN(gate), mul)"
    nodes = [("conv", "Conv", 5), ("gate", "Sigmoid", 5), ("mul", "Mul", 5)]
    assert matched(nodes, [layer(copy), layer("conv + PWN(PWN(gate), mul)")], "tensorrt") == {
        ("sources", ("conv", "gate", "mul"), ("conv + PWN(PWN(gate), mul)",)),
        ("appeared", (), (copy,)),
    }


def test_onnx_runtimes_rewritten_names_lead_back_to_the_node():
    before = [("p", "MatMul", 5), ("q/MatMulAddFusion", "Gemm", 5), ("fused r", "FusedGemm", 5)]
    after = [("r", "Gemm", 5), ("q_quant_token_3", "QGemm", 5), ("p_quant", "QLinearMatMul", 5)]
    assert matched(before, after) == {
        ("sources", ("p",), ("p_quant",)),
        ("sources", ("q/MatMulAddFusion",), ("q_quant_token_3",)),
        ("sources", ("fused r",), ("r",)),
    }


def test_numbers_that_agree_by_chance_are_not_trusted():
    before = [(f"Conv_{n}", "Conv", 5) for n in (0, 2, 4)]
    after = [(f"Conv_{n}", "Conv", 5) for n in (4, 9, 14)]
    assert matched(before, after) == {
        ("order", ("Conv_0",), ("Conv_4",)),
        ("order", ("Conv_2",), ("Conv_9",)),
        ("order", ("Conv_4",), ("Conv_14",)),
    }
    assert ("name", ("Conv_4",), ("Conv_4",)) in matched(before, before[1:])


def test_two_runtimes_compare_convolution_with_convolution():
    onnx = [("a", "FusedConv", 5), ("b", "Conv", 5), ("c", "Relu", 5), ("d", "Gemm", 5)]
    tflite = [("w", "CONV_2D", 5), ("x", "DEPTHWISE_CONV_2D", 5), ("y", "FULLY_CONNECTED", 5)]
    assert matched(onnx, tflite, "tflite") == {
        ("order", ("a",), ("w",)),
        ("order", ("b",), ("x",)),
        ("type", ("d",), ("y",)),
        ("went", ("c",), ()),
    }


def test_branches_that_run_in_another_order_are_told_by_their_inputs():
    def conv(name, *shape):
        return name, "Conv", 5, {"inputs": (opscope.TensorSpec("x", np.dtype("f"), shape),)}

    before = [conv("small", 1, 8, 4, 4), conv("large", 1, 8, 9, 9)]
    after = [conv("LARGE", 1, 9, 9, 8), conv("SMALL", 1, 4, 4, 8)]
    assert matched(before, after) == {
        ("order", ("small",), ("SMALL",)),
        ("order", ("large",), ("LARGE",)),
    }


def test_unequal_numbers_of_a_type_are_compared_together():
    before = [("a", "BiasGelu", 5), ("b", "BiasGelu", 5), ("c", "Mine", 5)]
    after = [("x", "Gelu", 5), ("y", "Yours", 5)]
    assert matched(before, after) == {
        ("type", ("a", "b"), ("x",)),
        ("went", ("c",), ()),
        ("appeared", (), ("y",)),
    }


def test_every_operator_is_in_one_row_however_the_sources_overlap():
    chance = random.Random(0)
    names = [f"{stem}_{n}" for stem in ("Conv", "node") for n in range(12)]

    def model():
        return [
            (
                name,
                chance.choice(["Conv", "Relu", "Transpose", "Mine", None]),
                chance.randrange(100),
                {"sources": tuple(chance.sample(names, chance.randrange(3)))},
            )
            for name in chance.sample(names, chance.randrange(1, 12))
        ]

    for _ in range(100):
        matched(model(), model(), chance.choice(["onnxruntime", "tflite"]))


def test_twenty_thousand_operators_in_one_chain_of_sources():
    before = [fused(f"n{at}", f"n{at + 1}") for at in range(0, 20_000, 2)]
    after = [fused(f"n{at}", f"n{at + 1}") for at in range(1, 20_000, 2)]
    diff = opscope.diff(timed(*before, runs=1), timed(*after, runs=1))
    assert [(len(row.before), len(row.after)) for row in diff.rows] == [(10_000, 10_000), (0, 0)]


def test_a_made_up_name_does_not_join_operators_with_other_sources():
    def gelu(name, source):
        return name, "Gelu", 5, {"sources": (source,)}

    before = [gelu("Gelu", "a"), gelu("Gelu_token_1", "b")]
    after = [gelu("Gelu", "b"), gelu("Gelu_token_1", "a")]
    assert matched(before, after) == {
        ("sources", ("Gelu",), ("Gelu_token_1",)),
        ("sources", ("Gelu_token_1",), ("Gelu",)),
    }
