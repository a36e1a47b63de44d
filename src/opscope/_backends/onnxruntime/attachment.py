"""Records one of ONNX Runtime's sessions."""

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
    """It keeps no reference to the session, whose kernels own their hooks."""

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
        # Not through the session's methods: a subclass's may need its own `__init__` to end first.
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
                    session, lambda count: allocate(ONNXRUNTIME, settings, count)
                )
            },
        )
        capture.note(load_ns=load_ns, inputs=[entry.name for entry in inputs])
        return capture

    def _hook(
        self, session: Any, recorder_for: Callable[[int], _native.Recorder]
    ) -> _native.Recorder:
        layout = checked_layout(RUNTIME, "native")
        kernels = _native.OnnxRuntimeKernels(layout, session._sess)
        recorder = recorder_for(len(kernels))
        kernels.attach(recorder)
        self._layout = layout
        mode = session._sess.session_options.execution_mode
        self.is_parallel = mode == ort.ExecutionMode.ORT_PARALLEL
        return recorder

    def hook_again(self, session: Any) -> None:
        """For a session that has built its kernels anew, as it does for other providers."""
        if self.capture.level == "native":
            try:
                self._hook(session, lambda count: self.recorder)
            except Exception as error:
                self.capture.lose_hook(error)

    def begin_elsewhere(self, inputs: object, run_options: Any) -> tuple[_native.PendingRun, Any]:
        """Begin a run on the runtime's threads, and give the options that it must be run with.

        Those threads know a run by its options, so one that has none gets its own.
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
        """Record a blocking call that runs with its own copy of the RunOptions that it is given."""
        if not self.is_parallel:
            return self.recorder.record(run, arguments, inputs)
        return _native.record_with_copied_options(self.recorder, run, arguments, inputs)
