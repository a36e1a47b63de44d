import numpy as np
import pytest

import opscope
from opscope._backends.tflite_micro import canaries
from opscope._backends.tflite_micro.runtime import installed_module, runtime_of
from opscope._capture import self_check
from opscope._cli.bench_inputs import make_inputs
from tests.backends_under_test import MICRO, TFLITE, X, Y, installed, loop_inputs
from tests.models import tflite_models as models
from tests.models.tflite_builder import Model
from tests.support import assert_sound, names, run_python, shared_data


def described(session, feeds):
    for feed in feeds:
        session.run(feed)
    profile = session.profile()
    assert_sound(profile)
    operators = [
        (op.name, op.index, op.op_type, op.placement, op.inputs, op.sources)
        + ((op.parent.name,) if op.parent else ())
        for op in profile.operators
    ]
    return operators, [names(run) for run in profile.runs]


def without_xnnpack(model):
    installed(TFLITE)
    resolver = opscope.tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return opscope.Session(model, options={"op_resolver": resolver})


@pytest.mark.parametrize(
    "name", ["shared_body", "unnamed", "quantised", "resource_counter", "signatures"]
)
def test_operators_and_ends_are_those_of_tflite(name):
    content = getattr(models, name)()
    ours, theirs = MICRO.open(content), without_xnnpack(content)
    for side in ("inputs", "outputs"):
        mine, other = (
            [(spec.name, spec.dtype, spec.quantization) for spec in getattr(session, side)]
            for session in (ours, theirs)
        )
        assert mine == other
    feeds = [make_inputs(ours.inputs, [], 0)]
    if name == "shared_body":
        feeds = [feeds[0] | {"flag": np.array(flag)} for flag in (True, False)]
    assert described(ours, feeds) == described(theirs, feeds)


def test_a_signatures_names_lead_to_the_right_tensors():
    model = Model()
    g = model.graph()
    a, b = g.input("a", shape=[1]), g.input("b", shape=[1])
    difference, total = g.op("SUB", [a, b], "difference"), g.op("ADD", [a, b], "total")
    g.outputs(difference, total)
    model.signature("s", g, inputs={"z": a, "k": b}, outputs={"q": difference, "p": total})
    outputs = MICRO.open(model.build()).run({"z": np.float32([5]), "k": np.float32([2])})
    assert {name: value.tolist() for name, value in outputs.items()} == {"p": [7], "q": [3]}


@pytest.mark.parametrize(
    "name", ["person_detect", "micro_speech_quantized", "trained_lstm", "dtln_noise_suppression"]
)
def test_real_models_are_bit_identical_to_stock(name):
    path = shared_data(f"tflite/{name}.tflite")
    session = MICRO.open(path)
    stock = installed_module().Interpreter.from_file(path, arena_size=1 << 20)
    for seed in range(5):
        if seed == 3:
            session.reset_state()
            stock.reset()
        (x,) = make_inputs(session.inputs, [], seed).values()
        stock.set_input(x, 0)
        stock.invoke()
        (y,) = session.run(x).values()
        expected = stock.get_output(0)
        assert (y.dtype, y.shape, y.tobytes()) == (
            expected.dtype,
            expected.shape,
            expected.tobytes(),
        )
    profile = session.profile()
    assert (profile.capture, {op.time.count for op in profile.operators}) == ("native", {5})


def test_a_kernel_that_counts_its_loads_is_loaded_once(tmp_path):
    model = Model()
    g = model.graph()
    x = g.input("x", np.int8, [1, 1, 2, 96])
    buffers = [g.tensor(f"buffer_{number}", np.int8, [1, 2, 2, 96]) for number in range(3)]
    g.outputs(*(g.op("CUSTOM", [x], each, custom_name="CIRCULAR_BUFFER") for each in buffers))
    (tmp_path / "model").write_bytes(model.build())
    program = """
        import sys
        import numpy as np
        import opscope
        x = np.ones((1, 1, 2, 96), np.int8)
        session = opscope.Session(sys.argv[1], backend="tflite-micro")
        for _ in range(4):
            session.run(x)
        print(*(len(run.events) for run in session.profile().runs))
    """
    # Each has a period of two, and a run ends at the first that is not due.
    assert run_python(program, tmp_path / "model").stdout == "1 2 1 3\n"


@pytest.mark.parametrize("capture", ["native", "runs"])
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.int64, np.float64])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_arrays_pass_whole_and_outlive_the_session(capture, dtype, shape):
    model = Model()
    g = model.graph()
    g.outputs(g.input("x", dtype, shape))
    x = np.arange(1, 1 + np.prod(shape)).astype(dtype).reshape(shape)
    with MICRO.open(model.build(), recording=opscope.Recording(capture=capture)) as session:
        outputs = [session.run(form)["x"] for form in (x, x.copy("F"))]
        session.run(np.zeros_like(x))
    for y in outputs:
        assert (type(y), y.dtype, y.shape, y.tolist()) == (np.ndarray, dtype, shape, x.tolist())


def test_after_clear_totals_by_type_hold_only_later_runs():
    session = MICRO.session("loop")
    session.run(loop_inputs(500))
    session.recorder.clear()
    session.run(loop_inputs(2))
    profile = session.profile()
    (run,) = profile.runs
    for op_type, calls in {"WHILE": 1, "LESS": 3, "ADD": 4, "MUL": 2}.items():
        times = [op.time for op in profile.operators if op.op_type == op_type]
        events = [event.duration_ns for event in run.events if event.operator.op_type == op_type]
        assert sum(time.count for time in times) == len(events) == calls
        assert sum(time.total_ns for time in times) == sum(events)


@pytest.mark.parametrize("capture", ["native", "runs"])
def test_reset_state_runs_the_models_initialiser_again(capture):
    content = bytearray(models.resource_counter())
    schema = installed_module().schema_fb
    schema.Model.GetRootAs(content).Buffers(1).DataAsNumpy().view(np.float32)[:] = 10
    session = MICRO.open(content, recording=opscope.Recording(capture=capture))
    for _ in range(2):
        totals = [session.run(X)["total"].tolist() for _ in range(2)]
        assert totals == [(10 + X).tolist(), (10 + 2 * X).tolist()]
        session.reset_state()
    counts = {op.time.count for op in session.profile().operators if not op.parent}
    assert counts == ({4} if capture == "native" else set())


@pytest.mark.parametrize("capture", ["native", "runs"])
def test_a_failed_run_is_recorded_up_to_its_operator(capture):
    session = MICRO.open(models.loop(), recording=opscope.Recording(capture=capture))
    with pytest.raises(opscope.OpscopeError, match="could not run an operator"):
        session.run(loop_inputs(1))  # It cannot add int64.
    assert session.run(loop_inputs(0))["y"].tolist() == [0] * 4
    failed, good = session.profile().runs
    assert (bool(failed.error), good.error) == (True, None)
    assert names(failed) == (["count", "more", "next"] if capture == "native" else [])


def fall_to_runs(warnings_logged):
    session = MICRO.session()
    assert session.run(X)["y"].tolist() == Y.tolist()
    profile = session.profile()
    assert (profile.capture, profile.latency.count) == ("runs", 1)
    assert profile.capture_reason in warnings_logged.pop()
    return profile.capture_reason


@pytest.fixture
def layout():
    return self_check.checked_layout(runtime_of(installed_module()), "native")


@pytest.mark.parametrize(
    "offset", ["wrapper", "interpreter", "graph", "profiler", "subgraph", "node"]
)
def test_the_self_check_catches_a_wrong_offset(offset, layout, monkeypatch, warnings_logged):
    monkeypatch.setattr(canaries, "_learn", lambda _: layout | {offset: layout[offset] - 8})
    monkeypatch.setattr(self_check, "_outcomes", {})
    assert "the self-check failed" in fall_to_runs(warnings_logged)


def test_a_build_that_does_not_export_its_graph(layout, monkeypatch, warnings_logged):
    monkeypatch.setattr(canaries, "GRAPH_CONSTRUCTOR", "absent")
    monkeypatch.setattr(self_check, "_outcomes", {})
    assert "does not export absent" in fall_to_runs(warnings_logged)


def test_sessions_give_their_memory_back():
    program = """
        import gc
        from tests.backends_under_test import MICRO, X
        def resident_pages(sessions):
            for _ in range(sessions):
                MICRO.session(buffer_events=64).run(X)
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1])
        before = resident_pages(50)
        print(resident_pages(300) - before)
    """
    assert int(run_python(program).stdout) < 600  # Each leaked interpreter is 4 pages or more.
