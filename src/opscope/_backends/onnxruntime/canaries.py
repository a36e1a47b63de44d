"""The self-check: learn the layout on two canaries, then prove the real hook on one of them."""

from pathlib import Path
from typing import Any

import numpy as np

from opscope import _native
from opscope._backends.onnxruntime.runtime import has_global_pool
from opscope._capture.canary_record import canary_recorder
from opscope._capture.self_check import expect

_MODEL = Path(__file__).with_name("canary.onnx")  # From scripts/make_canaries.py.
_X = np.array([1, -2, 3], np.float32)
_CPU = "CPUExecutionProvider"
# Holds the canaries of failed attempts, which stale data on the heap made ambiguous. If they were
# freed, the next attempt's canaries would get the same addresses.
_failed_canaries: list[Any] = []


def _canary(module: Any) -> Any:
    """Return a C++ session, because the application may have wrapped the Python class."""
    options = module.C.SessionOptions()
    options.graph_optimization_level = module.C.GraphOptimizationLevel.ORT_DISABLE_ALL
    if has_global_pool(module):
        options.use_per_session_threads = False
    else:
        options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    # This makes the runtime pass its C API to our extension module.
    options.register_custom_ops_library(_native.__file__)
    canary = module.C.InferenceSession(options, _MODEL.read_bytes(), False, False)
    canary.initialize_session([_CPU], [{}], set())
    return canary


def _run(canary: Any, flag: bool, options: Any) -> None:
    (y,) = canary.run(["y"], {"x": _X, "flag": np.array(flag)}, options)
    expect("outputs", y.tolist(), [1, 2, 3] if flag else [-1, -2, -3])


def _learn(module: Any, first: Any, second: Any) -> "_native.OnnxRuntimeLayout":
    _failed_canaries.extend((first, second))
    layout = _native.OnnxRuntimeLayout.learn(
        first, second, lambda options: _run(first, True, options), module.C.RunOptions()
    )
    _failed_canaries.clear()
    return layout


def check(module: Any, level: str) -> "_native.OnnxRuntimeLayout":
    canary = _canary(module)
    layout = _learn(module, _canary(module), canary)
    recorder = canary_recorder()
    _native.OnnxRuntimeKernels(layout, canary).attach(recorder)

    recorder.record(_run, (canary, True, None), None)
    options = module.C.RunOptions()
    with recorder.begin_elsewhere(None, layout.run_key(options)):
        _run(canary, False, options)

    layout.judge_canary(recorder)
    del canary
    expect("hooks left after its end", recorder.hook_count, 0)
    return layout
