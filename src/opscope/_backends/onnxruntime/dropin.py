"""How the runtime's own InferenceSession is recorded; see _backends/wrapping.py."""

import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from opscope._backends.onnxruntime import canaries as canaries  # See `Runtime.canaries`.
from opscope._backends.onnxruntime.attachment import Attachment
from opscope._backends.wrapping import Plan, WrappedClass, Wrapper
from opscope._capture.settings import Settings
from opscope._interruptions import failures
from opscope._native import Call, RecordedSession, Shortcut


class _Bound:
    """The state of an IOBinding."""

    def __init__(self) -> None:
        self.inputs: dict[object, object] = {}  # By name. Each has a `shape`.
        self.is_on_device: dict[object, bool] = {}  # For each output.


def _create(call: Call, settings: Settings) -> None:
    started = time.perf_counter_ns()
    call()
    load_ns = time.perf_counter_ns() - started
    asked_for = call.get(2, "providers")
    _add(call, Attachment(call.wrapping.module, call.owner, settings, load_ns, asked_for))


def _add(call: Call, attachment: Attachment) -> None:
    """Start recording the calls of the session's current C++ session."""
    session, extension = call.owner, call.wrapping.module.C
    inner, state = getattr(session, "_sess", None), RecordedSession()
    state.attachment = attachment
    try:
        replays = getattr(inner, "is_webgpu_graph_capture_enabled", lambda: False)()
        if type(inner) is extension.InferenceSession and not (attachment.is_parallel or replays):
            state.allow_shortcut(
                attachment.recorder,
                [
                    each.name
                    for each in session._inputs_meta
                    if not each.type.startswith("optional")
                ],
                session._outputs_meta,
                extension.RunOptions(),
                extension.EPFail,
                _handle_provider_failure,
            )
    except failures(Exception):
        pass  # Every call then goes through the runtime's Python code.
    call.wrapping.add(session, inner, state)


class _SessionThatFailed:
    """Stands in for a session. Its first run raises a failure that has already happened."""

    def __init__(self, session: Any, failure: Exception) -> None:
        self._session, self._failures = session, [failure]

    def __getattr__(self, name: str) -> Any:
        if name == "_sess" and self._failures:
            return SimpleNamespace(run=self._fail)
        return getattr(self._session, name)

    def _fail(self, *arguments: object) -> None:
        raise self._failures.pop()


def _handle_provider_failure(
    run: Callable[..., Any], session: Any, failure: Exception, *arguments: object
) -> Any:
    """Let the runtime's own `run` fall back to another provider. The failed run is not repeated."""
    return run(_SessionThatFailed(session, failure), *arguments)


# The runtime's own fallback to other providers comes through here too.
def _set_providers(state: RecordedSession, call: Call) -> Any:
    result = state.attachment.set_providers(call.owner, call.get(0, "providers"), call)
    _add(call, state.attachment)
    return result


def _run(state: RecordedSession, call: Call) -> Any:
    return state.attachment.record(call, call.get(1, "input_feed"), call.get(2, "run_options"))


def _run_with_ort_values(state: RecordedSession, call: Call) -> Any:
    inputs = call.get(1, "input_dict_ort_values")
    return state.attachment.record(call, inputs, call.get(2, "run_options"))


def _run_with_iobinding(state: RecordedSession, call: Call) -> Any:
    bound = call.wrapping.objects.get(call.get(0, "iobinding")) or _Bound()
    stays = bool(bound.is_on_device) and all(bound.is_on_device.values())
    options = call.get(1, "run_options")
    return state.attachment.record(call, bound.inputs, options, stays_on_device=stays)


def _run_with_ortvaluevector(state: RecordedSession, call: Call) -> Any:
    names, feeds, inputs = call.get(1, "feed_names"), call.get(2, "feeds"), None
    if type(names) in (list, tuple) and type(feeds) is call.wrapping.module.C.OrtValueVector:
        # Index the vector. Its iterator ends by throwing a C++ exception, which is slow.
        named = enumerate(names[: len(feeds)])
        inputs = {name: feeds[at] for at, name in named if isinstance(name, str)}
    devices, device = call.get(5, "fetch_devices"), call.wrapping.module.C.OrtDevice
    stays = (
        type(devices) in (list, tuple)
        and bool(devices)
        and all(type(each) is device and each.device_type() != device.cpu() for each in devices)
    )
    # The runtime copies the RunOptions of this call, so they cannot identify the run.
    return state.attachment.record(call, inputs, None, stays_on_device=stays)


def _run_async(state: RecordedSession, call: Call) -> Any:
    callback, given = call.get(2, "callback"), call.get(4, "run_options")
    if not callable(callback):
        return call()
    # The runtime's threads find a run by its RunOptions, so a run without any gets its own.
    options = call.wrapping.module.C.RunOptions() if given is None else given
    pending = state.attachment.begin_elsewhere(call.get(1, "input_feed"), options)

    # `_options` keeps the RunOptions alive, which the runtime does not do. This callback must not
    # refer to the session. If the session were freed on one of its own threads, it would wait for
    # that thread and deadlock.
    def finished(outputs: Any, data: Any, error: str, _options: Any = options) -> Any:
        pending.finish(error or None)
        return callback(outputs, data, error)

    try:
        call.set(2, "callback", finished)
        call.set(4, "run_options", options)
        return call()
    except BaseException as error:
        pending.finish(error)
        raise


def _io_binding(state: RecordedSession, call: Call) -> Any:
    binding = call.wrapping.adopt(call())
    if isinstance(binding, call.wrapping.module.IOBinding):
        call.wrapping.objects[binding] = _Bound()
    return binding


def _binding(shaped: Callable[[Call], object]) -> Wrapper:
    def bind(bound: _Bound, call: Call) -> Any:
        result = call()
        bound.inputs[call.get(0, "name")] = shaped(call)
        return result

    return Wrapper(bind)


def _shape_of_array(call: Call) -> object:
    return SimpleNamespace(shape=getattr(call.get(1, "arr_on_cpu"), "shape", None))


def _given_shape(call: Call) -> object:
    shape = call.get(4, "shape")
    return SimpleNamespace(shape=None if shape is None else tuple(shape))


def _bind_output(bound: _Bound, call: Call) -> Any:
    result = call()
    bound.is_on_device[call.get(0, "name")] = call.get(1, "device_type") not in (None, "cpu")
    return result


def _bind_ortvalue_output(bound: _Bound, call: Call) -> Any:
    result = call()
    value = call.get(1, "ortvalue")._ortvalue
    # Asking any other kind of value for its device would raise.
    is_tensor = value.has_value() and value.is_tensor()
    bound.is_on_device[call.get(0, "name")] = is_tensor and value.device_name().lower() != "cpu"
    return result


def _clearing(part: str) -> Wrapper:
    def clear(bound: _Bound, call: Call) -> Any:
        result = call()
        getattr(bound, part).clear()
        return result

    return Wrapper(clear)


_RUN = Wrapper(
    _run,
    Shortcut.RUN,
    parameters="output_names input_feed run_options",
    helpers="_validate_input _validate_ortvalue_ownership _validate_graph_capture_run_api",
    known_names="""
        _sess run _inputs_meta _outputs_meta list keys values name type startswith append ValueError
        C EPFail _enable_fallback print str _providers _fallback_providers set_providers
        disable_fallback isinstance OrtValue _validate_ortvalue_session_compatibility
        is_webgpu_graph_capture_enabled _graph_annotation_id _GRAPH_ANNOTATION_SKIP
        _GPU_GRAPH_ID_RUN_CONFIG_KEY
    """,
)
_SESSION = {
    "run": _RUN,
    "run_with_ort_values": Wrapper(_run_with_ort_values),
    "run_with_iobinding": Wrapper(_run_with_iobinding),
    "run_with_ortvaluevector": Wrapper(_run_with_ortvaluevector),
    "run_async": Wrapper(_run_async),
    "set_providers": Wrapper(_set_providers),
    "io_binding": Wrapper(_io_binding),
}
_BINDING = {
    "bind_cpu_input": _binding(_shape_of_array),
    "bind_input": _binding(_given_shape),
    "bind_ortvalue_input": _binding(lambda call: call.get(1, "ortvalue")),
    "clear_binding_inputs": _clearing("inputs"),
    "bind_output": Wrapper(_bind_output),
    "bind_ortvalue_output": Wrapper(_bind_ortvalue_output),
    "clear_binding_outputs": _clearing("is_on_device"),
}
PLAN = Plan(
    _create,
    (
        WrappedClass("InferenceSession", "_sess", _SESSION),
        WrappedClass("IOBinding", None, _BINDING),
    ),
)
PLANS = {"InferenceSession": PLAN}
