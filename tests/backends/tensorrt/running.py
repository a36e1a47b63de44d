"""Models and sessions for the tests that run an engine, on the stand-in or on a GPU."""

import numpy as np
import pytest

import opscope

onnx = pytest.importorskip("onnx")
models = pytest.importorskip("tests.models.onnx_models")
INT64 = onnx.TensorProto.INT64

RESHAPES = {"shape_values": {"shape": [(1, 1), (2, 6), (12, 12)]}}
SIZES = {"free_dimensions": (0, 8, 4096)}
TWELVE = np.arange(12, dtype=np.float32)


def ranks():
    """x [count] -> ranks [found]: 0, 1, ... for each positive element; and y = Neg(x).

    By a Range, since TensorRT-RTX has no NonZero.
    """
    nodes = [
        models._node("Greater", ["x", "nought"], "positive"),
        models._node("Cast", ["positive"], "ones", to=INT64),
        models._node("ReduceSum", ["ones"], "found", keepdims=0),
        models._node("Range", ["zero", "found", "one"], "ranks"),
        models._node("Neg", ["x"], "y"),
    ]
    outputs = [models._value("ranks", ["found"], INT64), models._value("y", ["count"])]
    constants = {"nought": np.float32(0), "zero": np.int64(0), "one": np.int64(1)}
    return models._model(nodes, [models._value("x", ["count"])], outputs, **constants)


def reshape():
    """x [12], int64 shape [2] -> y = Reshape(x, shape)."""
    inputs = [models._value("x", [12]), models._value("shape", [2], INT64)]
    nodes = [models._node("Reshape", ["x", "shape"], "y")]
    return models._model(nodes, inputs, [models._value("y", ["rows", "columns"])])


def summed(has_shape_output):
    """a [n], b [m] -> y = a + b. With `has_shape_output`, y's shape is a second output."""
    nodes = [models._node("Add", ["a", "b"], "sum")]
    nodes += [models._node("Shape", ["sum"], "size"), models._node("Reshape", ["sum", "size"], "y")]
    inputs = [models._value(name, [f"{name}_size"]) for name in "ab"]
    outputs = [models._value("y", ["n"]), models._value("size", [1], INT64)]
    return models._model(nodes, inputs, outputs[: 1 + has_shape_output])


SUMMED = {"free_dimensions": (1, 2, 8)}


def check_shapes_that_disagree(session):
    """Each input fits its own range."""
    two, three = np.ones(2, np.float32), np.ones(3, np.float32)
    with pytest.raises(opscope.OpscopeError, match="the run failed: TensorRT cannot"):
        session.run({"a": two, "b": three})
    outputs = session.run({"a": three, "b": three})
    assert outputs["y"].tolist() == [2, 2, 2]
    assert list(outputs.get("size", [3])) == [3]


def deep(width=1024, depth=16):
    """x [batch, width] -> y, through `depth` of product_i = MatMul, squashed_i = Tanh."""
    nodes, last = [], "x"
    for i in range(depth):
        nodes.append(models._node("MatMul", [last, "weights"], f"product_{i}"))
        last = "y" if i == depth - 1 else f"squashed_{i}"
        nodes.append(models._node("Tanh", [f"product_{i}"], last))
    weights = np.random.default_rng(0).normal(0, width**-0.5, (width, width)).astype(np.float32)
    x, y = (models._value(name, ["batch", width]) for name in "xy")
    return models._model(nodes, [x], [y], weights=weights)


def open_session(model, options=None, **recording):
    options = SIZES if options is None else options
    return opscope.Session(
        model, backend="tensorrt", options=options, recording=opscope.Recording(**recording)
    )


def check_data_dependent_shapes(session):
    for found in (3, 0, 4000, 4000, 1, 0, 2000):
        x = np.zeros(4000, np.float32)
        x[:found] = 1
        assert session.run(x)["ranks"].tolist() == list(range(found))
        assert session.run(x[:5], outputs="y")["y"].tolist() == (-x[:5]).tolist()
        assert session.run(x[:0])["ranks"].shape == (0,)


def check_shape_inputs(session):
    for shape in ([3, 4], [3, 4], [4, 3], [12, 1], [3, 4]):
        y = session.run({"x": TWELVE, "shape": np.array(shape)})["y"]
        assert y.tolist() == TWELVE.reshape(shape).tolist()
    with pytest.raises(ValueError, match=r"values from \[1, 1\] to \[12, 12\], not \[13, 1\]"):
        session.run({"x": TWELVE, "shape": np.array([13, 1])})
    with pytest.raises(opscope.OpscopeError, match="the run failed: TensorRT cannot"):
        session.run({"x": TWELVE, "shape": np.array([5, 5])})
    assert session.run({"x": TWELVE, "shape": np.array([2, 6])})["y"].shape == (2, 6)
    assert [run.error is None for run in session.profile().runs] == [True] * 5 + [False, True]
