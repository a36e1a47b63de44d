"""An exception that the application raises from a signal handler arrives, wherever opscope is."""

import ctypes
import json
import signal
import threading

import numpy as np
import pytest

from opscope._errors import OpscopeError
from opscope._interruptions import failures
from tests.backends_under_test import ONNX, TFLITE, installed
from tests.support import run_python


class DeadlineError(Exception):
    pass


def is_swallowed(action):
    try:
        try:
            action()
        except failures(Exception):
            return True
    except Exception:
        return False
    raise AssertionError("nothing was raised")


def _raise(kind):
    raise kind("too late")


def _removes_itself(number, frame):
    signal.signal(number, signal.SIG_IGN)
    _raise(ValueError)


def _forgets_its_arguments(number, frame):
    del number, frame
    _raise(OSError)


@pytest.mark.parametrize(
    "handler",
    [
        *(lambda *_, kind=kind: _raise(kind) for kind in (TimeoutError, MemoryError, OpscopeError)),
        _removes_itself,
        _forgets_its_arguments,
    ],
)
def test_what_a_signal_handler_raises_is_no_failure(handler):
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        assert not is_swallowed(lambda: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("kind", [DeadlineError, TimeoutError])
def test_what_another_thread_plants_is_no_failure(kind):
    namespace = {
        "__name__": "opscope._example",
        "plant": ctypes.pythonapi.PyThreadState_SetAsyncExc,
    }
    exec("def work(*arguments):\n    plant(*arguments)\n    while True: pass", namespace)
    thread = ctypes.c_ulong(threading.get_ident())
    assert not is_swallowed(lambda: namespace["work"](thread, ctypes.py_object(kind)))


@pytest.mark.parametrize(
    "action",
    [lambda: json.loads("{"), lambda: open("/no/such/file"), lambda: _raise(DeadlineError)],  # noqa: SIM115, PTH123
)
def test_what_called_code_raises_is_a_failure(action):
    assert is_swallowed(action)


# Python runs a signal handler when a function starts and when a C function returns. This sends a
# signal at one such point in each forked child, and goes through all places where opscope has one.
_EVERYWHERE = """
    import importlib, os, signal, sys, traceback
    import opscope
    from tests.backends_under_test import BACKENDS, X
    from tests.differential.runtimes import runtime_named
    from opscope._backends.modules import backend_module
    from opscope._descriptors import BACKENDS as DESCRIPTORS
    backend, way, folder = BACKENDS[sys.argv[1]], sys.argv[2], sys.argv[3]
    package = next(name for name in backend.packages if importlib.util.find_spec(name))
    module = next(p.module for p in DESCRIPTORS[backend.name].packages if package in p.module)
    model, recording = backend.models.chain(), opscope.Recording(directory=folder)
    if way == "patch":
        opscope.patch(recording)
        runtime = runtime_named(module)
        work = lambda: runtime.use(runtime.new())
    else:
        importlib.import_module(module)
        backend_module(DESCRIPTORS[backend.name], "backend")
        Session = opscope.Session
        work = lambda: Session(model, backend=backend.name, recording=recording).run(X)

    # What Python does with an exception in a finalizer, and what the runtime does, is not ours.
    def place_of(frame, event):
        files = [each.f_code.co_filename for each, _ in traceback.walk_stack(frame)]
        if any(f"/{package}/" in name and "/opscope/" not in name for name in files):
            return None
        if event in ("call", "c_return") and frame.f_code.co_name != "__del__":
            return frame.f_code.co_filename, frame.f_lineno, event

    def in_child(function):
        hear, tell = os.pipe()
        if os.fork() == 0:
            try:
                os.write(tell, repr(function()).encode())
            finally:
                os._exit(0)
        os.close(tell)
        with os.fdopen(hear) as answer:
            result = answer.read()
        os.wait()
        return eval(result)

    def all_places():
        places = {}
        sys.setprofile(lambda frame, event, _: places.setdefault(place_of(frame, event)))
        work()
        sys.setprofile(None)
        return [place for place in places if place and place[0] != "<string>"]

    def interrupted_at(place):
        raised = []

        def handler(number, frame):
            raised.append(TimeoutError())
            raise raised[0]

        def watch(frame, event, _):
            if frame.f_lineno == place[1] and place_of(frame, event) == place:
                signal.raise_signal(signal.SIGALRM)

        signal.signal(signal.SIGALRM, handler)
        try:
            sys.setprofile(watch)
            work()
            sys.setprofile(None)
            outcome = "lost" if raised else "not reached"
        except BaseException as error:
            outcome = "arrived" if raised == [error] else repr(error)
        made = runtime.new() if way == "patch" else Session(model, backend=backend.name)
        level = made._capture.level if way != "patch" else made.profile().capture
        return outcome if level == "native" else f"left the level {level}"

    importlib.import_module("opscope._api.profile")
    places = in_child(all_places)[:: int(sys.argv[4])]
    outcomes = [(in_child(lambda: interrupted_at(place)), place) for place in places]
    wrong = [each for each in outcomes if each[0] not in ("arrived", "not reached")]
    assert not wrong, wrong
    assert sum(outcome == "arrived" for outcome, _ in outcomes) > 0.9 * len(places) > 30
"""


@pytest.mark.parametrize(
    ("backend", "way", "stride"),
    [(ONNX, "patch", 1), (TFLITE, "patch", 1), (ONNX, "Session", 5), (TFLITE, "Session", 5)],
    ids=lambda each: getattr(each, "name", each),
)
def test_a_deadline_arrives_from_everywhere_and_leaves_no_trace(backend, way, stride, folder):
    if backend is TFLITE and np.lib.NumpyVersion(np.__version__) < "1.26.0":
        pytest.skip("LiteRT itself looks for numpy._core in each new interpreter, and drops errors")
    done = run_python(_EVERYWHERE, installed(backend).name, way, folder, stride)
    assert "is recorded at level" not in done.stderr
