"""A drop-in replacement for the `onnxruntime` module. Its sessions are recorded."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from opscope._backends.onnxruntime.dropin import PLAN as _PLAN
from opscope._backends.onnxruntime.runtime import installed_module as _installed_module
from opscope._backends.wrapping import Subclasses as _Subclasses

InferenceSession = _Subclasses(_installed_module(), _PLAN, __name__).recorded_class
_runtime = _importlib.import_module("onnxruntime")

__all__ = [name for name in dir(_runtime) if not name.startswith("_")]


def __getattr__(name: str) -> _typing.Any:
    # With a `__path__`, Python would treat this module as a package, and would load the runtime's
    # submodules a second time.
    if name == "__path__":
        raise AttributeError(name)
    if not hasattr(_runtime, name) and name.isidentifier() and _find_spec(f"onnxruntime.{name}"):
        return _importlib.import_module(f"onnxruntime.{name}")
    return getattr(_runtime, name)


def __dir__() -> list[str]:
    return dir(_runtime)
