"""Records one of TFLite's interpreters, or one after another for the same model."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from opscope import _native
from opscope._backends.tflite.delegates import keep_alive, with_hook
from opscope._backends.tflite.runtime import LEVELS, runtime_of
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, levels_to_try, start_capture
from opscope._capture.self_check import checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE


class Attachment:
    """Make the interpreter with `delegates`, and then `start`, before its tensors are allocated."""

    def __init__(self, module: Any, settings: Settings) -> None:
        self._module = module
        self._settings = settings
        self._capture: Capture | None = None
        self.hook: _native.TfliteHook | None = None

    def _passes_self_check(self, level: str) -> bool:
        try:
            checked_layout(runtime_of(self._module), level)
        except Exception:
            return False  # The ladder will ask again, and say why.
        return True

    def delegates(self, theirs: Iterable[Any] | None) -> Iterable[Any] | None:
        self.hook = None
        if not isinstance(theirs, Iterable | None):  # For the runtime to refuse.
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
        layout = checked_layout(runtime_of(self._module), level)
        if self.hook is None:
            raise MemoryError
        recorder = recorder or allocate(TFLITE, self._settings, self.hook.node_count())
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
                capture.lose_hook(error)
        if self.hook is not None and capture.level not in LEVELS:
            self.hook.set_attached(False)
        return capture
