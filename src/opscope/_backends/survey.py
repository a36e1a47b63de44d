"""Finds the runtimes that are installed, and the level of capture that each reaches."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from opscope._backends.tensorrt import runtime as tensorrt
from opscope._backends.tflite import runtime as tflite
from opscope._backends.tflite_micro import runtime as micro
from opscope._capture.levels import allocate, cause_of, choose_level
from opscope._capture.machine import physical_cores
from opscope._capture.self_check import Runtime, checked_layout
from opscope._capture.settings import Settings
from opscope._native import Recorder


@dataclass(frozen=True)
class Finding:
    runtime: str
    backend: str
    version: str | None = None  # None if it is installed but cannot be imported.
    tested: bool = False
    capture: str | None = None  # None if it cannot run a model at all.
    reason: str = ""
    default_threads: int | None = None
    device: str | None = None


_Found = tuple[Runtime, Sequence[str], int]  # With its hooked levels and its default threads.


def _onnxruntime() -> _Found:
    module = importlib.import_module("opscope._backends.onnxruntime.runtime")
    return module.RUNTIME, module.LEVELS, physical_cores()


def _tflite(module: str) -> _Found:
    return tflite.runtime_of(importlib.import_module(module)), tflite.LEVELS, 1


def _micro() -> _Found:
    return micro.runtime_of(micro.installed_module()), micro.LEVELS, 1


# The top-level package, the runtime's name, its backend, and how to load it.
_CANDIDATES: list[tuple[str, str, str, Callable[[], _Found]]] = [
    ("onnxruntime", "onnxruntime", "onnxruntime", _onnxruntime),
    *(
        (module.partition(".")[0], name, "tflite", partial(_tflite, module))
        for module, name in tflite.MODULES.items()
    ),
    ("tflite_micro", micro.NAME, micro.NAME, _micro),
]


def _tensorrt(settings: Settings) -> Finding:
    from opscope._backends.tensorrt.cuda import open_device
    from opscope._backends.tensorrt.engine import start_runtime

    found = Finding("tensorrt", "tensorrt")
    try:
        trt = tensorrt.tensorrt_module()
        found = Finding(tensorrt.runtime_name(trt), "tensorrt", trt.__version__)
        device = open_device(0)
        found = replace(found, device=str(device))
        start_runtime(trt, device)
    except Exception as error:
        return replace(found, reason=cause_of(error))
    attempts = {"builtin": partial(allocate, settings, 0)}
    choice = choose_level("tensorrt", settings, attempts, needs_hooks=False)
    return replace(found, capture=choice.level, reason=choice.reason)


def survey(settings: Settings) -> Iterator[Finding]:
    def attempt(runtime: Runtime, level: str) -> Recorder:
        checked_layout(runtime, level)
        return allocate(settings, 0)

    for package, name, backend, load in _CANDIDATES:
        if importlib.util.find_spec(package) is None:
            continue
        try:
            runtime, levels, threads = load()
        except Exception as error:
            yield Finding(name, backend, reason=f"it cannot be imported: {cause_of(error)}")
            continue
        attempts = {level: partial(attempt, runtime, level) for level in levels}
        choice = choose_level(backend, settings, attempts)
        yield Finding(
            name, backend, runtime.version, runtime.is_tested, choice.level, choice.reason, threads
        )
    if any(map(importlib.util.find_spec, tensorrt.MODULES)):
        yield _tensorrt(settings)
