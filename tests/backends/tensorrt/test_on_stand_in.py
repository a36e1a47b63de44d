"""Running, over the stand-in for a device. tests/session has what all backends share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opscope
from opscope import _native
from opscope._analysis.baseline import Baselines
from opscope._api.profile import data_of
from opscope._backends.tensorrt.lanes import MAX_LANES
from opscope._backends.tensorrt.options import ShapeRange
from opscope._cli.main import main
from opscope._profile.runs import usual_ns_of
from tests.backends.tensorrt import running
from tests.backends.tensorrt.running import models, open_session
from tests.backends_under_test import X, Y
from tests.support import assert_sound, run_python

stand_in = pytest.importorskip("tests.backends.tensorrt.stand_in")
engine, trt = stand_in.engine, stand_in.trt
LAYER = "__myl_NegAbsMul_0"


@pytest.fixture
def gpu():
    with stand_in.installed() as gpu:
        yield gpu


def chain(**recording):
    return open_session(models.chain(), **recording)


def run_rows(session, *counts):
    for rows in counts:
        assert session.run(np.repeat(X, rows, 0))["y"].tolist() == Y.tolist() * rows
    return session.profile()


def sampled(profile):
    ids = [run.id for run in profile.runs if run.sampled]
    assert ids == [run.id for run in profile.runs if run.events]
    assert len(ids) == data_of(profile).timed_runs
    return ids


class Crowd:
    """Threads that each wait in mid-run, until the block ends."""

    def __init__(self, gpu, session, threads, inside):
        arrived, self._leave = threading.Semaphore(0), threading.Event()

        def wait(call):
            if call == "execute_async_v3":
                arrived.release()
                assert self._leave.wait(30)

        gpu.before = wait
        self._pool, self._runs = ThreadPoolExecutor(threads), []
        for thread in range(threads):
            self._runs.append(self._pool.submit(session.run, X))
            assert thread >= inside or arrived.acquire(timeout=30)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._leave.set()
        self._pool.shutdown()
        assert all(run.result()["y"].tolist() == Y.tolist() for run in self._runs)


def test_one_run_in_a_hundred_has_its_layers_timed(gpu):
    gpu.layer_ms = 0.00025
    profile = run_rows(chain(), *[1] * 201)
    assert (profile.capture, profile.latency.count) == ("builtin", 201)
    assert sampled(profile) == [1, 101, 201]
    (layer,) = profile.operators
    assert (layer.name, layer.op_type, layer.index) == (LAYER, "kgen", 0)
    assert (layer.placement, layer.timed_on) == ("TensorRT", "device")
    assert layer.sources == ("first", "second", "y")
    assert (layer.time.count, layer.time.total_ns) == (3, 750)
    assert [(e.start_ns, e.duration_ns) for e in profile.runs[100].events] == [(None, 250)]
    assert "3 of 201 runs (1 in 100)" in profile.summary()
    assert_sound(profile)


def test_the_environment_beats_this_backends_default_rate(gpu, monkeypatch):
    monkeypatch.setenv("OPSCOPE_SAMPLE_EVERY", "1")
    assert sampled(run_rows(chain(), 1, 1, 1)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("runs", "variable", "timed"), [(100, "", 10), (3, "", 1), (1, "", 1), (100, "50", 2)]
)
def test_bench_times_layers_however_few_its_runs(gpu, monkeypatch, tmp_path, runs, variable, timed):
    if variable:
        monkeypatch.setenv("OPSCOPE_SAMPLE_EVERY", variable)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_bytes(models.chain())
    assert main(["bench", "model", "--backend=tensorrt", f"--runs={runs}", "-o", "saved"]) == 0
    assert [op.time.count for op in opscope.load("saved").operators] == [timed]


def test_a_profile_names_the_device_and_the_cache_in_a_folder_too(gpu, folder):
    session = open_session(models.scalar(), {"device": 1}, directory=folder)
    session.run(np.float32(1))
    for profile in (session.profile(), opscope.load(folder)):
        found = [profile.environment[key] for key in ("device", "device_number", "engine_cache")]
        assert found == ["Stand-in", 1, "miss"]
        assert [op.timed_on for op in profile.operators] == ["device"]


@pytest.mark.parametrize("rate", [1, 2])
def test_a_profiled_run_is_neither_a_slow_run_nor_the_usual(gpu, rate):
    profile = run_rows(chain(sample_every=rate, slow_runs=256), *[1] * 60)
    assert bool(profile.slow_runs) == (rate == 2)
    assert (
        not data_of(profile).slow_table.sampled.any()
        and not data_of(profile).usual_table.sampled.any()
    )
    # The recorder knows the usual after three runs that count.
    known = [run.id for run in profile.runs if usual_ns_of(run) is not None]
    assert known == ([] if rate == 1 else list(range(8, 61, 2)))


def test_a_run_is_compared_only_with_those_that_were_timed_as_it_was(gpu):
    profile = run_rows(chain(sample_every=2), 4, 4, 4, 4, 4, 5, 4, 4, 6, 4, 4, 6, 4, 4)
    baselines = Baselines(data_of(profile))
    for run in profile.runs:
        for usual in (baselines.similar(run), baselines.any_size(run)):
            assert set(usual.runs.sampled.tolist()) == {run.sampled}


def test_layers_need_no_hooks(gpu, monkeypatch):
    monkeypatch.setattr(_native, "HAS_HOOKS", False)
    assert sampled(run_rows(chain(), 1, 1)) == [1]
    with pytest.raises(opscope.OpscopeError, match="tensorrt has no such level"):
        chain(capture="native")


def test_without_an_inspector_layers_have_only_names(gpu):
    gpu.fail("create_engine_inspector")
    (layer,) = run_rows(chain(), 1).operators
    assert (layer.name, layer.op_type, layer.index, layer.sources) == (LAYER, "Layer", None, ())


def test_the_twin_costs_no_scratch_and_exists_only_to_time_layers(gpu, monkeypatch):
    costs = []
    for capture, disable in (("builtin", "0"), ("runs", "0"), ("auto", "1")):
        monkeypatch.setenv("OPSCOPE_DISABLE", disable)
        with chain(capture=capture) as session:
            run_rows(session, 1, 1)
            costs.append((gpu.objects["context"], gpu.used))
    used = engine.SCRATCH_BYTES + 2 * X.nbytes
    assert costs == [(2, used), (1, used), (1, used)]


def test_a_twin_that_cannot_be_made_costs_only_the_layers(gpu, warnings_logged):
    gpu.fail("create_execution_context", 2)
    profile = run_rows(chain(), 1, 1)
    assert (profile.capture, profile.latency.count, profile.operators) == ("runs", 2, ())
    assert "a context for timing layers: create_execution_context was" in warnings_logged.pop()


def test_a_later_twin_that_cannot_be_made_costs_only_its_layers(gpu, warnings_logged):
    session = chain(sample_every=1)
    gpu.fail("create_execution_context", 2)
    with Crowd(gpu, session, threads=2, inside=2):
        pass
    profile = run_rows(session, 1, 1)
    assert (profile.latency.count, len(sampled(profile))) == (4, 2)
    assert "layers are not timed" in warnings_logged.pop()


@pytest.mark.parametrize("call", ["set_tensor_address", "execute_async_v3", "report_to_profiler"])
def test_a_twin_that_fails_costs_only_the_layers(gpu, warnings_logged, call):
    session = chain(sample_every=1)
    run_rows(session, 1)
    gpu.fail(call)
    profile = run_rows(session, 2, 2, 3)
    assert (sampled(profile), data_of(profile).failed_runs, gpu.objects["context"]) == ([1], 0, 1)
    assert f"{call} was made to fail" in warnings_logged.pop()
    assert f"{call} was made to fail" in profile.capture_reason


def test_buffers_are_reused_and_grow_in_few_steps(gpu):
    session = chain(sample_every=3)
    run_rows(session, *range(1, 201))
    assert gpu.counts["cudaMalloc"] <= 1 + 2 * 14
    before = gpu.counts.copy()
    run_rows(session, 7, 200, 0, 1, 1, 1, 1)
    assert not {"cudaMalloc", "cudaMallocHost", "cudaFree"} & set(gpu.counts - before)
    before = gpu.counts.copy()
    run_rows(session, 1, 1, 1)
    assert not {"set_input_shape", "set_tensor_address"} & set(gpu.counts - before)


def test_a_buffer_takes_no_spare_room_where_there_is_none(gpu):
    gpu.capacity = engine.SCRATCH_BYTES + 2 * 101 * X.nbytes
    session = chain()
    run_rows(session, 100)
    gpu.fail("cudaMalloc")
    run_rows(session, 101)
    with pytest.raises(opscope.OpscopeError, match=r"allocate 3,200 bytes on the GPU for 'x'"):
        run_rows(session, 200)
    run_rows(session, 101, 1)


def test_a_shape_outside_the_built_range_is_refused_and_is_no_run(gpu):
    session = open_session(models.chain(), {"free_dimensions": (2, 2, 8)})
    for rows in (9, 9, 1):
        message = rf"^input 'x' must have a shape from \[2, 4\] to \[8, 4\], not \[{rows}, 4\]"
        with pytest.raises(ValueError, match=message):
            run_rows(session, rows)
    assert run_rows(session, 8, 2).latency.count == 2


class TwoProfiles(engine.Engine):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._profiles.append({"x": ShapeRange((8, 4), (8, 4), (16, 4))})


def two_profiles():
    with stand_in.installed(kind=TwoProfiles) as gpu:
        return gpu, open_session(models.chain(), {"free_dimensions": (1, 1, 4)}, sample_every=2)


def test_a_run_takes_the_optimisation_profile_that_admits_it():
    gpu, session = two_profiles()
    run_rows(session, 1, 8, 16, 16, 4, 4)
    assert gpu.counts["set_optimization_profile_async"] == 4
    with pytest.raises(ValueError, match=r"to \[4, 4\], not \[6, 4\]; or .* from \[8, 4\]"):
        run_rows(session, 6)


def test_an_optimisation_profile_that_is_refused(warnings_logged):
    gpu, session = two_profiles()
    gpu.fail("set_optimization_profile_async")
    assert sampled(run_rows(session, 8, 1)) == []  # The twin's fault costs no run.
    assert "use optimisation profile 1: set_optimization" in warnings_logged.pop()
    gpu.fail("set_optimization_profile_async")
    with pytest.raises(opscope.OpscopeError, match="use optimisation profile 1: set_optimization"):
        run_rows(session, 8)
    run_rows(session, 8)


def test_tensorrt_10_0_has_only_the_first_calls_for_scratch(gpu, monkeypatch):
    def set_scratch(context, address):
        context._scratch = address

    monkeypatch.delattr(engine.Engine, "device_memory_size_v2")
    monkeypatch.delattr(engine.Engine, "get_aliased_input_tensor")
    monkeypatch.delattr(engine.Context, "set_device_memory")
    monkeypatch.setattr(engine.Engine, "device_memory_size", engine.SCRATCH_BYTES, raising=False)
    monkeypatch.setattr(engine.Context, "device_memory", property(None, set_scratch), raising=False)
    assert sampled(run_rows(chain(), 1, 2)) == [1]


def test_an_output_that_updates_an_input_in_place_shares_its_memory():
    class InPlace(engine.Engine):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._aliases["y"] = "x"

    with stand_in.installed(kind=InPlace) as gpu, chain(sample_every=2) as session:
        run_rows(session, 1, 1, 50, 50, 2)
        assert gpu.used == engine.SCRATCH_BYTES + 50 * X.nbytes
    assert gpu.is_empty


def test_an_output_that_holds_a_shape():
    class ShapeOut(engine.Engine):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._holds_shape.add("y")

    nodes, x = [models._node("Shape", ["x"], "y")], models._value("x", ["rows", 4])
    model = models._model(nodes, [x], [models._value("y", [2], running.INT64)])
    with stand_in.installed(kind=ShapeOut):
        session = open_session(model, sample_every=3)
    for rows in (2, 2, 5, 1, 1):
        assert session.run(np.repeat(X, rows, 0))["y"].tolist() == [rows, 4]


@pytest.mark.parametrize("rate", [1, 2, 100])
def test_outputs_whose_shapes_depend_on_the_data(gpu, rate):
    with open_session(running.ranks(), sample_every=rate) as session:
        running.check_data_dependent_shapes(session)
    assert gpu.is_empty


def test_no_memory_for_an_output_in_mid_run(gpu):
    session = open_session(running.ranks())
    gpu.capacity = engine.SCRATCH_BYTES + 40_000
    with pytest.raises(opscope.OpscopeError, match=r"for 'ranks'.*cudaErrorMemoryAllocation"):
        session.run(np.ones(4000, np.float32))
    assert session.run(np.float32([0, 1]))["ranks"].tolist() == [0]


@pytest.mark.parametrize("rate", [1, 2, 100])
def test_inputs_that_hold_shapes(gpu, rate):
    session = open_session(running.reshape(), running.RESHAPES, sample_every=rate)
    running.check_shape_inputs(session)
    profile = session.profile()
    assert sampled(profile) == [n for n in range(1, 8, rate) if n != 6]
    assert 6 in [run.id for run in profile.slow_runs]


@pytest.mark.parametrize("has_shape_output", [False, True])
def test_inputs_whose_shapes_disagree_are_refused_before_infer_shapes(gpu, has_shape_output):
    """The stand-in takes a call of infer_shapes with such inputs for a crash."""
    session = open_session(running.summed(has_shape_output), running.SUMMED)
    running.check_shapes_that_disagree(session)
    assert "work out the outputs' shapes" in session.profile().runs[0].error
    assert gpu.counts["infer_shapes"] == has_shape_output


@pytest.mark.parametrize(
    ("call", "turn"),
    [
        *[(call, 1) for call in ("cuCtxPushCurrent", "cudaStreamSynchronize")],
        *[(call, 1) for call in ("set_input_shape", "set_output_allocator")],
        *[(call, turn) for call in ("cudaMalloc", "cudaMallocHost") for turn in (1, 2, 3)],
        *[(call, turn) for call in ("cudaMemcpyAsync", "set_tensor_address") for turn in (1, 2, 3)],
        ("execute_async_v3", 1),
    ],
)
def test_each_failed_call_fails_its_run_and_no_other(gpu, call, turn):
    with open_session(running.ranks(), capture="runs") as session:
        gpu.fail(call, turn)
        with pytest.raises(
            opscope.OpscopeError, match=r"made to fail|cudaError|CUDA_ERROR"
        ) as raised:
            session.run(np.float32([1, 0, 1]))
        assert session.run(np.float32([0, 2, 2]))["ranks"].tolist() == [0, 1]
    assert [run.error for run in session.profile().runs] == [str(raised.value.__cause__), None]
    assert gpu.is_empty  # Though the error and its traceback are still held.


def test_an_interrupted_run_leaves_nothing_in_flight(gpu):
    def interrupt(call):
        if call == "execute_async_v3":
            raise KeyboardInterrupt

    session = chain()
    gpu.before, carry_on = interrupt, gpu.before
    with pytest.raises(KeyboardInterrupt):
        session.run(2 * X)
    gpu.before = carry_on
    assert run_rows(session, 1).runs[0].error == "KeyboardInterrupt"


@pytest.mark.parametrize(
    "call", ["cudaStreamCreateWithFlags", "cudaMalloc", "create_execution_context"]
)
def test_a_session_that_cannot_open_leaves_nothing_on_the_device(gpu, call):
    gpu.fail(call)
    with pytest.raises(opscope.OpscopeError, match=r"^cannot (make|allocate)") as raised:
        chain()
    assert gpu.is_empty, raised


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("get_tensor_dtype", "DataType.BF16", "'x' is BF16, which numpy lacks"),
        ("get_tensor_format", "TensorFormat.CHW32", "'x' is laid out as CHW32"),
    ],
)
def test_tensors_that_no_array_can_hold(gpu, monkeypatch, method, answer, message):
    kind, member = answer.split(".")
    monkeypatch.setattr(engine.Engine, method, lambda *_: getattr(getattr(trt, kind), member))
    with pytest.raises(opscope.OpscopeError, match=message) as raised:
        chain()
    assert gpu.is_empty, raised


def test_threads_run_at_once_each_on_its_own_stream_up_to_a_limit(gpu):
    session = open_session(models.chain(), running.SIZES | {"device": 1})
    with Crowd(gpu, session, threads=MAX_LANES + 2, inside=MAX_LANES):
        assert [stream.device for stream in gpu.streams.values()] == [1] * MAX_LANES
    assert len(gpu.streams) == max(run.concurrency for run in session.profile().runs) == MAX_LANES


def test_threads_take_turns_if_there_is_no_memory_for_more(gpu, warnings_logged):
    gpu.capacity = engine.SCRATCH_BYTES * 3 // 2
    session, tried = chain(), threading.Event()
    with Crowd(gpu, session, threads=1, inside=1):
        gpu.before = lambda call: call == "cudaStreamDestroy" and tried.set()
        other = threading.Thread(target=run_rows, args=(session, 1))
        other.start()
        assert tried.wait(30)
    other.join()
    assert [run.concurrency for run in session.profile().runs] == [1, 1]
    assert "no more than 1 run at once" in warnings_logged.pop()


@pytest.mark.parametrize("contexts", [[], ["the application's own"]])
def test_a_thread_is_left_with_the_context_that_it_had(gpu, contexts):
    gpu.contexts[:] = contexts
    with open_session(models.scalar(), {"device": 1}) as session:
        assert gpu.contexts == contexts
        session.run(np.float32(1))
        gpu.fail("cudaMemcpyAsync")
        with pytest.raises(opscope.OpscopeError):
            session.run(np.float32(1))
        assert gpu.contexts == contexts
    assert gpu.contexts == contexts and gpu.is_empty


def test_no_thread_outlives_the_load(gpu):
    before = threading.enumerate()
    with chain():
        assert threading.enumerate() == before


def test_close_frees_the_device_once_the_runs_in_flight_have_ended(gpu):
    session = chain()
    with Crowd(gpu, session, threads=2, inside=2):
        session.close()
        assert (len(gpu.streams), gpu.counts["cudaFree"]) == (2, 0)
    assert gpu.is_empty
    assert session.profile().latency.count == 2


def test_a_session_that_is_dropped_frees_the_device_though_a_step_fails(gpu):
    run_rows(chain(), 1)
    assert gpu.is_empty
    gpu.fail("cudaFree")
    run_rows(chain(), 1)
    assert (len(gpu.allocations), gpu.streams, +gpu.objects) == (1, {}, {})


def test_a_forked_child_is_told_and_never_touches_the_device():
    program = """
        import gc, os, sys
        import opscope
        from tests.backends.tensorrt import running, stand_in
        from tests.backends_under_test import X

        with stand_in.installed() as gpu:
            session = running.open_session(running.models.chain())
        session.run(X)
        if not os.fork():
            before = gpu.counts.copy(), gpu.objects.copy()
            try:
                session.run(X)
            except opscope.OpscopeError as error:
                print(error, session.profile().latency.count)
            session.close()
            del session
            gc.collect()
            print((gpu.counts, gpu.objects) == before, flush=True)
            os._exit(0)
        os.wait()
        print(session.run(X)["y"].shape)
    """
    told, untouched, parents = run_python(program).stdout.splitlines()
    assert told.startswith("this session was opened before a fork") and told.endswith(" 0")
    assert (untouched, parents) == ("True", "(1, 4)")


def test_the_engines_scratch_is_shown_as_its_arena():
    with stand_in.installed():
        session = open_session(models.chain(), sample_every=1)
    session.run(np.ones((1, 4), np.float32))
    profile = session.profile()
    assert profile.shape_classes[0].peak_bytes is None
    assert "the arena holds 64.0 KiB" in profile.summary(brief=True)
