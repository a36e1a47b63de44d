"""Whatever XNNPACK makes of a graph, each node's time stays under that node's name."""

import random

import numpy as np

from tests.backends.tflite.helpers import PARTITION, bits, dropin_of, infer, seeded, stock_of
from tests.models.tflite_builder import Model

UNARY = ["RELU", "LOGISTIC", "NEG", "SQUARE"]
BINARY = ["ADD", "MUL", "MAXIMUM"]


def add_node(g, choose, name, x, earlier):
    op_type = choose([*UNARY, *BINARY, "TRANSPOSE", *["RESHAPE", "FULLY_CONNECTED"] * 2])
    shape, operand = x.shape, None
    if op_type == "RESHAPE":
        shape = choose([(8, 8), (4, 16), (1, 64)])
        operand = g.constant(None, np.int32(shape))
    elif op_type == "TRANSPOSE":
        shape, operand = shape[::-1], g.constant(None, np.int32([1, 0]))
    elif op_type == "FULLY_CONNECTED":
        operand = g.constant(None, np.eye(shape[1], dtype=np.float32))
    elif op_type in BINARY:
        constant = g.constant(None, np.float32([choose([0, 0.5, 1])]))
        operand = choose([constant, choose([t for t in earlier if t.shape == shape])])
    return g.op(op_type, [x, operand] if operand else [x], g.tensor(name, shape=shape))


def random_model(seed):
    model, choose = Model(), random.Random(seed).choice
    g = model.graph()
    tensors = [g.input("x", shape=[8, 8])]
    for number in range(6):
        tensors.append(add_node(g, choose, f"n{number}", tensors[-1], tensors))
    g.outputs(tensors[-1])
    return model.build()


def test_both_levels_agree_on_random_graphs():
    for seed in range(60):
        model = random_model(seed)
        reference = stock_of(model)
        (x,) = seeded(reference, seed)
        shapes = {each["name"]: tuple(each["shape"]) for each in reference.get_tensor_details()}
        found = []
        for level in ("native", "builtin"):
            interpreter = dropin_of(model, level)
            assert bits(infer(interpreter, x)) == bits(infer(reference, x))
            found.append([op for op in interpreter.profile().operators if op.op_type != PARTITION])
        native = found[0]
        assert sorted(name for op in native for name in op.sources) == [f"n{n}" for n in range(6)]
        for op in native:
            assert op.output_bytes == 256, seed
            assert op.outputs[0].shape == shapes[op.outputs[0].name], seed
            if op.op_type == "FULLY_CONNECTED":
                assert op.flops == 2 * 64 * shapes[op.name][1], seed
        # The builtin level cannot always tell the model's reshapes from those that XNNPACK adds.
        working = [
            [op.name for op in ops if op.sources and op.op_type != "RESHAPE"] for ops in found
        ]
        assert working[1] == [name for name in working[0] if name in working[1]], seed
        products = [{op.name for op in ops if op.op_type == "FULLY_CONNECTED"} for ops in found]
        assert products[0] == products[1], seed
