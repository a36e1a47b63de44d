"""The runtime's InferenceSession, recorded."""

import time
from collections.abc import Callable
from typing import Any

from opscope._backends.onnxruntime.attachment import Attachment
from opscope._backends.onnxruntime.io_binding import IOBinding
from opscope._backends.onnxruntime.runtime import InferenceSession as _Stock
from opscope._backends.onnxruntime.runtime import ort
from opscope._backends.subclassing import Recorded, overriding
from opscope._capture.settings import Recording, resolve

_OrtValueVector = ort.capi.onnxruntime_pybind11_state.OrtValueVector


def _record(
    session: "InferenceSession", run: Callable[..., Any], arguments: tuple[Any, ...], inputs: object
) -> Any:
    if session._opscope is None:
        return run(*arguments)
    return session._opscope.record(run, arguments, inputs)


class InferenceSession(Recorded, _Stock):  # type: ignore[misc]
    """`onnxruntime.InferenceSession`, plus `recording=`, `.profile()` and `.recorder`."""

    _opscope: Attachment | None = None  # The runtime can make a session without `__init__`.

    @overriding(_Stock.__init__)
    def __init__(
        self, path_or_bytes: Any, *args: Any, recording: Recording | None = None, **kwargs: Any
    ) -> None:
        settings = resolve(recording)
        self._opscope = None
        started = time.perf_counter_ns()
        super().__init__(path_or_bytes, *args, **kwargs)
        self._opscope = Attachment(self, path_or_bytes, settings, time.perf_counter_ns() - started)
        self._opscope_capture = self._opscope.capture

    # The runtime's own fallback to other providers comes through here too.
    @overriding(_Stock.set_providers)
    def set_providers(self, *args: Any, **kwargs: Any) -> None:
        super().set_providers(*args, **kwargs)
        if self._opscope is not None:
            self._opscope.hook_again(self)

    @overriding(_Stock.run)
    def run(self, output_names: Any, input_feed: Any, run_options: Any = None) -> Any:
        return _record(self, super().run, (output_names, input_feed, run_options), input_feed)

    @overriding(_Stock.run_with_ort_values)
    def run_with_ort_values(
        self, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Any:
        arguments = output_names, input_dict_ort_values, run_options
        return _record(self, super().run_with_ort_values, arguments, input_dict_ort_values)

    @overriding(_Stock.io_binding)
    def io_binding(self) -> Any:
        return IOBinding(self)

    @overriding(_Stock.run_with_iobinding)
    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> Any:
        inputs = iobinding._opscope_inputs if isinstance(iobinding, IOBinding) else None
        return _record(self, super().run_with_iobinding, (iobinding, run_options), inputs)

    @overriding(_Stock.run_with_ortvaluevector)
    def run_with_ortvaluevector(
        self,
        run_options: Any,
        feed_names: Any,
        feeds: Any,
        fetch_names: Any,
        fetches: Any,
        fetch_devices: Any,
    ) -> Any:
        run = super().run_with_ortvaluevector
        arguments = run_options, feed_names, feeds, fetch_names, fetches, fetch_devices
        if self._opscope is None:
            return run(*arguments)
        inputs = None
        if isinstance(feed_names, list | tuple) and isinstance(feeds, _OrtValueVector):
            # Index the vector. Its iterator ends by throwing a C++ exception, which is slow.
            names = enumerate(feed_names[: len(feeds)])
            inputs = {name: feeds[at] for at, name in names if isinstance(name, str)}
        return self._opscope.record_with_copied_options(run, arguments, inputs)

    @overriding(_Stock.run_async)
    def run_async(
        self,
        output_names: Any,
        input_feed: Any,
        callback: Any,
        user_data: Any,
        run_options: Any = None,
    ) -> Any:
        if self._opscope is None or not callable(callback):
            return super().run_async(output_names, input_feed, callback, user_data, run_options)
        pending, run_options = self._opscope.begin_elsewhere(input_feed, run_options)

        # `_options` keeps the RunOptions alive, which the runtime does not do. This callback must
        # not refer to the session. If the session were freed on one of its own threads, it would
        # wait for that thread and deadlock.
        def finished(outputs: Any, data: Any, error: str, _options: Any = run_options) -> Any:
            pending.finish(error or None)
            return callback(outputs, data, error)

        try:
            return super().run_async(output_names, input_feed, finished, user_data, run_options)
        except BaseException as error:
            pending.finish(error)
            raise


def recorded_class(module: object) -> type:
    return InferenceSession
