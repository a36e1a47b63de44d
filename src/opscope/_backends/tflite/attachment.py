"""Hooks and records a TFLite interpreter. Session and the drop-in class both use this module."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from opscope import _native
from opscope._backends.tflite.delegates import keep_alive, libraries_of, with_hook
from opscope._backends.tflite.runtime import LEVELS, runtime_of
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, levels_to_try, start_capture
from opscope._capture.self_check import checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE


class Attachment:
    """The recording of one model. It continues in a new interpreter if the model is loaded again.

    For each interpreter:
    1. Call `delegates`, and create the interpreter with the result.
    2. Call `start`, before the interpreter's tensors are allocated.
    """

    def __init__(self, module: Any, settings: Settings, resolver: Any) -> None:
        self._resolver = resolver or module.OpResolverType.AUTO
        self._module = module
        self._settings = settings
        self._capture: Capture | None = None
        self.hook: _native.TfliteHook | None = None

    def _passes_self_check(self, level: str) -> bool:
        try:
            checked_layout(runtime_of(self._module), level)
        except Exception:
            # `choose_level` (_capture/levels.py) will get the same error, and report it.
            return False
        return True

    def delegates(self, theirs: Iterable[Any] | None) -> Iterable[Any] | None:
        """Return the application's delegates, plus our hook if a hooked level can be used."""
        self.hook = None
        # Pass an invalid value on, so that the runtime raises its own error.
        if not isinstance(theirs, Iterable | None):
            return theirs
        if self._capture is not None and self._capture.level not in LEVELS:
            return theirs
        if not any(map(self._passes_self_check, levels_to_try(TFLITE, self._settings, LEVELS))):
            return theirs
        try:
            self.hook = _native.TfliteHook()
        except MemoryError:
            return theirs
        return with_hook(self.hook, theirs)

    def _hook(self, level: str, recorder: _native.Recorder | None = None) -> _native.Recorder:
        """Start the hook (native/tflite/hook.h) at this level, and return the recorder."""
        layout = checked_layout(runtime_of(self._module), level)
        if self.hook is None:
            raise MemoryError  # The self-check passed, so `delegates` failed to allocate the hook.
        recorder = recorder or allocate(TFLITE, self._settings, self.hook.model_size())
        self.hook.start(recorder, layout)
        return recorder

    def _start_capture(self, interpreter: Any, model: Any, threads: int | None) -> Capture:
        runtime = runtime_of(self._module)
        signatures = interpreter._interpreter.GetSignatureDefs().values()
        session_info = SessionInfo(
            model_info(model, self._settings.name),
            TFLITE,
            runtime.name,
            runtime.version,
            int(threads or 1),
            graph_variant=repr((self._resolver, libraries_of(interpreter))),
        )
        attempts = {level: partial(self._hook, level) for level in LEVELS}
        capture = start_capture(session_info, self._settings, attempts)
        capture.note(inputs=[name for entry in signatures for name in entry["inputs"]])
        return capture

    def start(self, interpreter: Any, model: Any, threads: int | None) -> Capture:
        keep_alive(self.hook, interpreter)
        capture = self._capture
        if capture is None:
            try:
                capture = self._start_capture(interpreter, model, threads)
            except Exception as error:
                capture = capture_nothing(TFLITE, self._settings, error)
            self._capture = capture
        elif capture.level in LEVELS:
            try:
                self._hook(capture.level, capture.recorder)
            except Exception as error:
                capture.fall_back_to_runs(error)
        if self.hook is not None and capture.level not in LEVELS:
            self.hook.set_attached(False)
        return capture
