"""The runtimes behind Session. Each is imported only when a model needs it."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from opscope._backends.model_file import ModelFile
from opscope._capture.capture import Capture
from opscope._capture.settings import Settings
from opscope._errors import OpscopeError, UsageError
from opscope._inputs import InputRules, listing
from opscope._native import Runner

# Each module has `OPTIONS`, the keys that it takes, and `open_model`.
BACKENDS = {
    "onnxruntime": "opscope._backends.onnxruntime.backend",
    "tflite": "opscope._backends.tflite.backend",
    "tflite-micro": "opscope._backends.tflite_micro.backend",
    "tensorrt": "opscope._backends.tensorrt.backend",
}


@dataclass(frozen=True)
class Opened:
    rules: InputRules
    runner: Runner
    capture: Capture
    reset_state: Callable[[], None]


def open_backend(
    name: str | None,
    model: ModelFile,
    threads: int | None,
    options: Mapping[str, Any],
    settings: Settings,
) -> Opened:
    if name is not None and name not in list(BACKENDS):
        raise UsageError(f"there is no backend {name!r}: choose from {listing(BACKENDS)}")
    name = model.backend(name)
    backend = importlib.import_module(BACKENDS[name])
    if unknown := [key for key in options if key not in backend.OPTIONS]:
        raise UsageError(
            f"{name} has no option {listing(unknown)}: its options are {listing(backend.OPTIONS)}"
        )
    try:
        opened: Opened = backend.open_model(model, threads, options, settings)
    except OpscopeError:
        raise
    except Exception as error:
        raise OpscopeError(
            f"{name} cannot load {model}: {str(error).strip() or type(error).__name__} "
            "(check that the file is whole, and that this version of the runtime supports it)"
        ) from error
    return opened
