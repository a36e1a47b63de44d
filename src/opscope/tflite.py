"""A drop-in replacement for TFLite's `interpreter` module. Its interpreters are recorded.

The runtime is the first of ai-edge-litert, tflite-runtime and TensorFlow that is installed.
"""

import sys as _sys
import typing as _typing

from opscope._backends.tflite.dropin import PLAN as _PLAN
from opscope._backends.tflite.runtime import preferred_module as _preferred_module
from opscope._backends.wrapping import Subclasses as _Subclasses

_runtimes = [_preferred_module()]
if _runtimes[0].__name__.startswith("tensorflow."):
    _runtimes.append(_sys.modules["tensorflow"].lite)

Interpreter = _Subclasses(_runtimes[0], _PLAN, __name__).recorded_class


def __getattr__(name: str) -> _typing.Any:
    return getattr(next((part for part in _runtimes if hasattr(part, name)), _runtimes[0]), name)


def __dir__() -> list[str]:
    return sorted({name for part in _runtimes for name in dir(part)})


__all__ = [name for name in __dir__() if not name.startswith("_")]
