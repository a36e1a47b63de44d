"""Hooks and records one ONNX Runtime session, for Session and for the drop-in class."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from opscope import _native
from opscope._backends.onnxruntime import providers
from opscope._backends.onnxruntime.runtime import options_of, runtime_of, threads_for
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, start_capture
from opscope._capture.self_check import checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import ONNXRUNTIME
from opscope._interruptions import failures
from opscope._profile.dimensions import declared_axes
from opscope._profile.model_info import WhyUnused

_Result = TypeVar("_Result")


class Attachment:
    """The recording of one session. Creating an Attachment hooks the session's kernels.

    An Attachment keeps no reference to the session. The session's kernels own their hooks.
    """

    def __init__(
        self, module: Any, session: Any, settings: Settings, load_ns: int, asked_for: object
    ) -> None:
        """`asked_for` is the argument `providers` that the session was made with."""
        self._asked = providers.names_in(asked_for)
        self._loaded: list[str] = []
        self._with_nodes: set[str] | None = None
        self._module = module
        self._layout: _native.OnnxRuntimeLayout | None = None
        self.is_parallel = False
        try:
            self.capture = self._start(session, settings, load_ns)
        except failures(Exception) as error:
            self._layout, self.is_parallel = None, False
            self.capture = capture_nothing(ONNXRUNTIME, settings, error)
        self.recorder = self.capture.recorder

    def _start(self, session: Any, settings: Settings, load_ns: int) -> Capture:
        # Avoid the session's methods. A subclass may override them, and its `__init__` has not
        # finished.
        inputs = (*session._sess.inputs_meta, *session._sess.overridable_initializers)
        runtime = runtime_of(self._module)
        self._loaded = session._sess.get_providers()
        session_info = SessionInfo(
            model_info(session._model_path or session._model_bytes, settings.name),
            ONNXRUNTIME,
            runtime.name,
            runtime.version,
            threads_for(self._module, session._sess.session_options),
            # Sessions that asked for other providers get other notices, so they share no file.
            graph_variant=" ".join(providers.accelerators([*self._asked, *self._loaded])),
            dimensions={entry.name: declared_axes(entry.shape) for entry in inputs},
            options=options_of(session._sess.session_options),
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
        capture.note_unused_providers(self._unused_providers())
        return capture

    def _unused_providers(self) -> dict[str, WhyUnused]:
        return providers.unused_providers(self._asked, self._loaded, self._with_nodes)

    def _hook(
        self, session: Any, recorder_for: Callable[["_native.ModelSize"], _native.Recorder]
    ) -> _native.Recorder:
        """Attach the hook (native/onnxruntime/hook.h) to every kernel, and return the recorder."""
        layout = checked_layout(runtime_of(self._module), "native")
        path = os.fsencode(session._model_path) if session._model_path else None
        content = session._model_bytes if type(session._model_bytes) is bytes else None
        kernels = _native.OnnxRuntimeKernels(layout, session._sess, path, content)
        recorder = recorder_for(kernels.model_size())
        kernels.attach(recorder, [entry.name for entry in session._sess.outputs_meta])
        self._layout, self._with_nodes = layout, kernels.providers()
        recorder.set_may_replay(providers.has_accelerator(self._with_nodes))
        mode = session._sess.session_options.execution_mode
        self.is_parallel = mode == self._module.C.ExecutionMode.ORT_PARALLEL
        return recorder

    def set_providers(
        self, session: Any, asked_for: object, rebuild: Callable[[], _Result]
    ) -> _Result:
        """`rebuild` is the runtime's `set_providers(asked_for)`. Hook the kernels that it makes."""
        # The runtime itself calls `set_providers` with this list, when a provider fails a run.
        is_fallback = asked_for is vars(session).get("_fallback_providers", False)
        result = rebuild()
        if self.capture.level != "off":
            self._hook_again(session, asked_for, is_fallback)
        return result

    def _hook_again(self, session: Any, asked_for: object, is_fallback: bool) -> None:
        before, self._with_nodes = self._loaded, None
        if not is_fallback:
            self._asked = providers.names_in(asked_for)
        try:
            self._loaded = session._sess.get_providers()
            if self.capture.level == "native":
                self._hook(session, lambda size: self.recorder)
        except failures(Exception) as error:
            self.capture.fall_back_to_runs(error)
        unused = self._unused_providers()
        if is_fallback:
            dropped = providers.unused_providers(before, self._loaded, None)
            unused |= dict.fromkeys(dropped, "failed")
        self.capture.note_unused_providers(unused)

    def _key_of(self, run_options: object) -> int:
        """Return the key by which the runtime's threads find a run with these options, or 0."""
        if self._layout is None or not isinstance(run_options, self._module.C.RunOptions):
            return 0
        return self._layout.run_key(run_options)

    def begin_elsewhere(self, inputs: object, run_options: object) -> _native.PendingRun:
        """Begin a run that executes on the runtime's threads."""
        return self.recorder.begin_elsewhere(inputs, self._key_of(run_options))

    def record(
        self,
        run: Callable[[], _Result],
        inputs: object,
        run_options: object,
        *,
        stays_on_device: bool = False,
    ) -> _Result:
        """Record a blocking call. `run_options` is None if the runtime makes options of its own.

        `stays_on_device` says that no output is copied to the host.
        """
        is_launch_only = stays_on_device and not providers.waits_for_device(
            self._loaded, run_options
        )
        if not self.is_parallel:
            return self.recorder.record(run, (), inputs, is_launch_only)
        return _native.record_on_other_threads(
            self.recorder, run, inputs, self._key_of(run_options), is_launch_only
        )
