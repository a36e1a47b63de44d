"""What opscope needs to know of ONNX Runtime.

A process can hold several imports of it, even of different builds. So these functions take
`module`, which is the module that defines the runtime's Python classes. Its C++ classes are in
`module.C`.
"""

import functools
import os
from pathlib import Path
from typing import Any

from opscope._capture.machine import physical_cores
from opscope._capture.self_check import Runtime, libraries_of, package_of
from opscope._descriptors import ONNXRUNTIME
from opscope._errors import MissingRuntimeError
from opscope._interruptions import failures, imported
from opscope._profile.model_info import RuntimeOptions

LEVELS = ("native",)


def installed_module() -> Any:
    # Use the defining module, because applications replace `ort.InferenceSession` with wrappers.
    try:
        imported(ONNXRUNTIME.name)
        return imported(ONNXRUNTIME.packages[0].module)
    except ImportError as error:
        raise MissingRuntimeError(
            f"ONNX Runtime cannot be imported ({error}): pip install 'opscope[onnxruntime]'"
        ) from error


@functools.cache
def runtime_of(module: Any) -> Runtime:
    package = package_of(module)
    extension = package.capi.onnxruntime_pybind11_state
    return Runtime(
        name=ONNXRUNTIME.name,
        version=package.__version__,
        module=module,
        canaries="opscope._backends.onnxruntime.canaries",
        libraries=libraries_of(extension, Path(extension.__file__).parent),
    )


def has_global_pool(module: Any) -> bool:
    """Whether the application has called `set_global_thread_pool_sizes`.

    The runtime has no query for this. But with a global pool, it refuses a session that wants its
    own threads, and it does so before it reads the model.
    """
    options = module.C.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        module.C.InferenceSession(options, b"", False, False)
    except failures(Exception) as error:
        return "use_per_session_threads" in str(error)
    return False


def threads_for(module: Any, session_options: Any) -> int | None:
    """Return how many threads a session with these options uses.

    By default, the runtime starts a thread for each core of the machine, whatever a container's
    limit is. Return None for a session on the global pool, whose size the runtime does not reveal.
    """
    if not getattr(session_options, "use_per_session_threads", True):
        return None
    if session_options.intra_op_num_threads > 0:
        return int(session_options.intra_op_num_threads)
    release = tuple(map(int, runtime_of(module).version.split(".")[:2]))
    default = os.environ.get("ORT_INTRA_OP_NUM_THREADS", "") if release >= (1, 29) else ""
    return (default.isdecimal() and int(default)) or physical_cores()


def options_of(session_options: Any) -> RuntimeOptions:
    try:
        spins = session_options.get_session_config_entry("session.intra_op.allow_spinning") != "0"
    except failures(Exception):  # The runtime raises for an entry that is not set.
        spins = True
    level = int(session_options.graph_optimization_level)
    return {
        "optimization": {0: "off", 1: "basic", 2: "extended"}.get(level, "all"),
        "spinning": "on" if spins else "off",
        "arena": "on" if session_options.enable_cpu_mem_arena else "off",
    }
