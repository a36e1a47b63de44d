"""The backends that one suite runs over. Their small models are twins in names and arithmetic."""

import importlib
import importlib.util
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import opscope

X = np.array([[1, -2, 3, -4]], np.float32)
Y = np.abs(X) * X  # What `chain` makes of it.
CHAIN = ["first", "second", "y"]


@dataclass(frozen=True)
class Backend:
    name: str
    suffix: str
    packages: tuple  # Any one of them will do.
    models_module: str
    level: str = "native"
    timed_on: str = "host"  # On a device, a run whose operators are timed is marked as sampled.
    lacks: Mapping[str, str] = field(default_factory=dict)  # Of what tests `need`, with why.
    arguments: Mapping[str, object] = field(default_factory=dict)  # For every Session.
    stand_in: str | None = None  # The module whose `installed()` takes the device's place.

    @property
    def key(self):
        return f"{self.name}-stand-in" if self.stand_in else self.name

    def has(self, feature):
        return feature not in self.lacks

    def skip_what_it_lacks(self, test):
        for mark in test.iter_markers("needs"):
            if reason := self.lacks.get(*mark.args):
                pytest.skip(f"{self.name}: {reason}")

    @property
    def rows(self):
        """How many of X's rows a test gives `chain` when it wants a shape other than the first."""
        return 3 if self.has("resizing") else 1

    @property
    def models(self):
        return importlib.import_module(self.models_module)

    def session(self, model="chain", **recording):
        content = getattr(self.models, model)()
        if self.timed_on == "device":
            recording.setdefault("sample_every", 1)
        return self.open(content, threads=1, recording=opscope.Recording(**recording))

    def open(self, model, **arguments):
        device = importlib.import_module(self.stand_in).installed if self.stand_in else nullcontext
        with device():
            return opscope.Session(model, **{**self.arguments, **arguments})


ONNX = Backend("onnxruntime", ".onnx", ("onnxruntime",), "tests.models.onnx_models")
TFLITE = Backend(
    "tflite",
    ".tflite",
    ("ai_edge_litert", "tflite_runtime", "tensorflow"),
    "tests.models.tflite_models",
)
MICRO = Backend(
    "tflite-micro",
    ".tflite",
    ("tflite_micro",),
    "tests.models.tflite_micro_models",
    lacks={
        "own_format": "it is not the default for TFLite files",
        "resizing": "its shapes are fixed when it loads",
        "strings": "it has no strings",
        "bounds_check": "it gives the reason for a failed run only on standard error",
        "threads": "it runs on one thread",
        "drop_in": "it has no drop-in class",
    },
    arguments={"backend": "tflite-micro"},
)
BACKENDS = {backend.name: backend for backend in (ONNX, TFLITE, MICRO)}

TENSORRT = Backend(
    "tensorrt",
    ".onnx",
    ("tensorrt", "tensorrt_rtx"),
    "tests.models.onnx_models",
    level="builtin",
    timed_on="device",
    lacks={
        "own_format": "it is not the default for ONNX files",
        "plain_loading": "it builds an engine, which has its own tests",
        "node_operators": "its operators are fused layers, without the types or inputs of nodes",
        "nesting": "it reports a loop's or a branch's layers with no parent",
        "strings": "it has no strings",
        "bounds_check": "its Gather gives zeros for an index that is out of bounds",
        "threads": "the work is the GPU's",
        "fork": "CUDA does not outlive a fork",
        "drop_in": "it has no drop-in class",
    },
    arguments={"backend": "tensorrt", "options": {"free_dimensions": (1, 1, 512)}},
)
TENSORRT_STAND_IN = replace(
    TENSORRT, packages=("tensorrt_rtx",), stand_in="tests.backends.tensorrt.stand_in"
)
# tests/session runs over these. Other folders' tests run over BACKENDS.
SESSION_BACKENDS = {each.key: each for each in (*BACKENDS.values(), TENSORRT_STAND_IN, TENSORRT)}


def installed(backend):
    if not any(map(importlib.util.find_spec, backend.packages)):
        pytest.skip(f"{backend.name} is not installed")
    return backend


def model_nodes(items):
    """The nodes behind operators, or behind events' operators, without XNNPACK's partitions."""
    operators = (getattr(item, "operator", item) for item in items)
    named = (op for op in operators if op.op_type != "TfLiteXNNPackDelegate")
    return [name for op in named for name in (op.sources if op.timed_on == "device" else [op.name])]


def operator_named(profile, name):
    (found,) = [op for op in profile.operators if op.name == name]
    return found


def loop_inputs(trips):
    return {"trips": np.array(trips, np.int64), "x": np.zeros(4, np.float32)}


def check_key(backend):
    """The key of the backend's native self-check in `self_check._outcomes`."""
    runtime = importlib.import_module(f"opscope._backends.{backend.name}.runtime")
    module = runtime.installed_module() if backend is ONNX else runtime.preferred_module()
    return runtime.runtime_of(module).libraries[0], "native"
