"""The installed ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from opscope._backends.subclassing import Unrecorded
from opscope._capture.machine import physical_cores
from opscope._capture.self_check import Runtime, libraries_of
from opscope._errors import MissingRuntimeError

try:
    import onnxruntime as ort
    from onnxruntime.capi import onnxruntime_pybind11_state as _extension

    # Import the class from its defining module, because applications replace `ort.InferenceSession`
    # with wrappers.
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
except ImportError as error:
    raise MissingRuntimeError(
        f"ONNX Runtime cannot be imported ({error}): pip install 'opscope[onnxruntime]'"
    ) from error

__all__ = [
    "LEVELS",
    "RUNTIME",
    "InferenceSession",
    "StockSession",
    "has_global_pool",
    "ort",
    "threads_for",
]

LEVELS = ("native",)
_RELEASE = tuple(map(int, ort.__version__.split(".")[:2]))
RUNTIME = Runtime(
    name="onnxruntime",
    version=ort.__version__,
    module="onnxruntime",
    canaries="opscope._backends.onnxruntime.canaries",
    libraries=libraries_of(_extension, Path(_extension.__file__).parent),
)


class StockSession(Unrecorded, InferenceSession):  # type: ignore[misc]
    pass


def has_global_pool() -> bool:
    """Whether the application has called `set_global_thread_pool_sizes`.

    The runtime has no query for this. But with a global pool, it refuses a session that wants its
    own threads, and it does so before it reads the model.
    """
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        _extension.InferenceSession(options, b"", False, False)
    except Exception as error:
        return "use_per_session_threads" in str(error)
    return False


def threads_for(session_options: Any) -> int | None:
    """Return how many threads a session with these options uses.

    By default, the runtime starts a thread for each core of the machine, whatever a container's
    limit is. Return None for a session on the global pool, whose size the runtime does not reveal.
    """
    if not getattr(session_options, "use_per_session_threads", True):
        return None
    if session_options.intra_op_num_threads > 0:
        return int(session_options.intra_op_num_threads)
    default = os.environ.get("ORT_INTRA_OP_NUM_THREADS", "") if _RELEASE >= (1, 29) else ""
    return (default.isdecimal() and int(default)) or physical_cores()
