"""The installed TFLite Micro."""

import ctypes
import functools
from pathlib import Path
from typing import Any

from opscope._capture.self_check import Runtime, package_of
from opscope._descriptors import TFLITE_MICRO
from opscope._errors import MissingRuntimeError, OpscopeError
from opscope._interruptions import imported

NAME = TFLITE_MICRO.name
LEVELS = ("native",)
_MODULE = TFLITE_MICRO.packages[0].module

GRAPH_CONSTRUCTOR = (
    "_ZN6tflite5micro21MicroInterpreterGraphC1EPNS0_13TfLiteContextEPKNS_5ModelE"
    "PNS0_14MicroAllocatorEPNS0_22MicroResourceVariablesEPNS0_22MicroProfilerInterfaceE"
)
INVOKE = "_ZN6tflite5micro16MicroInterpreter6InvokeEv"
INPUT = "_ZN6tflite5micro16MicroInterpreter5inputEm"
OUTPUT = "_ZN6tflite5micro16MicroInterpreter6outputEm"


def installed_module() -> Any:
    try:
        return imported(_MODULE)
    except ImportError as error:
        raise MissingRuntimeError(
            f"TFLite Micro cannot be imported ({error}): pip install 'opscope[{NAME}]'"
        ) from error


@functools.cache
def runtime_of(module: Any) -> Runtime:
    return Runtime(
        name=NAME,
        version=package_of(module).__version__,
        module=module,
        canaries="opscope._backends.tflite_micro.canaries",
        libraries=(Path(module._runtime.__file__),),
    )


@functools.cache
def exported(module: Any, symbol: str) -> int:
    try:
        function = ctypes.CDLL(module._runtime.__file__)[symbol]
    except AttributeError:
        raise OpscopeError(f"this build does not export {symbol}") from None
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def new_wrapper(module: Any, content: bytes, arena_bytes: int) -> Any:
    """Return the wheel's C++ wrapper object, which owns the interpreter and its arena."""
    return module.Interpreter.from_bytes(content, arena_size=arena_bytes)._interpreter
