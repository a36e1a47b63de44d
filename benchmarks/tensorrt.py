"""A Session on TensorRT, against the loop that an application would write. It needs a GPU."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import opscope
from benchmarks.figures import MODELS, Figure
from benchmarks.paired import Arm, Estimate, take_turns
from benchmarks.subjects import _inside
from opscope._backends.tensorrt.buffers import Buffer
from opscope._backends.tensorrt.cuda import checked
from opscope._backends.tensorrt.lanes import Lanes
from opscope._cli.bench_inputs import make_inputs
from opscope._descriptors import TENSORRT

LIMIT = 0.02
SHAPE = (8, 128)


def _bare_loop(lanes: Lanes, feed: dict[str, Any]) -> Callable[[], dict[str, Any]]:
    """On the session's own engine, as two builds of one model choose different kernels."""
    cuda, engine = lanes._cuda, lanes._loaded.engine
    stream = int(checked(cuda.cudaStreamCreateWithFlags(cuda.cudaStreamNonBlocking), "stream"))
    context = engine.create_execution_context()
    inputs = {tensor.name: Buffer(cuda, tensor) for tensor in lanes.tensors.inputs}
    outputs = {tensor.name: Buffer(cuda, tensor) for tensor in lanes.tensors.outputs}
    for name, buffer in inputs.items():
        buffer.shape(feed[name].shape)
        if None in buffer.tensor.shape:
            assert context.set_input_shape(name, feed[name].shape)
        assert context.set_tensor_address(name, buffer.address)
    assert not context.infer_shapes()
    for name, buffer in outputs.items():
        buffer.shape(tuple(context.get_tensor_shape(name)))
        assert context.set_tensor_address(name, buffer.address)
    kinds = cuda.cudaMemcpyKind
    up, down = kinds.cudaMemcpyHostToDevice, kinds.cudaMemcpyDeviceToHost

    def run() -> dict[str, Any]:
        for name, each in inputs.items():
            np.copyto(each.array, feed[name])
            cuda.cudaMemcpyAsync(each.address, each.host.address, each.array.nbytes, up, stream)
        assert context.execute_async_v3(stream)
        for each in outputs.values():
            cuda.cudaMemcpyAsync(each.host.address, each.address, each.array.nbytes, down, stream)
        cuda.cudaStreamSynchronize(stream)
        return {name: each.array.copy() for name, each in outputs.items()}

    return run


def against_a_bare_loop(
    session: opscope.Session, name: str, feed: dict[str, Any], rounds: int
) -> Iterator[Figure]:
    lanes = _inside(session, lambda part: isinstance(part, Lanes))
    with lanes._loaded.on_device:
        bare, control = _bare_loop(lanes, feed), _bare_loop(lanes, feed)
        for output, value in session.run(feed).items():
            np.testing.assert_allclose(bare()[output], value, rtol=1e-3, atol=1e-3)
        recorded = Arm(lambda: session.run(feed))
        arms = {"recorded": recorded, "bare": Arm(bare), "control": Arm(control)}
        # Each turn has one profiled run.
        ns = take_turns(arms, rounds, runs=TENSORRT.default_sample_every)
    added, noise = (Estimate.of(ns[arm] / ns["bare"] - 1) for arm in ("recorded", "control"))
    profile = session.profile()
    assert profile.operators, profile.capture_reason
    name = f"{name} on {profile.environment['device']} ({np.median(ns['bare']) / 1000:,.0f} us)"
    yield Figure(
        name, added.text("+.2%"), noise.text("+.2%"), f"{LIMIT:+.1%}", added.value <= LIMIT
    )


def tensorrt() -> Iterator[Figure]:
    session = opscope.Session(
        MODELS / "minilm.onnx",
        backend="tensorrt",
        options={"shapes": {None: SHAPE}},
        recording=opscope.Recording(capture="builtin", sample_every=TENSORRT.default_sample_every),
    )
    feed = make_inputs(session.inputs, [(None, SHAPE)], 0)
    yield from against_a_bare_loop(session, "MiniLM, 8 x 128 tokens", feed, rounds=60)
