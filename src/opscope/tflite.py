"""A drop-in replacement for TFLite's `interpreter` module. Its interpreters are recorded.

The runtime is the first of ai-edge-litert, tflite-runtime and TensorFlow that is installed.
With ai-edge-litert it also has `CompiledModel`.
"""

import sys as _sys
import typing as _typing

from opscope._backends.tflite.dropin import PLANS as _PLANS
from opscope._backends.tflite.runtime import preferred_module as _preferred_module
from opscope._backends.wrapping import Subclasses as _Subclasses
from opscope._interruptions import imported as _imported

_runtimes = [_preferred_module()]
if _runtimes[0].__name__.startswith("tensorflow."):
    _runtimes.append(_sys.modules["tensorflow"].lite)

Interpreter = _Subclasses(_runtimes[0], _PLANS["Interpreter"], __name__).recorded_class


def _compiled_model_class() -> _typing.Any:
    try:
        module = _imported("ai_edge_litert.compiled_model")
    except ImportError as error:
        raise AttributeError(f"CompiledModel needs ai-edge-litert 1.4 or later: {error}") from None
    return _Subclasses(module, _PLANS["CompiledModel"], __name__).recorded_class


def __getattr__(name: str) -> _typing.Any:
    # Made on first use, because LiteRT's module for it imports more than an Interpreter needs.
    if name == "CompiledModel":
        return globals().setdefault(name, _compiled_model_class())
    return getattr(next((part for part in _runtimes if hasattr(part, name)), _runtimes[0]), name)


def __dir__() -> list[str]:
    return sorted({name for part in _runtimes for name in dir(part)})


__all__ = [name for name in __dir__() if not name.startswith("_")]
