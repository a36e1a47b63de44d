"""The installed TFLite runtimes, which share one Python interface."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from opscope import _native
from opscope._backends.wrapping import Unrecorded
from opscope._capture.self_check import Runtime, libraries_of, package_of
from opscope._descriptors import TFLITE
from opscope._errors import MissingRuntimeError
from opscope._interruptions import imported

LEVELS = ("native", "builtin")
_PACKAGE_NAMES = {package.module: package.name for package in TFLITE.packages}


def preferred_module() -> Any:
    causes = []
    for name, package in _PACKAGE_NAMES.items():
        try:
            return imported(name)
        except ImportError as error:
            if error.name not in (name, name.partition(".")[0]):
                causes.append(f" ({package}: {error})")
    raise MissingRuntimeError(
        f"no TFLite runtime can be imported{''.join(causes)}: pip install 'opscope[tflite]'"
    )


@functools.cache
def runtime_of(module: Any) -> Runtime:
    package = package_of(module)
    return Runtime(
        name=_PACKAGE_NAMES[module.__name__],
        version=getattr(package, "__version__", "unknown"),
        module=module,
        canaries="opscope._backends.tflite.canaries",
        libraries=libraries_of(module._interpreter_wrapper, Path(package.__path__[0])),
    )


def watch_libraries(module: Any) -> int:
    """Watch XNNPACK in the libraries of this runtime's package (native/tflite/xnnpack_entry.h)."""
    return _native.watch_xnnpack_in(package_of(module).__path__[0])


@functools.cache
def claim_libraries(module: Any) -> None:
    """Keep the embedded recorder away from this runtime, so that no model is recorded twice."""
    if _native.HAS_HOOKS and _native.is_preloaded():
        watch_libraries(module)


@functools.cache
def compiled_runtime_of(module: Any) -> Runtime:
    """For LiteRT's module `compiled_model`."""
    runtime = runtime_of(imported(f"{module.__package__}.interpreter"))
    return replace(
        runtime,
        module=module,
        canaries="opscope._backends.tflite.compiled_canaries",
        libraries=(Path(module._cm.__file__), *runtime.libraries),
    )


@functools.cache
def stock_class(module: Any) -> Any:
    return type("Interpreter", (Unrecorded, module.Interpreter), {})
