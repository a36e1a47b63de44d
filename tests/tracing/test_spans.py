"""Runs in traces, with the real SDK."""

import asyncio
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import opscope
from opscope._cli.main import main
from opscope._profile.tensor_spec import shapes_text
from tests.backends_under_test import ONNX, TFLITE, X, installed, loop_inputs
from tests.following import eventually, started
from tests.models import stalling
from tests.support import run_python

pytest.importorskip("opentelemetry.distro")

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.instrumentation.utils import suppress_instrumentation

from opscope.opentelemetry import instrument, uninstrument

OUTSIDE = "(outside operators)"
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
HANGS = f"""
import opscope
from opentelemetry import trace
from tests.backends_under_test import ONNX, loop_inputs

opscope.opentelemetry.instrument()
session = ONNX.session("loop")
for _ in range(10):
    session.run(loop_inputs(1))
parent = trace.NonRecordingSpan(trace.SpanContext(0x{TRACE_ID}, 7, is_remote=True))
with trace.use_span(parent), opscope.tag("stuck"):
    session.run(loop_inputs(1 << 60))
"""


def id_of(span):
    return f"{span.get_span_context().trace_id:032x}"


def remote(trace_id, flags):
    """The current span of a program that has only the API, after it has read a `traceparent`."""
    ids = trace.SpanContext(trace_id, 7, is_remote=True, trace_flags=trace.TraceFlags(flags))
    return trace.use_span(trace.NonRecordingSpan(ids))


def listed_us(text):
    return {
        name: int(ms + us)
        for name, ms, us in re.findall(r"(.+?) \+?(\d+)\.(\d{3}) ms(?:, )?", text)
    }


def own_us(run):
    own_ns = Counter()
    for event in run.events:
        own_ns[event.operator] += event.duration_ns
        own_ns[event.operator.parent] -= event.duration_ns
    return {
        f"{op.name} ({op.op_type})" if op.op_type else op.name: (ns + 500) // 1000
        for op, ns in own_ns.most_common()
        if op and ns > 0
    }


def assert_describes(span, run, parent):
    said = span.attributes
    assert (span.parent, run.trace_id) == (parent.get_span_context(), id_of(parent))
    assert said["opscope.run"] == f"{run.session_id}/{run.id}"
    assert span.end_time - span.start_time == run.duration_ns
    assert abs(span.start_time / 1e9 - run.started_at.timestamp()) < 2e-6
    assert said["opscope.input_shapes"] == shapes_text(run.input_shapes.items())
    assert said.get("opscope.cpu_ns") == run.cpu_ns
    listed, own = listed_us(said["opscope.operators"]), own_us(run)
    assert listed.items() <= own.items()
    assert list(listed.values()) == list(own.values())[:5]


def test_a_run_in_a_sampled_trace_is_one_child_span(backend, tracer, spans):
    session = backend.session()
    for _ in range(10):
        session.run(X)
    with tracer.start_as_current_span("request") as parent, opscope.tag("mine"):
        session.run(X)
    session.run(X)

    profile, (span,) = session.profile(), spans()
    assert [run.trace_id for run in profile.runs] == [None] * 10 + [id_of(parent), None]
    assert_describes(span, profile.runs[10], parent)
    said, facts = span.attributes, profile.environment
    assert span.name == f"run {profile.model.name}"
    assert (said["opscope.model"], said["opscope.tag"]) == (profile.model.name, "mine")
    assert said["opscope.runtime"] == f"{facts['runtime']} {facts['runtime_version']}"
    assert 0 < said["opscope.cpu_ns"] <= profile.runs[10].duration_ns
    assert span.status.is_unset


@pytest.mark.parametrize("trace_id", [1, 1 << 64, 0xAB << 120 | 0xCD, (1 << 128) - 1])
def test_a_run_in_an_unsampled_trace_gets_only_its_id(spans, trace_id, folder, tmp_path):
    session = installed(ONNX).session(directory=folder)
    with remote(trace_id, flags=2), opscope.tag("odd length"):
        session.run(X)
    session.profile().save(tmp_path / "saved.json")
    for profile in (session.profile(), opscope.load(folder), opscope.load(tmp_path / "saved.json")):
        for (run,) in (profile.runs, profile.slow_runs):
            assert (run.trace_id, run.tag) == (f"{trace_id:032x}", "odd length")
            assert run.input_shapes == {"x": (1, 4)}
    assert not spans()
    session.profile().export(tmp_path / "events.csv", "csv", table="events")
    header, row, *_ = (tmp_path / "events.csv").read_text().splitlines()
    assert header.endswith(",trace_id") and f"{trace_id:032x}" in row.rpartition(",")[2]


def test_the_context_may_be_kept_elsewhere(provider, tracer, spans, monkeypatch):
    stack = [Context()]
    elsewhere = SimpleNamespace(
        attach=stack.append, detach=lambda _: stack.pop(), get_current=lambda: stack[-1]
    )
    monkeypatch.setattr("opentelemetry.context._RUNTIME_CONTEXT", elsewhere)
    instrument(provider)
    session = installed(ONNX).session()
    with tracer.start_as_current_span("request") as parent:
        session.run(X)
    assert_describes(*spans(), *session.profile().runs, parent)


def test_which_runs_get_no_span(provider, tracer, spans):
    session = installed(ONNX).session()
    with trace.use_span(trace.INVALID_SPAN):
        session.run(X)
    with tracer.start_as_current_span("request") as parent:
        with suppress_instrumentation():
            session.run(X)
        session.recorder.pause()
        session.run(X)
        session.recorder.resume()
        uninstrument()
        session.run(X)
        assert not spans()
        instrument(provider)
        instrument(provider)
        session.run(X)
    ids = [run.trace_id for run in session.profile().runs]
    assert (ids, len(spans())) == ([None, id_of(parent), None, id_of(parent)], 1)


@pytest.mark.needs("nesting")
def test_operators_are_ranked_by_own_time_also_past_the_rings_size(backend, tracer, spans):
    whole, cut = backend.session("loop"), backend.session("loop", buffer_events=16)
    with tracer.start_as_current_span("request") as parent:
        whole.run(loop_inputs(300))
        cut.run(loop_inputs(300))
    assert_describes(spans()[0], whole.profile().runs[0], parent)
    assert cut.profile().runs[0].truncated
    own = {
        f"{op.name} ({op.op_type})": (op.self_ns + 500) // 1000 for op in cut.profile().operators
    }
    listed = listed_us(spans()[1].attributes["opscope.operators"])
    assert listed.items() <= own.items() and max(listed.values()) == max(own.values())


def test_a_run_whose_operators_are_not_timed_lists_none(tracer, spans):
    session = installed(ONNX).session(sample_every=2)
    with tracer.start_as_current_span("request"):
        session.run(X)
        session.run(X)
    assert ["opscope.operators" in span.attributes for span in spans()] == [True, False]


@pytest.mark.parametrize("rows", [1000, 1001], ids=["same shapes", "new shapes"])
@pytest.mark.parametrize("backend", [ONNX, TFLITE], ids=lambda each: each.name)
def test_a_slow_run_says_how_far_over_it_was_and_where(backend, rows, tracer, spans):
    session = installed(backend).open(stalling.padding(backend.name), threads=1)
    for _ in range(50):
        session.run(stalling.padding_inputs(backend.name, rows=1000))
    with tracer.start_as_current_span("request"):
        session.run(stalling.padding_inputs(backend.name, width=20_000_000, rows=rows))
    run, said = session.profile().runs[-1], spans()[0].attributes
    assert said["opscope.usual_ns"] + said["opscope.excess_ns"] == run.duration_ns
    assert said["opscope.excess_ns"] > 10 * said["opscope.usual_ns"] > 0
    slower = listed_us(said["opscope.slower_operators"])
    (padded,) = slower.keys() - {OUTSIDE}
    assert padded.startswith("padded (") and 0.9 < slower[padded] / own_us(run)[padded] <= 1


@pytest.mark.needs("bounds_check")
def test_a_failed_run_has_an_error_status(backend, tracer, spans):
    session = backend.session("lookup")
    with pytest.raises(Exception) as raised, tracer.start_as_current_span("request") as parent:
        session.run(np.int64([9]))
    (run,), (span,) = session.profile().runs, spans()
    assert run.trace_id == id_of(parent)
    assert (span.status.status_code, span.status.description) == (trace.StatusCode.ERROR, run.error)
    assert span.attributes["error.type"].endswith(type(raised.value.__cause__).__name__)


@pytest.mark.parametrize("is_parallel", [False, True])
def test_every_way_of_running_the_onnx_drop_in(tracer, spans, is_parallel):
    model = installed(ONNX).models.chain()
    from tests.backends.onnxruntime.ways_to_run import WAYS, ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 2  # `run_async` needs them.
    if is_parallel:
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    session = opscope.onnxruntime.InferenceSession(model, options)
    for number, way in enumerate(WAYS):
        with tracer.start_as_current_span("request") as parent:
            way(session, {"x": X})
        assert_describes(spans()[number], session.profile().runs[number], parent)
    assert len(spans()) == len(WAYS)


def test_an_async_run_that_fails_has_an_error_status(tracer, spans):
    model = installed(ONNX).models.lookup()
    from tests.backends.onnxruntime.ways_to_run import ort, run_async

    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = opscope.onnxruntime.InferenceSession(model, options)
    with pytest.raises(RuntimeError) as raised, tracer.start_as_current_span("request"):
        run_async(session, {session.get_inputs()[0].name: np.int64([9])})
    assert spans()[0].status.description == str(raised.value)


def test_the_tflite_drop_in_and_its_signature_runners(tracer, spans):
    model = installed(TFLITE).models.one_signature()
    interpreter = opscope.tflite.Interpreter(model_content=model)
    interpreter.allocate_tensors()
    with tracer.start_as_current_span("request") as parent:
        interpreter.invoke()
        interpreter.get_signature_runner()(features=np.tile(X, (3, 1)))
    for span, run in zip(spans(), interpreter.profile().runs, strict=True):
        assert_describes(span, run, parent)
    assert len(spans()) == 2


def test_threads_and_tasks_keep_their_own_traces(tracer, spans):
    session = installed(ONNX).session()

    async def request():
        with tracer.start_as_current_span("request") as parent, opscope.tag(id_of(parent)):
            await asyncio.to_thread(session.run, X)
            session.run(X)

    async def requests():
        await asyncio.gather(*(request() for _ in range(25)))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: asyncio.run(requests()), range(2)))
    assert len(spans()) == len(session.profile().runs) == 100
    assert all(id_of(span) == span.attributes["opscope.tag"] for span in spans())
    assert all(run.trace_id == run.tag for run in session.profile().runs)


def test_a_hanging_run_and_then_a_killed_one_have_their_trace_id(folder, capsys):
    installed(ONNX)

    def explained():
        return main(["explain", str(folder), "--tag", TRACE_ID]) == 0 and capsys.readouterr().out

    with started(sys.executable, "-c", HANGS, env={"OPSCOPE_DIRECTORY": str(folder)}):
        assert re.search(rf"Trace +{TRACE_ID}", eventually(explained))
    (run,) = [run for run in opscope.load(folder).slow_runs if run.id == 0]
    assert (run.trace_id, run.tag, run.input_shapes["x"]) == (TRACE_ID, "stuck", (4,))


def test_the_global_provider_may_be_set_later_and_a_self_check_makes_no_span():
    installed(ONNX)
    run_python("""
        import opscope
        from tests.backends_under_test import ONNX, X
        session = ONNX.session()
        with opscope.tag("a"):
            session.run(X)
        assert not [name for name in __import__("sys").modules if name.startswith("opentelemetry")]

        opscope.opentelemetry.instrument()
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, SpanProcessor
        from tests.backends_under_test import TFLITE
        ended, processor, provider = [], SpanProcessor(), TracerProvider()
        processor.on_end = lambda span: ended.append(span.instrumentation_scope.name)
        provider.add_span_processor(processor)
        trace.set_tracer_provider(provider)
        with trace.get_tracer("application").start_as_current_span("request"):
            session.run(X)
            TFLITE.session()
        assert ended == ["opscope", "application"], ended
    """)


def test_mistakes_get_a_clear_error():
    with pytest.raises(opscope.OpscopeError, match="must be a TracerProvider, not 'mine'"):
        instrument("mine")
    code = "import sys; sys.modules['opentelemetry'] = None; import opscope.opentelemetry"
    assert "pip install 'opscope[opentelemetry]'" in run_python(code, status=1).stderr
