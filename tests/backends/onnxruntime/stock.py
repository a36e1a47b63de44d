"""Stock ONNX Runtime, as the measure of what we do. Importing this skips where it is absent."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import fetched_model

ort = pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")

import opscope.onnxruntime as dropin  # noqa: E402
from tests.models import onnx_models as models  # noqa: E402

__all__ = ["dropin", "models", "onnx", "ort"]

CPU = "CPUExecutionProvider"
X = np.float32([1, -2, 3, -4])
CHAIN = ["first", "second", "y"]
PARALLEL = {"execution_mode": ort.ExecutionMode.ORT_PARALLEL, "inter_op_num_threads": 3}
UNOPTIMISED = {"graph_optimization_level": ort.GraphOptimizationLevel.ORT_DISABLE_ALL}


def ocr_model(name):
    path = str(fetched_model(f"{name}.onnx"))
    if name != "ocr_turn" and tuple(map(int, ort.__version__.split(".")[:2])) < (1, 18):
        pytest.skip("this runtime is too old for the model")
    return path


def session_options(**attributes):
    """By default with one thread, and silent about the failures that tests provoke."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    for name, value in ({"intra_op_num_threads": 1, "log_severity_level": 4} | attributes).items():
        setattr(options, name, value)
    return options


def stock_session(model, **attributes):
    return ort.InferenceSession(model, session_options(**attributes), [CPU])


def recorded_session(model, recording=None, **attributes):
    return dropin.InferenceSession(model, session_options(**attributes), [CPU], recording=recording)


def rows(count):
    return np.tile(X, (count, 1))


def minilm(tokens):
    """The model's path, and a feed."""
    ids = np.random.default_rng(tokens).integers(1000, 20000, (1, tokens))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    return str(fetched_model("minilm.onnx")), feed


def bits(value):
    """An output as plain data, equal only to that of an output with the very same bits."""
    if isinstance(value, list | tuple):
        return [bits(item) for item in value]
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.shape,
            value.tolist() if value.dtype == object else value.tobytes(),
        )
    return value


def outcome(call, *arguments):
    """The bits of what a call returns, or the type and text of what it raises."""
    try:
        return bits(call(*arguments))
    except Exception as error:
        return type(error), str(error)


def profiling(folder):
    return {"enable_profiling": True, "profile_file_prefix": str(folder / "profile")}


def profiled_kernels(path):
    """From the runtime's own profile, by start: name, type, index, provider and inputs."""
    events = json.loads(Path(path).read_text())
    events = [event for event in events if event["name"].endswith("_kernel_time")]
    # It counts whole microseconds, and writes an event as it ends. So of two that start together
    # the earlier comes first, unless the other is its parent.
    events.sort(key=lambda e: (e["ts"], e["args"]["op_name"] not in ("If", "Loop", "Scan")))
    numpy_names = {"float": "float32", "double": "float64"}
    return [
        (
            event["name"].removesuffix("_kernel_time"),
            event["args"]["op_name"],
            int(event["args"]["node_index"]),
            event["args"]["provider"],
            [
                (numpy_names.get(dtype, dtype), tuple(shape))
                for tensor in event["args"]["input_type_shape"]
                for dtype, shape in tensor.items()
            ],
        )
        for event in events
    ]


def recorded_kernels(profile):
    """The same of every run in one of our profiles."""
    operators = (event.operator for run in profile.runs for event in run.events)
    return [
        (
            op.name.split("#")[0],
            op.op_type,
            op.index,
            op.placement,
            [(str(spec.dtype), spec.shape) for spec in op.inputs],
        )
        for op in operators
    ]


def counts(profile):
    return {op.name: op.time.count for op in profile.operators}
