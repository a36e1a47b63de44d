"""How LiteRT's CompiledModel is recorded; see _backends/wrapping.py.

It takes no delegate of ours, so the hook enters through XNNPACK (native/tflite/xnnpack_entry.h).
"""

import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opscope import _native
from opscope._backends.tflite import compiled_canaries  # noqa: F401  See `Runtime.canaries`.
from opscope._backends.tflite.attachment import new_hook
from opscope._backends.tflite.delegates import keep_alive
from opscope._backends.tflite.runtime import LEVELS, claim_libraries, compiled_runtime_of
from opscope._backends.wrapping import Plan, WrappedClass, Wrapper
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, start_capture
from opscope._capture.self_check import checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE
from opscope._errors import OpscopeError
from opscope._interruptions import failures
from opscope._native import Call
from opscope._profile.dimensions import declared_axes

_NO_BYTES = np.dtype([])  # An array of this type has a shape, and takes no memory.


def _details(inner: Any, key: str, side: str) -> dict[str, Any]:
    """Describe a signature's inputs or outputs by name. LiteRT 1.4 cannot, and so has none."""
    try:
        return dict(getattr(inner, f"Get{side}TensorDetails")(key))
    except failures(Exception):
        return {}


class _Recorded:
    """The recording of one model. It must hold nothing that keeps the runtime's C++ model alive."""

    def __init__(self, module: Any, settings: Settings) -> None:
        claim_libraries(module)
        self._module, self._settings = module, settings
        self.hook = new_hook(partial(compiled_runtime_of, module), settings)
        self.signatures: list[str] = []
        self._input_names: dict[str, list[str]] = {}  # By signature.
        self._buffer_shapes = _native.ObjectTable()
        self.model_shapes: dict[str, dict[str, Any]] = {}  # By signature, until the next resize.

    @property
    def attachment(self) -> "_Recorded":
        return self

    def _hook(self, level: str) -> _native.Recorder:
        layout = checked_layout(compiled_runtime_of(self._module), level)
        if self.hook is None:
            raise MemoryError  # The self-check passed, so the hook could not be allocated.
        if not self.hook.library:
            raise OpscopeError("XNNPACK takes no part in this CompiledModel")
        if layout and layout["library"] != self.hook.library:
            raise OpscopeError("this CompiledModel runs in another library than the self-check")
        recorder = allocate(TFLITE, self._settings, self.hook.model_size())
        self.hook.start(recorder, layout)
        return recorder

    def _tensors(self, inner: Any, side: str) -> Iterator[tuple[str, int, int, list[int]]]:
        """Yield the name, subgraph, index and declared shape of each tensor that the hook finds."""
        for key in self.signatures:
            for name, tensor in _details(inner, key, side).items():
                if self.hook and (found := self.hook.find_tensor(tensor["index"], tensor["name"])):
                    yield name, found[0], tensor["index"], found[1]

    def _start_capture(self, inner: Any, model: Any, call: Call) -> Capture:
        for signature in map(inner.GetSignatureByIndex, range(inner.GetNumSignatures())):
            self.signatures.append(signature["key"])
            self._input_names[signature["key"]] = list(signature["inputs"])
        if self.hook is not None:
            for _, subgraph, tensor, _ in self._tensors(inner, "Output"):
                self.hook.note_result(subgraph, tensor)
        runtime = compiled_runtime_of(self._module)
        options = call.get(3, "options")
        accelerators = getattr(options, "hardware_accelerators", call.get(1, "hardware_accel"))
        # Asking for `cpu_options` would add them to the application's options.
        cpu = getattr(options, "_cpu_options", None)
        inputs = self._tensors(inner, "Input")
        session_info = SessionInfo(
            model_info(model, self._settings.name),
            TFLITE,
            runtime.name,
            runtime.version,
            1 if options is None else getattr(cpu, "num_threads", 0) or None,
            dimensions={name: declared_axes(shape) for name, _, _, shape in inputs},
            graph_variant=repr(("CompiledModel", accelerators, getattr(cpu, "kernel_mode", None))),
            options={"xnnpack": "on"} if self.hook and self.hook.library else {},
        )
        attempts = {level: partial(self._hook, level) for level in LEVELS}
        return start_capture(session_info, self._settings, attempts)

    def start(self, inner: Any, model: Any, call: Call, load_ns: int) -> None:
        try:
            self.capture = self._start_capture(inner, model, call)
        except failures(Exception) as error:
            self.capture = capture_nothing(TFLITE, self._settings, error)
        self.capture.note(load_ns, [name for each in self._input_names.values() for name in each])
        if self.hook is not None and self.capture.level not in LEVELS:
            self.hook.set_attached(False)
        self.hook = None  # The C++ model keeps it.

    def _shape_of(self, buffer: Any) -> Any:
        shape = self._buffer_shapes.get(buffer)
        if shape is None:
            shape = np.empty(buffer.get_tensor_details()["shape"], _NO_BYTES)
            self._buffer_shapes[buffer] = shape
        return shape

    def _shapes(self, model: Any, key: str, buffers: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """The runtime resizes an input to its buffer. But a buffer of the host's memory is flat."""
        if key not in self.model_shapes:
            self.model_shapes[key] = {
                name: np.empty(tensor["shape"], _NO_BYTES)
                for name, tensor in _details(model._model, key, "Input").items()
            }
        shapes = self.model_shapes[key].copy()
        for name, buffer in buffers if shapes else ():
            shape = self._shape_of(buffer)
            if shape.ndim == shapes[name].ndim:
                shapes[name] = shape
        return shapes

    def run_by_name(self, call: Call) -> Any:
        key, buffers = call.get(0, "signature_key"), call.get(1, "input_map")
        try:
            is_known = key in self._input_names and isinstance(buffers, dict)
            shapes = self._shapes(call.owner, key, buffers.items()) if is_known else None
        except failures(Exception):  # The runtime reports what is wrong with the arguments.
            shapes = None
        return self.capture.recorder.record(call, (), shapes)

    def run_by_index(self, call: Call) -> Any:
        buffers = call.get(1, "input_buffers")
        try:
            key = self.signatures[call.get(0, "signature_index")]
            # Another iterable might be used up.
            listed = buffers if isinstance(buffers, list | tuple) else ()
            shapes = self._shapes(
                call.owner, key, zip(self._input_names[key], listed, strict=False)
            )
        except failures(Exception):
            shapes = None
        return self.capture.recorder.record(call, (), shapes)

    def resize(self, call: Call) -> Any:
        self.model_shapes.clear()
        return call()


def _create(call: Call, settings: Settings) -> Any:
    state = _Recorded(call.wrapping.module, settings)
    started = time.perf_counter_ns()
    made = state.hook.enter_during(call) if state.hook else call()
    load_ns = time.perf_counter_ns() - started
    inner = made._model
    keep_alive(state.hook, inner)
    model = call.get(0, "model_path") or call.get(0, "model_data")
    if isinstance(model, bytes) and b"\0" not in model:  # Every model has a zero, and no path has.
        model = os.fsdecode(model)
    state.start(inner, model, call, load_ns)
    call.wrapping.add(made, inner, state)
    return made


_METHODS = {
    "run_by_name": Wrapper(_Recorded.run_by_name),
    "run_by_index": Wrapper(_Recorded.run_by_index),
    "resize_input_tensor": Wrapper(_Recorded.resize),
}
PLAN = Plan(
    _create, (WrappedClass("CompiledModel", "_model", _METHODS),), ("from_file", "from_buffer")
)
