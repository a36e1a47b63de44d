"""Loads a model as an engine on the device. An ONNX model is built, or found in the cache."""

import ctypes
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from opscope._backends.model_file import ModelFile
from opscope._backends.tensorrt.builder import build_plan
from opscope._backends.tensorrt.cache import Cache, default_folder
from opscope._backends.tensorrt.cache_key import cache_key
from opscope._backends.tensorrt.cuda import (
    Device,
    DeviceMemoryError,
    OnDevice,
    checked,
    cudart,
    failure,
    open_device,
)
from opscope._backends.tensorrt.external_weights import weight_files
from opscope._backends.tensorrt.options import Options
from opscope._backends.tensorrt.plugins import load_plugins
from opscope._backends.tensorrt.progress import Progress, run_with_progress
from opscope._backends.tensorrt.runtime import (
    logged_errors,
    logger_for,
    runtime_name,
    tensorrt_module,
)
from opscope._descriptors import ENGINE
from opscope._errors import OpscopeError, UsageError
from opscope._inputs import listing
from opscope._log import logger

# The position of the four version numbers in a plan. NVIDIA does not guarantee this position, and
# some engines do load in other versions. So these bytes are used only to word an error.
_VERSION_BYTES = slice(24, 28)


@dataclass
class LoadedEngine:
    """Contexts must be freed before `engine`, and `engine` before `runtime`."""

    trt: Any
    engine: Any
    runtime: Any
    device: Device
    on_device: OnDevice
    cache: str | None  # "hit", "miss" or "off". None if the model was already an engine.


def scratch_bytes(engine: Any) -> int:
    """The device memory that a run needs for its tensors, at the largest shapes."""
    if hasattr(engine, "device_memory_size_v2"):
        return int(engine.device_memory_size_v2)
    return int(engine.device_memory_size)  # TensorRT 10.0.


def start_runtime(trt: Any, device: Device) -> Any:
    """Create TensorRT's Runtime. This also makes `device` the current device of this thread."""
    checked(cudart().cudaSetDevice(device.number), f"use device {device.number}")
    with logged_errors() as errors:
        try:
            runtime = trt.Runtime(logger_for(trt))
        except TypeError:  # Some bindings raise this for a null pointer.
            runtime = None
    if runtime is None or any("createInferRuntime" in error for error in errors):
        # Other bindings wrap the null pointer in an object, which crashes when it is used or freed.
        # So leak that object.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runtime))
        advice = f"Install a TensorRT that suits the driver, which has CUDA {device.driver_version}"
        raise failure("start TensorRT", errors, advice)
    return runtime


class _Loader:
    def __init__(
        self, trt: Any, device: Device, model: ModelFile, options: Options, progress: Progress
    ) -> None:
        self._trt, self._device, self._model = trt, device, model
        self._options, self._progress = options, progress
        self._runtime = start_runtime(trt, device)
        self._runtime.engine_host_code_allowed = options.allow_host_code
        self._on_device = OnDevice.current()
        self._plugin_hashes = load_plugins(trt, options.plugins)
        self._content = model.content()

    def load(self) -> LoadedEngine:
        if self._model.format == ENGINE:
            return self._deserialise(memoryview(self._content), None)
        weights = weight_files(self._model, self._content)
        folder = default_folder() if self._options.cache is True else self._options.cache or None
        with closing(Cache(folder)) as cache:
            if not cache.is_on:
                return self._deserialise(self._build(), "off")
            return self._load_through_cache(cache, weights)

    def _load_through_cache(self, cache: Cache, weights: list[Path]) -> LoadedEngine:
        setting = self._trt, self._device, self._options
        current_key = partial(cache_key, *setting, self._content, weights, self._plugin_hashes)
        key = current_key()
        plan = cache.read(key)
        if loaded := self._load_cached(plan):
            return loaded
        with cache.locked(key, self._progress):
            if (newer := cache.read(key)) != plan and (loaded := self._load_cached(newer)):
                return loaded
            plan = self._build()
            # The parser reads external weights itself, and they may have changed since the key was
            # computed. Cache the plan only if the key is still the same.
            if cache.is_on and (not weights or current_key() == key):
                cache.write(key, plan)
        return self._deserialise(plan, "miss" if cache.is_on else "off")

    def _load_cached(self, plan: memoryview | None) -> LoadedEngine | None:
        try:
            return None if plan is None else self._deserialise(plan, "hit")
        except DeviceMemoryError:
            raise
        except OpscopeError as error:
            logger.info("a cached engine is built again: %s", error)
            return None

    def _build(self) -> memoryview:
        phase = f"Building an engine from {self._model}"
        self._progress.start(phase)
        plan = build_plan(
            self._trt, self._model, self._content, self._options, self._device, self._progress
        )
        self._progress.finish(phase)
        return plan

    def _deserialise(self, plan: memoryview, cache: str | None) -> LoadedEngine:
        with logged_errors() as errors:
            engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise failure(f"load the engine of {self._model}", errors, self._advice(plan, errors))
        return LoadedEngine(self._trt, engine, self._runtime, self._device, self._on_device, cache)

    def _advice(self, plan: memoryview, errors: list[str]) -> str:
        name, version = runtime_name(self._trt), self._trt.__version__
        if self._model.format != ENGINE:
            return f"Check that {name} {version} supports the {self._device.name} and its driver"
        if any("HostCodeAllowed" in error for error in errors):
            return "It brings a runtime of its own: if you trust it, set 'allow_host_code' to True"
        built_by = plan[_VERSION_BYTES].tolist()
        if len(built_by) == 4 and list(map(str, built_by[:3])) != version.split(".")[:3]:
            return (
                f"It was built by version {'.'.join(map(str, built_by))}, and this is {name} "
                f"{version}: build it again, or load the ONNX model with backend='tensorrt'"
            )
        return (
            f"Check that it is whole, that it was built for the {self._device.name}, "
            "and that the option 'plugins' has the libraries that it needs"
        )


def load_engine(model: ModelFile, options: Options) -> LoadedEngine:
    """Load or build the engine. The calling thread's current device does not change."""
    if model.format == ENGINE and options.for_building:
        raise UsageError(
            f"{model} is an engine already, so {listing(options.for_building)} cannot change it: "
            "leave that out, or load the ONNX model"
        )
    trt = tensorrt_module()
    device = open_device(options.device)
    return run_with_progress(lambda progress: _Loader(trt, device, model, options, progress).load())
