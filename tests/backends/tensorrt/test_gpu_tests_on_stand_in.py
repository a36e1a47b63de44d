"""What `make test-gpu` runs, over the stand-in, so that a GPU is not spent on plain mistakes.

This shows nothing about a GPU, and holds no time to a limit.
"""

import importlib
from functools import partial

import pytest

from opscope import OpscopeError
from opscope._api.profile import data_of
from tests.backends.tensorrt import running, test_on_gpu
from tests.backends_under_test import TENSORRT, X

stand_in = pytest.importorskip("tests.backends.tensorrt.stand_in")


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(running, "deep", partial(running.deep, 64))
    monkeypatch.setattr(test_on_gpu, "X", test_on_gpu.X[:, :64])
    with stand_in.installed() as gpu:
        monkeypatch.setattr(test_on_gpu, "free_bytes", lambda: gpu.capacity - gpu.used)
        yield gpu


def test_the_comparison_with_onnx_runtime(gpu):
    compare = test_on_gpu.test_outputs_are_close_to_onnx_runtimes_and_the_same_when_profiled
    compare(running.models.fusable, [(1, 64), (33, 64)])
    assert gpu.counts["report_to_profiler"] == 2


def test_the_check_of_memory_sees_a_leak(gpu, monkeypatch):
    test_on_gpu.test_device_memory_is_flat_over_runs_and_over_sessions()
    monkeypatch.setattr(stand_in.Cuda, "cudaFree", lambda *_: (stand_in.device.Status.cudaSuccess,))
    with pytest.raises(AssertionError):
        test_on_gpu.test_device_memory_is_flat_over_runs_and_over_sessions()


def test_the_check_of_layer_times_sees_those_that_fall_short(gpu):
    gpu.layer_ms = 1e-6
    with pytest.raises(AssertionError, match="median"):
        test_on_gpu.test_layer_times_add_up_to_the_profiled_run()


def test_the_benchmark(gpu):
    benchmark = importlib.import_module("benchmarks.tensorrt")
    session = running.open_session(running.models.chain())
    (figure,) = benchmark.against_a_bare_loop(session, "chain", {"x": X}, rounds=2)
    assert figure.name.startswith("chain on Stand-in") and figure.limit == "+2.0%"
    assert gpu.counts["execute_async_v3"] == 2 + 2 * 3 * 125
    assert data_of(session.profile()).timed_runs == 3


def test_without_a_gpu_they_fail_and_do_not_skip(monkeypatch):
    runtime = stand_in.device.real
    monkeypatch.setattr(runtime, "cudaDriverGetVersion", lambda: (runtime.cudaError_t(0), 0))
    for test in (test_on_gpu.test_inputs_that_hold_shapes, TENSORRT.session):
        with pytest.raises(OpscopeError, match="no NVIDIA driver"):
            test()
