"""Models whose time is in matrix products and convolutions, and their quantised copies."""

from pathlib import Path

import numpy as np
from onnxruntime import quantization

from tests.models.onnx_models import _model, _node, _value, _weights
from tests.models.tflite_builder import Model


def dense(width=512, name="x") -> bytes:
    """[rows, width] -> y. first = MatMul(x), y = MatMul(Relu(first))."""
    nodes = [
        _node("MatMul", [name, "weights"], "first"),
        _node("Relu", ["first"], "active"),
        _node("MatMul", ["active", "weights"], "y"),
    ]
    ends = [_value(name, ["rows", width])], [_value("y", ["rows", width])]
    return _model(nodes, *ends, weights=_weights(width, width))


def gated_convolutions(layers=3) -> bytes:
    """x [1, 32, 32, 32] -> y. Each layer is a Conv times its own Sigmoid.

    So each Conv's output has two readers. With int8 activations, ONNX Runtime leaves it in float.
    """
    nodes, last = [], "x"
    for n in range(layers):
        out = "y" if n == layers - 1 else f"gated{n}"
        nodes += [
            _node("Conv", [last, f"weights{n}"], f"conv{n}", pads=[1] * 4),
            _node("Sigmoid", [f"conv{n}"], f"gate{n}"),
            _node("Mul", [f"conv{n}", f"gate{n}"], out),
        ]
        last = out
    weights = {f"weights{n}": _weights(32, 32, 3, 3) / (n + 1) for n in range(layers)}
    return _model(nodes, [_value("x", [1, 32, 32, 32])], [_value("y", [1, 32, 32, 32])], **weights)


def tflite_dense(dtype=np.float32) -> bytes:
    """x [128, 512] -> dense2, through three FULLY_CONNECTED nodes in float32 or in int8."""
    model, is_float = Model(), dtype == np.float32
    g = model.graph()

    def scaled(scale):
        return {} if is_float else {"quantization": (scale, 0)}

    x = g.input("x", dtype, [128, 512], **scaled(0.5))
    for n in range(3):
        values = (_weights(512, 512) * (1 if is_float else 16)).astype(dtype)
        weights = g.constant(f"weights{n}", values, **scaled(1 / 16))
        zeros = np.zeros(512, dtype if is_float else np.int32)
        bias = g.constant(f"bias{n}", zeros, **scaled(1 / 32))
        y = g.tensor(f"dense{n}", dtype, [128, 512], **scaled(0.5))
        x = g.op("FULLY_CONNECTED", [x, weights, bias], y)
    g.outputs(x)
    return model.build()


def quantize_dynamic(source: Path, target: Path) -> Path:
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QInt8)
    return target


def quantize_static(source: Path, target: Path, feed: dict, activations: str = "QUInt8") -> Path:
    class OneFeed(quantization.CalibrationDataReader):
        feeds = iter([feed])

        def get_next(self):
            return next(self.feeds, None)

    types = quantization.QuantType
    quantization.quantize_static(
        source, target, OneFeed(), activation_type=types[activations], weight_type=types.QInt8
    )
    return target
