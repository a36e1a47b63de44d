import pytest

from opscope._analysis.layers import layer_groups
from opscope._profile.operator_names import known_name
from tests.profiles import make_profile, operator

TFLITE = {"placement": "XNNPACK"}
TENSORRT = {"placement": "TensorRT", "timed_on": "device"}
OPENVINO = {"placement": "OpenVINOExecutionProvider"}


@pytest.mark.parametrize(
    ("name", "op_type", "sources", "fields", "expected"),
    [
        ("y_nchwc", "Conv", ("conv", "relu"), {}, "conv"),
        ("BiasGelu_token_9", "BiasGelu", ("mul", "erf"), {}, "mul"),
        ("mm/MatMulAddFusion", "Gemm", ("mm", "add"), {}, "mm"),
        ("ReorderOutput@y", "ReorderOutput", (), {}, None),
        ("add#2", "Add", ("add",), {}, None),
        ("OpenVINOExecutionProvider_graph@y", "graph", ("a", "b"), OPENVINO, None),
        ("TfLiteXNNPackDelegate_7", "TfLiteXNNPackDelegate", ("a", "b"), TFLITE, None),
        ("conv + PWN(relu)", "CaskConvolution", ("conv", "relu"), TENSORRT, None),
        ("{ForeignNode[a...c]}", "Myelin", ("a", "b", "c"), TENSORRT, None),
        ("__myl_MulAdd_0x1f", "kgen", ("Mul", "Add"), TENSORRT, "Mul"),
    ],
)
def test_a_made_up_name_gives_way_to_the_main_source(name, op_type, sources, fields, expected):
    (found,) = make_profile([operator(name, op_type, sources=sources, **fields)]).operators
    assert known_name(found) == (expected or name)


def test_layers_are_grouped_and_labelled_by_their_known_names():
    rows = [
        operator(f"Gelu_token_{7 * n}", "Gelu", sources=(f"/layer.{n}/act/Mul",)) for n in range(3)
    ]
    alone = operator("y_nchwc", "Conv", sources=("stem", "relu"))
    groups = layer_groups(make_profile([*rows, alone]).operators)
    assert [each.label for each in groups] == ["/layer.*/act/Mul \N{MULTIPLICATION SIGN}3", "stem"]
