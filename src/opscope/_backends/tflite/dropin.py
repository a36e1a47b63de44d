"""How the runtimes' own Interpreter is recorded; see _backends/wrapping.py."""

import os
import time
from typing import Any

from opscope._backends.tflite import canaries as canaries  # See `Runtime.canaries`.
from opscope._backends.tflite import compiled_model
from opscope._backends.tflite.attachment import Attachment
from opscope._backends.tflite.tensors import by_name, inner_of, memory_of
from opscope._backends.wrapping import Plan, WrappedClass, Wrapper
from opscope._capture.settings import Settings
from opscope._interruptions import failures
from opscope._native import Call, RecordedInterpreter, Shortcut


def _create(call: Call, settings: Settings) -> None:
    # The positions are the same in every runtime. They are not read from the signature, because
    # another library's wrapper can hide the signature.
    path, content = call.get(0, "model_path"), call.get(1, "model_content")
    theirs, threads = call.get(2, "experimental_delegates"), call.get(3, "num_threads")
    resolver = call.get(4, "experimental_op_resolver_type")
    preserves_tensors = call.get(5, "experimental_preserve_all_tensors") not in (None, False)
    wrapping, state = call.wrapping, RecordedInterpreter()
    attachment = Attachment(wrapping.module, settings, resolver, preserves_tensors)
    given = attachment.delegates(theirs)
    if given is not theirs:
        call.set(2, "experimental_delegates", given)

    def start_recording(interpreter: Any) -> None:
        load_ns = time.perf_counter_ns() - started
        if given is not theirs and getattr(interpreter, "_delegates", None) is given:
            interpreter._delegates = theirs
        model = os.fsdecode(path) if isinstance(path, bytes) else path or content
        capture = attachment.start(interpreter, model, threads)
        capture.note(load_ns)
        try:
            inner = inner_of(interpreter)
            inputs = by_name(inner, inner.InputIndices(), "input")
        except failures(Exception):  # The runtime cannot describe one of the inputs.
            inputs = {}
        state.record_to(capture.recorder, interpreter._interpreter, inputs)
        state.attachment = attachment
        wrapping.add(interpreter, interpreter._interpreter, state)

    state.start_recording, wrapping.objects[call.owner] = start_recording, state
    started = time.perf_counter_ns()
    try:
        call()
    except BaseException:
        state.start_recording = None
        raise
    _start_if_loaded(state, call.owner)


def _start_if_loaded(state: RecordedInterpreter, interpreter: Any) -> None:
    """Hook the interpreter before its tensors are first allocated.

    Another library's wrapper of `__init__` may allocate them in that call, or put off the loading.
    """
    if (start := state.start_recording) and getattr(interpreter, "_interpreter", None) is not None:
        state.start_recording = None
        start(interpreter)


def _allocate_tensors(state: RecordedInterpreter, call: Call) -> Any:
    _start_if_loaded(state, call.owner)
    attachment: Attachment | None = state.attachment
    # The hook must not be used if the C++ interpreter has been replaced.
    if not attachment or attachment.is_allocated or state.inner() is not call.owner._interpreter:
        return call()
    started = time.perf_counter_ns()
    result = call()
    # The first allocation counts as load time, because XNNPACK packs the weights in it.
    attachment.capture.note(load_ns=time.perf_counter_ns() - started)
    attachment.is_allocated = True
    try:
        inner = inner_of(call.owner)
        state.memory = memory_of(
            attachment.hook, inner, 0, inner.InputIndices(), inner.OutputIndices()
        )
    except failures(Exception):
        pass  # The runtime then copies the tensors itself.
    return result


def _get_signature_runner(state: RecordedInterpreter, call: Call) -> Any:
    _start_if_loaded(state, call.owner)
    return call.wrapping.adopt(call())


def _call_signature(state: RecordedInterpreter, call: Call) -> Any:
    return state.attachment.capture.recorder.record(call, (), call.keywords)


_INTERPRETER = {
    "allocate_tensors": Wrapper(_allocate_tensors),
    "invoke": Wrapper(
        RecordedInterpreter.record_invoke,
        Shortcut.RUN,
        helpers="_ensure_safe _safe_to_run",
        known_names="_interpreter Invoke RuntimeError sys getrefcount",
    ),
    "set_tensor": Wrapper(
        shortcut=Shortcut.SET_TENSOR,
        parameters="tensor_index value",
        known_names="_interpreter SetTensor",
    ),
    "get_tensor": Wrapper(
        shortcut=Shortcut.GET_TENSOR,
        parameters="tensor_index subgraph_index",
        known_names="_interpreter GetTensor",
    ),
    "get_signature_runner": Wrapper(_get_signature_runner),
}
PLAN = Plan(
    _create,
    (
        WrappedClass("Interpreter", "_interpreter", _INTERPRETER),
        WrappedClass(
            "SignatureRunner", "_interpreter_wrapper", {"__call__": Wrapper(_call_signature)}
        ),
    ),
)
PLANS = {"Interpreter": PLAN, "CompiledModel": compiled_model.PLAN}
