"""Hooks and records a TFLite interpreter. Session and the drop-in class both use this module."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from opscope import _native
from opscope._backends.tflite.delegates import (
    apply_hook,
    has_delegated_nodes,
    libraries_of,
    with_hook_first,
)
from opscope._backends.tflite.runtime import LEVELS, claim_libraries, runtime_of
from opscope._backends.tflite.tensors import dimensions_of, inner_of, results_of
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, levels_to_try, start_capture
from opscope._capture.self_check import Runtime, checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE
from opscope._interruptions import failures

# Whether each of the runtime's op resolvers applies the default delegate.
_XNNPACK = {
    "AUTO": "on",
    "BUILTIN": "on",
    "BUILTIN_REF": "off",
    "BUILTIN_WITHOUT_DEFAULT_DELEGATES": "off",
}


def new_hook(runtime: Callable[[], Runtime], settings: Settings) -> "_native.TfliteHook | None":
    """Return None unless a level that the settings allow passes its self-check."""
    for level in levels_to_try(TFLITE, settings, LEVELS):
        try:
            checked_layout(runtime(), level)
            return _native.TfliteHook()
        except failures(Exception):
            pass  # `choose_level` (_capture/levels.py) will get the same error, and report it.
    return None


class Attachment:
    """The recording of one model. It continues in a new interpreter if the model is loaded again.

    For each interpreter:
    1. Call `delegates`, and create the interpreter with the result.
    2. Call `start`, before the interpreter's tensors are allocated.
    """

    capture: Capture  # Set by `start`.

    def __init__(
        self, module: Any, settings: Settings, resolver: Any, preserves_tensors: bool = False
    ) -> None:
        self._resolver = resolver or module.OpResolverType.AUTO
        xnnpack = _XNNPACK.get(getattr(self._resolver, "name", ""))
        # To preserve all tensors, some runtimes turn XNNPACK off by themselves.
        is_known = xnnpack == "off" or not preserves_tensors
        self._options = {"xnnpack": xnnpack} if xnnpack and is_known else {}
        claim_libraries(module)
        self._module = module
        self._settings = settings
        self._has_started = False
        self.is_allocated = False  # Only the drop-in's code keeps this up to date.
        self.hook: _native.TfliteHook | None = None

    def delegates(self, theirs: Iterable[Any] | None) -> Iterable[Any] | None:
        """Return the application's delegates, with our hook first if they need that."""
        self.hook = None
        # Pass an invalid value on, so that the runtime raises its own error.
        if not isinstance(theirs, Iterable | None):
            return theirs
        if self._has_started and self.capture.level not in LEVELS:
            return theirs
        self.hook = new_hook(partial(runtime_of, self._module), self._settings)
        return with_hook_first(self.hook, theirs) if self.hook and theirs else theirs

    def _hook(
        self, inner: Any, level: str, recorder: _native.Recorder | None = None
    ) -> _native.Recorder:
        """Start the hook (native/tflite/hook.h) at this level, and return the recorder."""
        layout = checked_layout(runtime_of(self._module), level)
        if self.hook is None:
            raise MemoryError  # The self-check passed, so `delegates` failed to allocate the hook.
        for subgraph, tensor in results_of(inner):
            self.hook.note_result(subgraph, tensor)
        recorder = recorder or allocate(TFLITE, self._settings, self.hook.model_size())
        self.hook.start(recorder, layout)
        return recorder

    def _start_capture(self, interpreter: Any, model: Any, threads: int | None) -> Capture:
        runtime = runtime_of(self._module)
        dimensions = dimensions_of(inner_of(interpreter))
        libraries = libraries_of(getattr(interpreter, "_delegates", ()))
        session_info = SessionInfo(
            model_info(model, self._settings.name),
            TFLITE,
            runtime.name,
            runtime.version,
            int(threads or 1),
            dimensions=dimensions,
            graph_variant=repr((self._resolver, libraries)),
            options=self._options,
        )
        attempts = {level: partial(self._hook, inner_of(interpreter), level) for level in LEVELS}
        capture = start_capture(session_info, self._settings, attempts)
        capture.note(inputs=dimensions)
        # The interpreter lists only the nodes of its main graph, so it must have no other.
        if libraries and self.hook is not None and not self.hook.model_size()["has_loops"]:
            unused = () if has_delegated_nodes(inner_of(interpreter)) else libraries
            capture.note_unused_providers({name.rpartition("/")[2]: "no node" for name in unused})
        return capture

    def start(self, interpreter: Any, model: Any, threads: int | None) -> Capture:
        if self.hook is not None:
            apply_hook(self.hook, interpreter._interpreter)
        if not self._has_started:
            try:
                self.capture = self._start_capture(interpreter, model, threads)
            except failures(Exception) as error:
                self.capture = capture_nothing(TFLITE, self._settings, error)
            self._has_started = True
        elif self.capture.level in LEVELS:
            try:
                self._hook(inner_of(interpreter), self.capture.level, self.capture.recorder)
            except failures(Exception) as error:
                self.capture.fall_back_to_runs(error)
        if self.hook is not None and self.capture.level not in LEVELS:
            self.hook.set_attached(False)
        return self.capture
