"""Runs in a row's environment: records a model on one backend, and prints what it found as JSON."""

import ctypes
import json
import platform
import sys
from pathlib import Path

import numpy as np

import opscope
from opscope._capture.self_check import Runtime


def _runtime_and_model(backend: str) -> tuple[Runtime, bytes]:
    if backend == "onnxruntime":
        from opscope._backends.onnxruntime import runtime
        from tests.models import onnx_models

        return runtime.runtime_of(runtime.installed_module()), onnx_models.chain()

    from opscope._backends.tflite.runtime import preferred_module, runtime_of
    from opscope._backends.tflite_micro import runtime as micro
    from tests.models import tflite_models

    if backend == "tflite-micro":
        return micro.runtime_of(micro.installed_module()), tflite_models.chain()
    return runtime_of(preferred_module()), tflite_models.chain()


def main(backend: str) -> None:
    if not Path(opscope.__file__).is_relative_to(sys.prefix):
        sys.exit(f"{opscope.__file__} is not the wheel that was installed")
    runtime, model = _runtime_and_model(backend)
    with opscope.Session(model, backend=backend) as session:
        (y,) = session.run(np.array([[1, -2, 3, -4]], np.float32)).values()
        profile = session.profile()
    if y.tolist() != [[1, -4, 9, -16]]:
        sys.exit(f"the model's answer was {y}")
    (run,) = profile.runs
    found = {
        "runtime": f"{runtime.name} {runtime.version}",
        "build": runtime.build,
        "level": profile.capture,
        "reason": profile.capture_reason,
        "operators": [event.operator.name for event in run.events],
        "python": "{}.{}".format(*sys.version_info),
        "numpy": np.__version__,
        "machine": platform.machine(),
        "jemalloc": hasattr(ctypes.CDLL(None), "mallctl"),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
