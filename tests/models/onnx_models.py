"""Small ONNX models, as the bytes of their files, in versions that onnxruntime 1.17 loads.

A docstring lists nodes in order, as `name = Operator(inputs)`. A node has the name of its output,
and tensors are float32, unless it says otherwise. From `chain` to `loop`, a model has the inputs,
outputs and arithmetic of its namesake in `tflite_models`.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_IR_VERSION = 8
_OPSET = 17
_FLOAT, _INT64, _BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL

Shape = Sequence[int | str]


def chain() -> bytes:
    """x [batch, 4] -> y. first = Neg(x), second = Abs(first), y = Mul(second, x)."""
    nodes = [
        _node("Neg", ["x"], "first"),
        _node("Abs", ["first"], "second"),
        _node("Mul", ["second", "x"], "y"),
    ]
    return _model(nodes, [_value("x", ["batch", 4])], [_value("y", ["batch", 4])])


def two_inputs() -> bytes:
    """a, b [2, 3] -> sum, product. sum = Add(a, b), product = Mul(a, b)."""
    nodes = [_node("Add", ["a", "b"], "sum"), _node("Mul", ["a", "b"], "product")]
    a, b, total, product = (_value(name, [2, 3]) for name in ("a", "b", "sum", "product"))
    return _model(nodes, [a, b], [total, product])


def lookup() -> bytes:
    """int64 indices [count] -> rows [count, 2]. rows = Gather(table, indices).

    The table is 0..7 in four rows. An index past them fails the run.
    """
    return _model(
        [_node("Gather", ["table", "indices"], "rows")],
        [_value("indices", ["count"], _INT64)],
        [_value("rows", ["count", 2])],
        table=np.arange(8, dtype=np.float32).reshape(4, 2),
    )


def scalar() -> bytes:
    """x [] -> y []. y = Neg(x)."""
    return _model([_node("Neg", ["x"], "y")], [_value("x", [])], [_value("y", [])])


def strings() -> bytes:
    """String words [count] -> picked [1], the first word. picked = Gather(words)."""
    return _model(
        [_node("Gather", ["words", "positions"], "picked")],
        [_value("words", ["count"], TensorProto.STRING)],
        [_value("picked", [1], TensorProto.STRING)],
        positions=np.int64([0]),
    )


def named(name: str) -> bytes:
    """x [4] -> `name` = Neg(x)."""
    return _model([_node("Neg", ["x"], name)], [_value("x")], [_value(name)])


def branch() -> bytes:
    """bool flag [], x [4] -> y: 2x if flag, else -x. y = If(doubled = Add, negated = Neg)."""
    return _model([_if("y", "flag", "x")], [_value("flag", [], _BOOL), _value("x")], [_value("y")])


def loop() -> bytes:
    """int64 trips [], x [4] -> y: x after `trips` rounds of x / 2 + 1.

    y = Loop(halved = Mul, raised = Add).
    """
    body = [_node("Mul", ["carried", "half"], "halved"), _node("Add", ["halved", "one"], "raised")]
    return _model(
        [_loop("y", "x", body)],
        [_value("trips", [], _INT64), _value("x")],
        [_value("y")],
        half=np.float32(0.5),
        one=np.float32(1),
    )


def long_chain(nodes: int, shape: Shape = (4,)) -> bytes:
    """x [4] -> y. step_0 = Neg, step_1 = Abs, step_2 = Neg and so on; the last node is named y."""
    names = ["x", *(f"step_{index}" for index in range(nodes - 1)), "y"]
    steps = [_node("Abs" if i % 2 else "Neg", [names[i]], names[i + 1]) for i in range(nodes)]
    return _model(steps, [_value("x", shape)], [_value("y", shape)])


def scan() -> bytes:
    """x [rows, 4] -> y [4], the sum of the rows. y = Scan(running = Add, once for each row)."""
    return _model(
        [_scan("y", "x")], [_value("x", ["rows", 4])], [_value("y")], zeros=np.zeros(4, np.float32)
    )


def nested() -> bytes:
    """int64 trips [], x [rows, 4] -> y [4].

    The rows' sum, doubled on trips 0, 2, ... and negated on the others:
    summed = Scan(running = Add),
    y = Loop(parity = Mod, even = Equal, chosen = If(doubled = Add, negated = Neg)).
    """
    body = [
        _node("Mod", ["trip", "two"], "parity"),
        _node("Equal", ["parity", "zero"], "even"),
        _if("chosen", "even", "carried"),
    ]
    return _model(
        [_scan("summed", "x"), _loop("y", "summed", body)],
        [_value("trips", [], _INT64), _value("x", ["rows", 4])],
        [_value("y")],
        zeros=np.zeros(4, np.float32),
        zero=np.int64(0),
        two=np.int64(2),
    )


def unnamed() -> bytes:
    """bool flag [], x [4] -> y: abs(x) if flag, else x. No node has a name.

    One If, whose branches are Neg, Abs and Neg, Neg: each starts with a Neg at index 0.
    """

    def arm(name: str, last: str) -> GraphProto:
        nodes = [
            helper.make_node("Neg", ["x"], [f"{name}_negated"]),
            helper.make_node(last, [f"{name}_negated"], [f"{name}_y"]),
        ]
        return helper.make_graph(nodes, name, [], [_value(f"{name}_y")])

    node = helper.make_node(
        "If", ["flag"], ["y"], then_branch=arm("then", "Abs"), else_branch=arm("else", "Neg")
    )
    return _model([node], [_value("flag", [], _BOOL), _value("x")], [_value("y")])


def sequence() -> bytes:
    """items, a sequence of [4], and x [4] -> longer. longer = SequenceInsert(items, x)."""
    items, longer = (
        helper.make_tensor_sequence_value_info(name, _FLOAT, [4]) for name in ("items", "longer")
    )
    nodes = [_node("SequenceInsert", ["items", "x"], "longer")]
    return _model(nodes, [items, _value("x")], [longer])


def optional_input() -> bytes:
    """x [4], optional extra [4] -> y = Neg(x), bool given [] = OptionalHasElement(extra)."""
    optional = helper.make_optional_type_proto(helper.make_tensor_type_proto(_FLOAT, [4]))
    return _model(
        [_node("Neg", ["x"], "y"), _node("OptionalHasElement", ["extra"], "given")],
        [_value("x"), helper.make_value_info("extra", optional)],
        [_value("y"), _value("given", [], _BOOL)],
    )


def overridable_initializer() -> bytes:
    """x [4] -> y = Add(x, bias). bias [4] is all ones, unless the caller feeds it."""
    return _model(
        [_node("Add", ["x", "bias"], "y")],
        [_value("x"), _value("bias")],
        [_value("y")],
        bias=np.ones(4, np.float32),
    )


def fusable() -> bytes:
    """x [batch, 64] -> y [batch, 32]. product = MatMul, biased = Add, y = Relu.

    The optimiser makes one FusedGemm of them.
    """
    nodes = [
        _node("MatMul", ["x", "weights"], "product"),
        _node("Add", ["product", "bias"], "biased"),
        _node("Relu", ["biased"], "y"),
    ]
    return _model(
        nodes,
        [_value("x", ["batch", 64])],
        [_value("y", ["batch", 32])],
        weights=_weights(64, 32),
        bias=_weights(32),
    )


def wide(branches: int = 4) -> bytes:
    """x [batch, 64] -> y, by branches that do not depend on each other.

    For each branch i, product_i = MatMul and squashed_i = Tanh. Then y = Sum of them all.
    """
    nodes = []
    for i in range(branches):
        nodes.append(_node("MatMul", ["x", f"weights_{i}"], f"product_{i}"))
        nodes.append(_node("Tanh", [f"product_{i}"], f"squashed_{i}"))
    nodes.append(_node("Sum", [f"squashed_{i}" for i in range(branches)], "y"))
    # Equal weights would let the optimiser merge the branches.
    weights = {f"weights_{i}": _weights(64, 64) * (i + 1) for i in range(branches)}
    return _model(nodes, [_value("x", ["batch", 64])], [_value("y", ["batch", 64])], **weights)


def slow() -> bytes:
    """int64 trips [] -> y []. A trip takes a few milliseconds, so ten take some tens.

    spun = Loop(wave = Sin of a large constant), y = ReduceMax(spun).
    """
    size = 1 << 20
    half = numpy_helper.from_array(np.float32([0.5]))
    nodes = [
        _node("ConstantOfShape", ["size"], "start", value=half),
        _loop("spun", "start", [_node("Sin", ["carried"], "wave")], [size]),
        _node("ReduceMax", ["spun"], "y", keepdims=0),
    ]
    return _model(nodes, [_value("trips", [], _INT64)], [_value("y", [])], size=np.int64([size]))


def zipmap() -> bytes:
    """x [batch, 2] -> scores, a list with a {"cat": _, "dog": _} for each row. scores = ZipMap."""
    row = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(_FLOAT, []))
    return _model(
        [_node("ZipMap", ["x"], "scores", domain="ai.onnx.ml", classlabels_strings=["cat", "dog"])],
        [_value("x", ["batch", 2])],
        [helper.make_value_info("scores", helper.make_sequence_type_proto(row))],
    )


def save_with_external_weights(folder: Path) -> Path:
    """Save `fusable` as external.onnx, with its weights beside it in external.weights."""
    path = folder / "external.onnx"
    model = onnx.load_from_string(fusable())
    onnx.save(model, path, save_as_external_data=True, location="external.weights")
    return path


def save_as_ort(model: bytes, folder: Path) -> Path:
    """Save a model as model.ort, ONNX Runtime's own format, with the portable optimisations."""
    import onnxruntime

    path = folder / "model.ort"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return path


def _value(name: str, shape: Shape = (4,), element_type: int = _FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type, shape)


def _node(op_type: str, inputs: Sequence[str], name: str, **attributes: Any) -> NodeProto:
    return helper.make_node(op_type, inputs, [name], name=name, **attributes)


def _weights(*shape: int) -> Any:
    steps = np.arange(np.prod(shape)) * 7 % 13 - 6
    return (steps / 16).astype(np.float32).reshape(shape)


def _if(name: str, flag: str, x: str) -> NodeProto:
    """Return a node that doubles `x` if `flag`, and otherwise negates it."""
    then = helper.make_graph([_node("Add", [x, x], "doubled")], "then", [], [_value("doubled")])
    otherwise = helper.make_graph([_node("Neg", [x], "negated")], "else", [], [_value("negated")])
    return _node("If", [flag], name, then_branch=then, else_branch=otherwise)


def _loop(name: str, start: str, nodes: Sequence[NodeProto], shape: Shape = (4,)) -> NodeProto:
    """Return a node that repeats `nodes` `trips` times. They may read `trip` and `carried`."""
    more = _value("more", [], _BOOL)
    inputs = [_value("trip", [], _INT64), more, _value("carried", shape)]
    body = helper.make_graph(nodes, "body", inputs, [more, _value(nodes[-1].output[0], shape)])
    return _node("Loop", ["trips", "", start], name, body=body)


def _scan(name: str, rows: str) -> NodeProto:
    """Return a node that adds each of `rows` to the constant `zeros`."""
    add = _node("Add", ["so_far", "row"], "running")
    body = helper.make_graph([add], "rows", [_value("so_far"), _value("row")], [_value("running")])
    return _node("Scan", ["zeros", rows], name, body=body, num_scan_inputs=1)


def _model(
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
    **constants: Any,
) -> bytes:
    initializers = [
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    ]
    graph = helper.make_graph(nodes, "main", inputs, outputs, initializers)
    opsets = [helper.make_opsetid("", _OPSET)]
    opsets += [helper.make_opsetid(node.domain, 1) for node in nodes if node.domain]
    model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
    onnx.checker.check_model(model)
    return model.SerializeToString()
