"""A plugin's failure never reaches a run, and the application's own exceptions always do."""

import ctypes
import signal
import socket
import sys
import threading
from types import FunctionType
from unittest import mock

import numpy as np
import pytest

from tests.backends_under_test import ONNX, X, Y, installed

pytest.importorskip("opentelemetry.sdk.trace")

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from opscope.opentelemetry import instrument


class PluginError(Exception):
    pass


class DeadlineError(Exception):
    pass


def raises(*_, **__):
    raise PluginError("it broke")


def times_out(*_, **__):
    one, other = socket.socketpair()
    with one, other, one.makefile("rb") as answer:
        one.settimeout(0.001)
        answer.read(1)


def processor(**methods):
    made = SpanProcessor()
    vars(made).update(methods)
    return made


@pytest.fixture
def session():
    return installed(ONNX).session()


@pytest.mark.parametrize(
    "fail", [raises, times_out, mock.Mock(side_effect=PluginError)], ids=["own", "socket", "mock"]
)
@pytest.mark.parametrize("part", ["on_start", "on_end", "should_sample", "get_span_context"])
def test_a_failing_plugin_costs_one_warning(session, tracer, part, fail, warnings_logged):
    failing, parent = TracerProvider(shutdown_on_exit=False), tracer.start_span("request")
    if part == "should_sample":
        failing.sampler = mock.Mock(should_sample=fail)
    elif part == "get_span_context":
        parent.get_span_context = fail
    else:
        # Unlike `add_span_processor`, this does not put the SDK's own `except` around it.
        failing = TracerProvider(
            active_span_processor=processor(**{part: fail}), shutdown_on_exit=False
        )
    instrument(failing)
    with trace.use_span(parent):
        for _ in range(3):
            assert session.run(X)["y"].tolist() == Y.tolist()
    runs = session.profile().runs
    assert [run.error for run in runs] == [None] * 3
    assert all(bool(run.trace_id) == (part != "get_span_context") for run in runs)
    assert len(warnings_logged) == 1 and "could not be traced" in warnings_logged.pop()


@pytest.mark.parametrize("module", ["application", "opentelemetry.exporter.otlp"])
@pytest.mark.parametrize("fail", [raises, times_out])
def test_a_failing_exporter_does_not_reach_a_run(session, provider, tracer, fail, module, caplog):
    export = FunctionType(fail.__code__, {**globals(), "__name__": module})
    provider.add_span_processor(SimpleSpanProcessor(mock.Mock(export=export)))
    with trace.use_span(tracer.start_span("request")):
        assert session.run(X)["y"].tolist() == Y.tolist()
    assert [record.name for record in caplog.records] == ["opentelemetry.sdk.trace.export"]


def test_a_failing_plugin_does_not_hide_the_runs_own_error(tracer, warnings_logged):
    session = installed(ONNX).session("lookup")
    instrument(TracerProvider(mock.Mock(should_sample=raises), shutdown_on_exit=False))
    with pytest.raises(Exception, match="out of"), trace.use_span(tracer.start_span("request")):
        session.run(np.int64([9]))
    assert "PluginError('it broke')" in warnings_logged.pop()


def test_a_processor_may_run_a_model(session, provider, tracer, spans):
    provider.add_span_processor(processor(on_end=lambda _: session.run(X)))
    with trace.use_span(tracer.start_span("request")):
        session.run(X)
    assert (len(spans()), len(session.profile().runs)) == (1, 2)


def by_a_signal(kind):
    def handler(number, frame):
        raise kind

    signal.signal(signal.SIGUSR1, handler)
    signal.raise_signal(signal.SIGUSR1)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError, DeadlineError, ValueError])
def test_a_signal_handlers_exception_arrives_from_every_call(session, spans, tracer, kind):
    def is_interrupted_at(wanted):
        calls = 0

        def watch(frame, event, _):
            nonlocal calls
            if event == "call" and (calls := calls + 1) == wanted:
                by_a_signal(kind)

        sys.setprofile(watch)
        try:
            session.run(X)
        except kind:
            return True
        finally:
            sys.setprofile(None)
        assert calls < wanted, "the exception was lost"
        return False

    before = signal.getsignal(signal.SIGUSR1)
    try:
        with trace.use_span(tracer.start_span("request")):
            session.run(X)
            assert sum(map(is_interrupted_at, range(1, 300))) > 50
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert {run.concurrency for run in session.profile().runs} == {1}  # None was left in flight.


@pytest.mark.parametrize("kind", [TimeoutError, DeadlineError])
def test_an_exception_that_is_planted_in_the_sdk_arrives(session, provider, tracer, kind):
    namespace = {
        "__name__": "opentelemetry.sdk.trace",
        "plant": ctypes.pythonapi.PyThreadState_SetAsyncExc,
        "arguments": (ctypes.c_ulong(threading.get_ident()), ctypes.py_object(kind)),
    }
    exec("def on_end(span):\n    plant(*arguments)\n    while True: pass", namespace)
    provider.add_span_processor(processor(on_end=namespace["on_end"]))
    with pytest.raises(kind), trace.use_span(tracer.start_span("request")):
        session.run(X)
