"""Runs one ONNX node in a real session."""

import numpy as np
import pytest

import opscope

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

MS = "com.microsoft"


class Fed:
    """A value that is an input of the model, and not a weight."""

    def __init__(self, value):
        self.value = value


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def fed(*shape, dtype=np.float32):
    return Fed(ones(*shape, dtype=dtype))


def model_of(op_type, inputs, outputs=1, domain="", opset=21, **attributes):
    """Return the model and its feed. An input that is None is absent."""
    names = ["" if each is None else f"in{at}" for at, each in enumerate(inputs)]
    given = {name: each for name, each in zip(names, inputs, strict=True) if name}
    feed = {name: each.value for name, each in given.items() if isinstance(each, Fed)}
    results = [f"out{at}" for at in range(outputs)]
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, "node", domain=domain, **attributes)],
        "main",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), [None] * value.ndim
            )
            for name, value in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(np.asarray(v), n) for n, v in given.items() if n not in feed],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MS, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString(), feed


def recorded(model, feed, runs=1):
    with opscope.Session(model, threads=1) as session:
        for _ in range(runs):
            session.run(feed)
        return session.profile()
