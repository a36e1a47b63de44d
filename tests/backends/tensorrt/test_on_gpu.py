"""What only a real GPU can show. `make test-gpu` runs these, and they fail without one."""

import importlib
import statistics

import numpy as np
import pytest

from opscope._backends.tensorrt.cuda import checked, cudart
from opscope._cli.bench_inputs import make_inputs
from tests.backends.tensorrt import running
from tests.backends.tensorrt.running import models, open_session
from tests.support import ROOT, assert_sound

pytestmark = pytest.mark.gpu
BATCHES = {"free_dimensions": (1, 1024, 1024)}
X = np.random.default_rng(1).normal(size=(1024, 1024)).astype(np.float32)


def free_bytes():
    """Of the whole GPU, so nothing else may be using it."""
    return checked(cudart().cudaMemGetInfo(), "ask for the free memory")[0]


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (models.fusable, [(1, 64), (33, 64)]),
        (models.wide, [(1, 64), (33, 64)]),
        (lambda: str(ROOT / "build" / "models" / "minilm.onnx"), [(1, 16), (3, 64)]),
    ],
    ids=["fusable", "wide", "minilm"],
)
def test_outputs_are_close_to_onnx_runtimes_and_the_same_when_profiled(model, shapes):
    reference = importlib.import_module("onnxruntime").InferenceSession(model())
    session = open_session(model(), {"free_dimensions": (1, 16, 64)}, sample_every=2)
    # TensorRT-RTX puts in kernels for a shape whenever it has compiled them, in any context.
    changes_kernels = session.profile().environment["runtime"] == "tensorrt-rtx"
    names = [spec.name for spec in session.outputs]
    for shape in shapes:
        feed = make_inputs(session.inputs, [(None, shape)], 0)
        profiled, plain = session.run(feed), session.run(feed)
        for name, expected in zip(names, reference.run(names, feed), strict=True):
            # TF32 keeps ten bits of a product's operands.
            close = 0.01 * np.abs(expected).max()
            np.testing.assert_allclose(plain[name], expected, atol=close)
            np.testing.assert_allclose(profiled[name], plain[name], 0, close * changes_kernels)
    assert [bool(run.events) for run in session.profile().runs] == [True, False] * len(shapes)


def test_outputs_whose_shapes_depend_on_the_data():
    running.check_data_dependent_shapes(open_session(running.ranks(), sample_every=2))


def test_inputs_that_hold_shapes():
    running.check_shape_inputs(open_session(running.reshape(), running.RESHAPES, sample_every=2))


def test_inputs_whose_shapes_disagree():
    for has_shape_output in (False, True):
        session = open_session(running.summed(has_shape_output), running.SUMMED)
        running.check_shapes_that_disagree(session)


def test_layer_times_add_up_to_the_profiled_run():
    """The model is so deep that copies, which are in the remainder, are a small part of it."""
    session = open_session(running.deep(depth=256), BATCHES, sample_every=1)
    session.run(X)
    session.recorder.clear()
    for _ in range(9):
        session.run(X)
    profile = session.profile()
    shares = [sum(e.duration_ns for e in run.events) / run.duration_ns for run in profile.runs]
    assert statistics.median(shares) >= 0.6 and max(shares) <= 1
    sources = {name for op in profile.operators for name in op.sources}
    assert {f"product_{i}" for i in range(256)} <= sources
    assert all(op.op_type != "Layer" for op in profile.operators)
    assert_sound(profile)


def test_device_memory_is_flat_over_runs_and_over_sessions():
    model = running.deep(depth=2)

    def use(session, rounds):
        for rows in (1024, 1024, 1, 1, 300) * rounds:
            session.run(X[:rows])

    with open_session(model, BATCHES, sample_every=2) as session:
        use(session, 2)
        while_open = free_bytes()
        use(session, 100)
        assert free_bytes() >= while_open
    closed = free_bytes()
    assert closed >= while_open + 2 * X.nbytes
    for _ in range(10):
        with open_session(model, BATCHES, sample_every=2) as session:
            use(session, 1)
    assert free_bytes() >= closed - X.nbytes
