"""A small ONNX decoder with a cache, and a way to plant a stall in any ONNX model."""

import numpy as np
import onnx
from onnx import numpy_helper

from .onnx_models import _INT64, _model, _node, _value, _weights

LAYERS, WIDTH, WORDS = 4, 256, 64
CACHE = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


def decoder() -> bytes:
    """int64 tokens [sequence], past.N.key and past.N.value [past, WIDTH] -> logits, present.N.*.

    Each layer has one head of attention over its cache and the new tokens, and two dense layers.
    """
    nodes = [_node("Gather", ["embeddings", "tokens"], "0.input")]
    weights = {"embeddings": _weights(WORDS, WIDTH), "head": _weights(WIDTH, WORDS)}

    def dense(source: str, name: str, rows: int = WIDTH, columns: int = WIDTH) -> None:
        weights[f"{name}.weight"] = _weights(rows, columns) / rows
        nodes.append(_node("MatMul", [source, f"{name}.weight"], name))

    for n in range(LAYERS):
        for kind in ("query", "key", "value"):
            dense(f"{n}.input", f"{n}.{kind}")
        nodes += [
            _node("Concat", [f"past.{n}.key", f"{n}.key"], f"present.{n}.key", axis=0),
            _node("Concat", [f"past.{n}.value", f"{n}.value"], f"present.{n}.value", axis=0),
            _node("Gemm", [f"{n}.query", f"present.{n}.key"], f"{n}.scores", transB=1),
            _node("Softmax", [f"{n}.scores"], f"{n}.shares"),
            _node("MatMul", [f"{n}.shares", f"present.{n}.value"], f"{n}.attended"),
        ]
        dense(f"{n}.attended", f"{n}.up", columns=4 * WIDTH)
        dense(f"{n}.up", f"{n}.down", rows=4 * WIDTH)
        nodes.append(_node("Add", [f"{n}.input", f"{n}.down"], f"{n + 1}.input"))
    nodes.append(_node("MatMul", [f"{LAYERS}.input", "head"], "logits"))
    inputs = [_value("tokens", ["sequence"], _INT64)]
    inputs += [_value(f"past.{name}", ["past", WIDTH]) for name in CACHE]
    outputs = [_value("logits", ["sequence", WORDS])]
    outputs += [_value(f"present.{name}", ["total", WIDTH]) for name in CACHE]
    return _model(nodes, inputs, outputs, **weights)


def genai_decoder() -> bytes:
    """One layer of attention, with the batch and head axes that onnxruntime-genai expects."""
    weights = {"embeddings": _weights(WORDS, WIDTH), "head": _weights(WIDTH, WORDS)}
    weights["head_axis"] = np.int64([1])
    weights["never_last"] = np.float32([0] * (WORDS - 1) + [-1e30])
    nodes = [
        _node("Gather", ["embeddings", "input_ids"], "embedded"),
        _node("Unsqueeze", ["embedded", "head_axis"], "input"),
    ]
    for kind in ("query", "key", "value"):
        weights[f"{kind}.weight"] = _weights(WIDTH, WIDTH) / WIDTH
        nodes.append(_node("MatMul", ["input", f"{kind}.weight"], kind))
    nodes += [
        _node("Concat", ["past.0.key", "key"], "present.0.key", axis=2),
        _node("Concat", ["past.0.value", "value"], "present.0.value", axis=2),
        _node("Transpose", ["present.0.key"], "turned", perm=[0, 1, 3, 2]),
        _node("MatMul", ["query", "turned"], "scores"),
        _node("Softmax", ["scores"], "shares"),
        _node("MatMul", ["shares", "present.0.value"], "attended"),
        _node("Squeeze", ["attended", "head_axis"], "output"),
        _node("MatMul", ["output", "head"], "scored"),
        _node("Add", ["scored", "never_last"], "logits"),
    ]
    inputs = [_value("input_ids", ["batch", "sequence"], _INT64)]
    inputs += [_value(f"past.{name}", ["batch", 1, "past", WIDTH]) for name in CACHE[:2]]
    outputs = [_value("logits", ["batch", "sequence", WORDS])]
    outputs += [_value(f"present.{name}", ["batch", 1, "total", WIDTH]) for name in CACHE[:2]]
    return _model(nodes, inputs, outputs, **weights)


def decoder_inputs(sequence: int, past: int) -> dict:
    cache = np.zeros((past, WIDTH), np.float32)
    return {"tokens": np.arange(sequence) % WORDS, **{f"past.{name}": cache for name in CACHE}}


def with_stall(model: bytes) -> bytes:
    """Add the input `margins` and the node `stall`, which is slow if the margins are wide."""
    proto = onnx.load_from_string(model)
    graph = proto.graph
    graph.input.append(_value("margins", [2], _INT64))
    graph.initializer.append(numpy_helper.from_array(np.float32([1]), "stall.start"))
    graph.initializer.append(numpy_helper.from_array(np.int64([0]), "stall.position"))
    graph.node.append(_node("Pad", ["stall.start", "margins"], "stall"))
    graph.node.append(_node("Gather", ["stall", "stall.position"], "stall.end"))
    graph.output.append(_value("stall.end", [1]))
    return proto.SerializeToString()


def stall_inputs(width: int = 0) -> dict:
    return {"margins": np.int64([0, width])}
