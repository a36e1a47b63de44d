"""Small TFLite models, as the bytes of their files.

A docstring lists a graph's nodes in order, as `output tensor = OPERATOR(inputs)`. Tensors are
float32 unless it says otherwise. What it says of XNNPACK holds for the default delegate of both
tflite-runtime 2.14 and ai-edge-litert 2.4.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .tflite_builder import RESOURCE, STRING, VALID, Graph, Model, Shape, Tensor


def chain() -> bytes:
    """x [None, 4] -> y. first = NEG(x), second = ABS(first), y = MUL(second, x).

    XNNPACK takes all three. There is no signature.
    """
    model = Model()
    _chain(model.graph())
    return model.build()


def two_inputs() -> bytes:
    """a, b [2, 3] -> sum, product. sum = ADD(a, b), product = MUL(a, b). XNNPACK takes both."""
    model = Model()
    g = model.graph()
    a, b = g.input("a", shape=[2, 3]), g.input("b", shape=[2, 3])
    g.outputs(g.op("ADD", [a, b], "sum"), g.op("MUL", [a, b], "product"))
    return model.build()


def lookup() -> bytes:
    """int64 indices [None] -> rows [None, 2]. rows = GATHER(table, indices), not delegated.

    The table is 0..7 in four rows. An index past them fails the run.
    """
    model = Model()
    g = model.graph()
    indices = g.input("indices", np.int64, [None])
    table = g.constant("table", np.arange(8, dtype=np.float32).reshape(4, 2))
    g.outputs(g.op("GATHER", [table, indices], g.tensor("rows", shape=[None, 2])))
    return model.build()


def scalar() -> bytes:
    """x [] -> y []. y = NEG(x), which XNNPACK takes."""
    model = Model()
    g = model.graph()
    g.outputs(g.op("NEG", [g.input("x")], "y"))
    return model.build()


def strings() -> bytes:
    """String words [None] -> picked [1], the first word. picked = GATHER(words), not delegated."""
    model = Model()
    g = model.graph()
    inputs = [g.input("words", STRING, [None]), g.constant("positions", np.int32([0]))]
    g.outputs(g.op("GATHER", inputs, g.tensor("picked", STRING, [1])))
    return model.build()


def convolutions(*, float16_weights: bool = False) -> bytes:
    """image [1, 16, 16, 3] -> scores [1, 10], in two XNNPACK partitions around one plain kernel.

    First partition: padded = PAD, convolved = CONV_2D, activated = RELU, which XNNPACK fuses.
    Not delegated: normalised = L2_NORMALIZATION.
    Second partition: depthwise = DEPTHWISE_CONV_2D, flat = RESHAPE, logits = FULLY_CONNECTED,
    scores = SOFTMAX.

    With `float16_weights`, two DEQUANTIZE nodes precede each of the three nodes with weights:
    `{output}_weights` and `{output}_bias`. XNNPACK folds those away when it loads the model. The
    first partition then lists all six of them, even those whose weights the second one uses.
    """
    model = Model()
    g = model.graph()

    def constant(name: str, *shape: int) -> Tensor:
        if not float16_weights:
            return g.constant(name, _weights(*shape))
        half = g.constant(f"{name}_float16", _weights(*shape, dtype=np.float16))
        return g.op("DEQUANTIZE", [half], g.tensor(name, shape=shape))

    def layer(
        op_type: str, x: Tensor, name: str, weights: Shape, shape: Shape, **options: int
    ) -> Tensor:
        inputs = [x, constant(f"{name}_weights", *weights), constant(f"{name}_bias", shape[-1])]
        return g.op(op_type, inputs, g.tensor(name, shape=shape), options=options)

    x = g.input("image", shape=[1, 16, 16, 3])
    margins = g.constant("margins", np.int32([[0, 0], [1, 1], [1, 1], [0, 0]]))
    x = g.op("PAD", [x, margins], g.tensor("padded", shape=[1, 18, 18, 3]))
    x = layer("CONV_2D", x, "convolved", [8, 3, 3, 3], [1, 16, 16, 8], padding=VALID)
    x = g.op("RELU", [x], "activated")
    x = g.op("L2_NORMALIZATION", [x], "normalised")
    x = layer("DEPTHWISE_CONV_2D", x, "depthwise", [1, 3, 3, 8], [1, 16, 16, 8])
    flat_shape = g.constant("flat_shape", np.int32([1, 2048]))
    x = g.op("RESHAPE", [x, flat_shape], g.tensor("flat", shape=[1, 2048]))
    x = layer("FULLY_CONNECTED", x, "logits", [10, 2048], [1, 10])
    g.outputs(g.op("SOFTMAX", [x], "scores"))
    return model.build()


def quantised() -> bytes:
    """int8 x [1, 8] -> int8 y [1, 4]. dense = FULLY_CONNECTED(x), y = ADD(dense, dense).

    (scale, zero point) is (0.5, -3) for x and (0.25, 5) for y. XNNPACK takes both nodes on
    ai-edge-litert. On tflite-runtime it takes neither, and y may differ by one step.
    """
    model = Model()
    g = model.graph()
    x = g.input("x", np.int8, [1, 8], quantization=(0.5, -3))
    weights = g.constant("weights", _weights(4, 8, dtype=np.int8), quantization=(1 / 16, 0))
    bias = g.constant("bias", _weights(4, dtype=np.int32), quantization=(1 / 32, 0))
    dense = g.tensor("dense", np.int8, [1, 4], quantization=(0.125, 2))
    g.op("FULLY_CONNECTED", [x, weights, bias], dense)
    g.outputs(g.op("ADD", [dense, dense], g.tensor("y", np.int8, [1, 4], quantization=(0.25, 5))))
    return model.build()


def dynamic_range() -> bytes:
    """x [1, 64] -> y [1, 32]. dense = FULLY_CONNECTED(x) with int8 weights, y = ABS(dense).

    On ai-edge-litert XNNPACK takes both, and adds a conversion of x that is no node of the
    model. On tflite-runtime it takes only y.
    """
    model = Model()
    g = model.graph()
    x = g.input("x", shape=[1, 64])
    weights = g.constant("weights", _weights(32, 64, dtype=np.int8), quantization=(1 / 16, 0))
    bias = g.constant("bias", _weights(32))
    dense = g.op("FULLY_CONNECTED", [x, weights, bias], g.tensor("dense", shape=[1, 32]))
    g.outputs(g.op("ABS", [dense], "y"))
    return model.build()


def branch() -> bytes:
    """bool flag [], x [4] -> y: 2x if flag, else -x.

    0 main: y = IF(flag, x)
    1 then: doubled = ADD, in XNNPACK
    2 else: negated = NEG, in XNNPACK
    """
    model = Model()
    g = model.graph()
    flag, x = g.input("flag", np.bool_), g.input("x", shape=[4])
    g.outputs(_if(g, "y", flag, x, _branches(model, x.shape)))
    return model.build()


def shared_body() -> bytes:
    """bool flag [], x [4] -> y: 4x if flag, else x. Both IF nodes call the same two subgraphs.

    0 main: once = IF(flag, x), y = IF(flag, once)
    1 then, 2 else: as in `branch`
    """
    model = Model()
    g = model.graph()
    flag, x = g.input("flag", np.bool_), g.input("x", shape=[4])
    branches = _branches(model, x.shape)
    g.outputs(_if(g, "y", flag, _if(g, "once", flag, x, branches), branches))
    return model.build()


def loop() -> bytes:
    """int64 trips [], x [4] -> y: x after `trips` rounds of x / 2 + 1.

    0 main: (count, limit, y) = WHILE(0, trips, x)
    1 cond: more = LESS, which runs trips + 1 times
    2 body: next = ADD on int64, then halved = MUL and raised = ADD, those two in XNNPACK
    """

    def step(body: Graph, _count: Tensor, x: Tensor) -> Tensor:
        halved = body.op("MUL", [x, body.constant("half", np.float32([0.5]))], "halved")
        return body.op("ADD", [halved, body.constant("offset", np.float32([1]))], "raised")

    return _while(Model(), [4], step)


def nested() -> bytes:
    """int64 trips [], x [None, 4] -> y: x doubled on trips 0, 2, ... and negated on the others.

    0 main, 1 cond: as in `loop`
    2 body: next = ADD, parity = FLOOR_MOD, even = EQUAL, chosen = IF(even, x)
    3 then, 4 else: as in `branch`

    On tflite-runtime with XNNPACK, choose the batch before the first run. After it, a resize makes
    `allocate_tensors` raise an empty RuntimeError, and later outputs have the wrong shape.
    """
    model = Model()

    def step(body: Graph, count: Tensor, x: Tensor) -> Tensor:
        parity = body.op("FLOOR_MOD", [count, body.constant("two", np.int64(2))], "parity")
        zero = body.constant("no_remainder", np.int64(0))
        even = body.op("EQUAL", [parity, zero], body.tensor("even", np.bool_))
        return _if(body, "chosen", even, x, _branches(model, x.shape))

    return _while(model, [None, 4], step)


def accumulator() -> bytes:
    """x [1, 4] -> total: the sum of every x so far. total = RNN(x), not delegated.

    The sum lives in the variable tensor `state`, which `reset_all_variables` zeroes.
    """
    model = Model()
    g = model.graph()
    x = g.input("x", shape=[1, 4])
    identity = g.constant("identity", np.eye(4, dtype=np.float32))
    bias = g.constant("bias", np.zeros(4, np.float32))
    state = g.tensor("state", shape=[1, 4], variable=True)
    g.outputs(g.op("RNN", [x, identity, identity, bias, state], "total"))
    return model.build()


def resource_counter() -> bytes:
    """x [1, 4] -> total: the sum of every x so far, in a resource variable.

    0 main: CALL_ONCE, handle = VAR_HANDLE, before = READ_VARIABLE, total = ADD, ASSIGN_VARIABLE
    1 init: init_handle = VAR_HANDLE, ASSIGN_VARIABLE of zeros

    CALL_ONCE and ASSIGN_VARIABLE have no output. XNNPACK takes all but CALL_ONCE on
    ai-edge-litert, and only the ADD on tflite-runtime. `reset_all_variables` keeps the sum.
    """
    model = Model()
    g, init = model.graph(), model.graph("init")

    def open_variable(graph: Graph, name: str) -> Tensor:
        handle = graph.tensor(name, RESOURCE)
        return graph.op("VAR_HANDLE", [], handle, options={"shared_name": "counter"})

    zeros = init.constant("zeros", np.zeros((1, 4), np.float32))
    init.node("ASSIGN_VARIABLE", [open_variable(init, "init_handle"), zeros], [])

    x = g.input("x", shape=[1, 4])
    g.node("CALL_ONCE", [], [], options={"init_graph": init})
    handle = open_variable(g, "handle")
    before = g.op("READ_VARIABLE", [handle], g.like("before", x))
    total = g.op("ADD", [before, x], "total")
    g.node("ASSIGN_VARIABLE", [handle, total], [])
    g.outputs(total)
    return model.build()


def signatures() -> bytes:
    """Signatures "add" and "sub", each left, right [None, 4] -> result. XNNPACK takes both.

    0 add: add_out = ADD(add_a, add_b)
    1 sub: sub_out = SUB(sub_a, sub_b)
    """
    model = Model()
    for key in ("add", "sub"):
        g = model.graph(key)
        a, b = g.input(f"{key}_a", shape=[None, 4]), g.input(f"{key}_b", shape=[None, 4])
        result = g.op(key.upper(), [a, b], f"{key}_out")
        g.outputs(result)
        model.signature(key, g, inputs={"left": a, "right": b}, outputs={"result": result})
    return model.build()


def one_signature() -> bytes:
    """`chain`, with a signature "serving_default" that calls x "features" and y "scores"."""
    model = Model()
    g = model.graph()
    x, y = _chain(g)
    model.signature("serving_default", g, inputs={"features": x}, outputs={"scores": y})
    return model.build()


def unnamed() -> bytes:
    """x [4] -> y = -abs(x), through outputs with no name or the same one. XNNPACK takes all.

    (no name) = NEG, (empty name) = ABS, twin = NEG, twin = ABS, y = NEG.
    """
    model = Model()
    g = model.graph()
    x = g.input("x", shape=[4])
    for op_type, name in [("NEG", None), ("ABS", ""), ("NEG", "twin"), ("ABS", "twin")]:
        x = g.op(op_type, [x], name)
    g.outputs(g.op("NEG", [x], "y"))
    return model.build()


def named(name: str) -> bytes:
    """x [4] -> `name` = NEG(x), which XNNPACK takes."""
    model = Model()
    g = model.graph()
    g.outputs(g.op("NEG", [g.input("x", shape=[4])], name))
    return model.build()


def unresolved_custom() -> bytes:
    """x [4] -> y, by the custom operator "Unregistered". It loads; `allocate_tensors` fails."""
    model = Model()
    g = model.graph()
    g.outputs(g.op("CUSTOM", [g.input("x", shape=[4])], "y", custom_name="Unregistered"))
    return model.build()


def gated() -> bytes:
    """x [1, 8] -> y [8]. XNNPACK takes all, and some builds reshape x for `dense` themselves.

    dense = FULLY_CONNECTED(x), flat = RESHAPE, gate = LOGISTIC, y = MUL(gate, flat).
    """
    model = Model()
    g = model.graph()
    inputs = [g.input("x", shape=[1, 8]), g.constant("weights", _weights(8, 8)), None]
    dense = g.op("FULLY_CONNECTED", inputs, "dense")
    flat = g.op("RESHAPE", [dense, g.constant("size", np.int32([8]))], g.tensor("flat", shape=[8]))
    g.outputs(g.op("MUL", [g.op("LOGISTIC", [flat], "gate"), flat], "y"))
    return model.build()


def pyramid() -> bytes:
    """image [1, 32, 32, 4] -> y, with no free dimension. XNNPACK fuses the first three nodes.

    padded = PAD, wide = CONV_2D to 32 channels, activated = RELU, small = CONV_2D with stride 2 and
    a fused RELU6, y = CONV_2D to 2 channels.
    """
    model = Model()
    g = model.graph()

    def convolve(x: Tensor, name: str, shape: list[int], window: int, **options: int) -> Tensor:
        weights = g.constant(
            f"{name}_weights", _weights(shape[-1], window, window, x.shape[-1] or 0)
        )
        inputs = [x, weights, g.constant(f"{name}_bias", _weights(shape[-1]))]
        return g.op("CONV_2D", inputs, g.tensor(name, shape=shape), options=options)

    x = g.input("image", shape=[1, 32, 32, 4])
    margins = g.constant("margins", np.int32([[0, 0], [1, 1], [1, 1], [0, 0]]))
    x = g.op("PAD", [x, margins], g.tensor("padded", shape=[1, 34, 34, 4]))
    x = g.op("RELU", [convolve(x, "wide", [1, 32, 32, 32], 3, padding=VALID)], "activated")
    x = convolve(x, "small", [1, 16, 16, 32], 1, stride_w=2, stride_h=2, activation=3)
    g.outputs(convolve(x, "y", [1, 16, 16, 2], 1))
    return model.build()


def product() -> bytes:
    """a [1, 2, 3], b [1, 5, 3] -> y [1, 2, 5]. y = BATCH_MATMUL(a, b), with b transposed."""
    model = Model()
    g = model.graph()
    inputs = [g.input("a", shape=[1, 2, 3]), g.input("b", shape=[1, 5, 3])]
    g.outputs(g.op("BATCH_MATMUL", inputs, g.tensor("y", shape=[1, 2, 5]), options={"adj_y": 1}))
    return model.build()


def early_result() -> bytes:
    """x [256] -> early, y. None is delegated. early, a, b, y = REVERSE_V2 of the one before."""
    model = Model()
    g = model.graph()
    tensors, axis = [g.input("x", shape=[256])], g.constant("axis", np.int32([0]))
    for name in ("early", "a", "b", "y"):
        tensors.append(g.op("REVERSE_V2", [tensors[-1], axis], name))
    g.outputs(tensors[1], tensors[-1])
    return model.build()


def _weights(*shape: int, dtype: Any = np.float32) -> Any:
    """Return varied values that are exact in every type, and so the same on every machine."""
    steps = (np.arange(math.prod(shape)) * 7 % 13 - 6).reshape(shape)
    return (steps if np.issubdtype(dtype, np.integer) else steps / 16).astype(dtype)


def _chain(g: Graph) -> tuple[Tensor, Tensor]:
    x = g.input("x", shape=[None, 4])
    second = g.op("ABS", [g.op("NEG", [x], "first")], "second")
    y = g.op("MUL", [second, x], "y")
    g.outputs(y)
    return x, y


def _branches(model: Model, shape: Shape) -> tuple[Graph, Graph]:
    """Add a subgraph that doubles its input and one that negates it."""
    then, otherwise = model.graph("then"), model.graph("else")
    x = then.input("then_x", shape=shape)
    then.outputs(then.op("ADD", [x, x], "doubled"))
    otherwise.outputs(otherwise.op("NEG", [otherwise.input("else_x", shape=shape)], "negated"))
    return then, otherwise


def _if(g: Graph, name: str, flag: Tensor, x: Tensor, branches: tuple[Graph, Graph]) -> Tensor:
    options = {"then_graph": branches[0], "else_graph": branches[1]}
    return g.op("IF", [flag, x], g.like(name, x), options=options)


def _while(model: Model, shape: Shape, step: Callable[[Graph, Tensor, Tensor], Tensor]) -> bytes:
    """Build a model that replaces x with `step(body, count, x)`, `trips` times."""
    g, cond, body = model.graph(), model.graph("cond"), model.graph("body")

    def carried(graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        return (
            graph.input(f"{graph.name}_count", np.int64),
            graph.input(f"{graph.name}_limit", np.int64),
            graph.input(f"{graph.name}_x", shape=shape),
        )

    count, limit, _ = carried(cond)
    cond.outputs(cond.op("LESS", [count, limit], cond.tensor("more", np.bool_)))

    count, limit, x = carried(body)
    following = body.op("ADD", [count, body.constant("one", np.int64(1))], "next")
    body.outputs(following, limit, step(body, count, x))

    trips, x = g.input("trips", np.int64), g.input("x", shape=shape)
    inputs = [g.constant("zero", np.int64(0)), trips, x]
    outputs = [g.like("count", trips), g.like("limit", trips), g.like("y", x)]
    g.node("WHILE", inputs, outputs, options={"cond_graph": cond, "body_graph": body})
    g.outputs(outputs[-1])
    return model.build()
