"""The TensorRT backend of Session.

engine.py loads or builds the engine. Each run executes in a lane (lane.py), which `TensorRtRunner`
(_binding/tensorrt.pxi) takes from the session's pool (lanes.py). TensorRT reports layer times
through its public API, so this backend has no hook.
"""

import time
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any

from opscope import _native
from opscope._backends.model_file import ModelFile
from opscope._backends.opened import OpenedModel
from opscope._backends.tensorrt.cuda import cudart
from opscope._backends.tensorrt.engine import LoadedEngine, load_engine, scratch_bytes
from opscope._backends.tensorrt.lanes import Lanes
from opscope._backends.tensorrt.options import OPTIONS, parse_options
from opscope._backends.tensorrt.runtime import runtime_name
from opscope._capture.capture import SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, start_capture
from opscope._capture.settings import Settings
from opscope._descriptors import TENSORRT
from opscope._profile.dimensions import declared_axes

__all__ = ["OPTIONS", "open_model"]


def _session_info(
    model: ModelFile, loaded: LoadedEngine, lanes: Lanes, settings: Settings
) -> SessionInfo:
    device = loaded.device
    return SessionInfo(
        model_info(model.source, settings.name),
        TENSORRT,
        runtime_name(loaded.trt),
        loaded.trt.__version__,
        threads=None,  # The GPU does the work.
        details={
            "device": device.name,
            "device_number": device.number,
            "compute_capability": "{}.{}".format(*device.compute_capability),
            "cuda_driver": device.driver_version,
            "engine_cache": loaded.cache,
        },
        dimensions={each.name: declared_axes(each.shape) for each in lanes.tensors.inputs},
    )


def open_model(
    model: ModelFile, threads: int | None, options: Mapping[str, Any], settings: Settings
) -> OpenedModel:
    started = time.perf_counter_ns()
    loaded = load_engine(model, parse_options(options))
    lanes = Lanes(cudart(), loaded)
    load_ns = time.perf_counter_ns() - started
    try:
        builtin = partial(lanes.time_layers, partial(allocate, TENSORRT, settings))
        capture = start_capture(
            _session_info(model, loaded, lanes, settings), settings, {"builtin": builtin}
        )
        capture.note(load_ns, (tensor.name for tensor in lanes.tensors.inputs))
        runner = _native.TensorRtRunner(
            capture.recorder, lanes, capture.level == "builtin", scratch_bytes(loaded.engine)
        )
    except BaseException:
        lanes.close()
        raise
    # The session and each run in flight hold the runner. So the lanes close after the last of them.
    weakref.finalize(runner, lanes.close).atexit = False
    # An engine keeps no state between runs.
    return OpenedModel(lanes.tensors.rules, runner, capture, reset_state=lambda: None)
