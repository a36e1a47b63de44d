"""Hooks and records one ONNX Runtime session, for Session and for the drop-in class."""

from collections.abc import Callable
from typing import Any, TypeVar

from opscope import _native
from opscope._backends.onnxruntime.runtime import RUNTIME, ort, threads_for
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, start_capture
from opscope._capture.self_check import checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import ONNXRUNTIME

_Result = TypeVar("_Result")


class Attachment:
    """The recording of one session. Creating an Attachment hooks the session's kernels.

    An Attachment keeps no reference to the session. The session's kernels own their hooks.
    """

    def __init__(self, session: Any, model: Any, settings: Settings, load_ns: int) -> None:
        self._layout: _native.OnnxRuntimeLayout | None = None
        self.is_parallel = False
        try:
            self.capture = self._start(session, model, settings, load_ns)
        except Exception as error:
            self._layout, self.is_parallel = None, False
            self.capture = capture_nothing(ONNXRUNTIME, settings, error)
        self.recorder = self.capture.recorder

    def _start(self, session: Any, model: Any, settings: Settings, load_ns: int) -> Capture:
        # Avoid the session's methods. A subclass may override them, and its `__init__` has not
        # finished.
        inputs = (*session._sess.inputs_meta, *session._sess.overridable_initializers)
        session_info = SessionInfo(
            model_info(model, settings.name),
            ONNXRUNTIME,
            RUNTIME.name,
            RUNTIME.version,
            threads_for(session._sess.session_options),
        )
        capture = start_capture(
            session_info,
            settings,
            {
                "native": lambda: self._hook(
                    session, lambda size: allocate(ONNXRUNTIME, settings, size)
                )
            },
        )
        capture.note(load_ns=load_ns, inputs=[entry.name for entry in inputs])
        return capture

    def _hook(
        self, session: Any, recorder_for: Callable[["_native.ModelSize"], _native.Recorder]
    ) -> _native.Recorder:
        """Attach the hook (native/onnxruntime/hook.h) to every kernel, and return the recorder."""
        layout = checked_layout(RUNTIME, "native")
        kernels = _native.OnnxRuntimeKernels(layout, session._sess)
        recorder = recorder_for(kernels.model_size())
        kernels.attach(recorder)
        self._layout = layout
        mode = session._sess.session_options.execution_mode
        self.is_parallel = mode == ort.ExecutionMode.ORT_PARALLEL
        return recorder

    def hook_again(self, session: Any) -> None:
        """Hook the session again after it has rebuilt its kernels, as `set_providers` does."""
        if self.capture.level == "native":
            try:
                self._hook(session, lambda size: self.recorder)
            except Exception as error:
                self.capture.fall_back_to_runs(error)

    def begin_elsewhere(self, inputs: object, run_options: Any) -> tuple[_native.PendingRun, Any]:
        """Begin a run that executes on the runtime's threads. Return it and the RunOptions to use.

        Those threads find a run by its RunOptions. So if the caller gave none, the run gets new
        RunOptions of its own.
        """
        key = 0
        if self._layout is not None:
            if run_options is None:
                run_options = ort.RunOptions()
            if isinstance(run_options, ort.RunOptions):
                key = self._layout.run_key(run_options)
        return self.recorder.begin_elsewhere(inputs, key), run_options

    def record(
        self, run: Callable[..., _Result], arguments: tuple[Any, ...], inputs: object
    ) -> _Result:
        """Record a blocking call whose last argument is its RunOptions."""
        if not self.is_parallel:
            return self.recorder.record(run, arguments, inputs)
        pending, run_options = self.begin_elsewhere(inputs, arguments[-1])
        with pending:
            return run(*arguments[:-1], run_options)

    def record_with_copied_options(
        self, run: Callable[..., Any], arguments: tuple[Any, ...], inputs: object
    ) -> Any:
        """Record a blocking call in which the runtime makes its own copy of the RunOptions."""
        if not self.is_parallel:
            return self.recorder.record(run, arguments, inputs)
        return _native.record_with_copied_options(self.recorder, run, arguments, inputs)
