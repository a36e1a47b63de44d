"""A lane: all that is needed to execute one run at a time.

A lane has a CUDA stream, buffers, scratch memory and two execution contexts. The plain context runs
without a profiler. Its "twin" has a profiler, and executes the runs whose layers are timed.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from opscope._backends.tensorrt.buffers import Buffer, allocator_class, device_memory
from opscope._backends.tensorrt.cuda import checked, failure
from opscope._backends.tensorrt.engine import LoadedEngine, scratch_bytes
from opscope._backends.tensorrt.layers import profiler_for
from opscope._backends.tensorrt.runtime import logged_errors, quoted
from opscope._backends.tensorrt.tensors import Feed, Tensors
from opscope._capture.levels import cause_of
from opscope._errors import OpscopeError
from opscope._native import LayerTimes

Outputs = dict[str, Any]

_WORKING_OUT_SHAPES = "work out the outputs' shapes from these inputs"


class _Refused(Exception):
    """TensorRT returned False, and has logged why."""


class _NotStarted(OpscopeError):
    """TensorRT refused a run."""


def _require(succeeded: bool, doing: str) -> None:
    if not succeeded:
        raise _Refused(doing)


class _Context:
    """Wraps a TensorRT execution context.

    Local variables refer to this wrapper and never to `raw`. Otherwise a traceback could keep
    TensorRT's context alive.
    """

    def __init__(self) -> None:
        self.raw: Any = None
        # True if the context is bound to the buffers' current addresses and shapes.
        self.is_bound = False
        self.allocated: set[str] = set()  # The outputs for which the context has an allocator.


def _output_shape(context: _Context, name: str) -> tuple[int, ...]:
    """If the inputs' shapes disagree, TensorRT logs an error, and may return a rank of -1."""
    shape = None
    with logged_errors() as errors, suppress(ValueError):  # `len` raises this for such a rank.
        dimensions = context.raw.get_tensor_shape(name)
        shape = tuple(dimensions[axis] for axis in range(len(dimensions)))
    if shape is None or errors:
        raise _Refused(_WORKING_OUT_SHAPES)
    return shape


class Lane:
    """A lane needs two contexts, because a profiler cannot be removed from a context.

    The two contexts never run at the same time, so they share the stream, the buffers and the
    scratch memory. The caller must make the lane's device current, except for `accept`, `run` and
    `run_profiled`.
    """

    def __init__(self, cuda: Any, loaded: LoadedEngine, tensors: Tensors) -> None:
        self._cuda, self._tensors, self._on_device = cuda, tensors, loaded.on_device
        self._to_device = cuda.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._to_host = cuda.cudaMemcpyKind.cudaMemcpyDeviceToHost
        self._inputs = {tensor.name: Buffer(cuda, tensor) for tensor in tensors.inputs}
        self._outputs = {tensor.name: Buffer(cuda, tensor) for tensor in tensors.outputs}
        allocator = allocator_class(loaded.trt)
        self._allocators = {name: allocator(buffer) for name, buffer in self._outputs.items()}
        self._scratch = device_memory(cuda, "the engine's scratch")
        self._plain, self._twin = _Context(), _Context()
        self._times: LayerTimes | None = None
        self._shapes: list[object] | None = None
        self._profile = self._stream = 0
        try:
            made = cuda.cudaStreamCreateWithFlags(cuda.cudaStreamNonBlocking)
            self._stream = int(checked(made, "make a stream"))
            self._open(self._plain, loaded, "an execution context")
        except BaseException:
            self.close()
            raise

    def _open(self, context: _Context, loaded: LoadedEngine, what: str) -> None:
        with logged_errors() as errors:
            strategy = loaded.trt.ExecutionContextAllocationStrategy.USER_MANAGED
            context.raw = loaded.engine.create_execution_context(strategy)
        if context.raw is None:
            raise failure(f"make {what}", errors, "Check that TensorRT supports this GPU")
        address = self._scratch.reserve(scratch_bytes(loaded.engine))
        if hasattr(loaded.engine, "device_memory_size_v2"):
            context.raw.set_device_memory(address, self._scratch.size)
        else:  # TensorRT 10.0.
            context.raw.device_memory = address

    def add_twin(self, loaded: LoadedEngine, make_times: Callable[[Any], LayerTimes]) -> None:
        """Create the context that has a profiler. `make_times` gets that TensorRT context."""
        try:
            self._open(self._twin, loaded, "a context for timing layers")
            times = make_times(self._twin.raw)
            self._twin.raw.profiler = profiler_for(loaded.trt, times)
            # With this, enqueueing stays asynchronous, and the times arrive while we hold the GIL.
            self._twin.raw.enqueue_emits_profile = False
        except BaseException:
            self._twin.raw = None
            raise
        self._times = times

    def close(self) -> None:
        """Free everything. All steps run even if some fail, as they all do after a device fault."""
        buffers = (*self._inputs.values(), *self._outputs.values())
        stream, self._stream = self._stream, 0
        destroy = self._cuda.cudaStreamDestroy
        with ExitStack() as steps:
            if stream:
                steps.callback(lambda: checked(destroy(stream), "destroy a stream"))
            steps.callback(self._scratch.release)
            for buffer in buffers:
                buffer.array = None
                steps.callback(buffer.host.release)
                steps.callback(buffer.device.release)
            self._plain.raw = self._twin.raw = None

    def accept(self, feed: Feed) -> None:
        """Prepare for a run. Raise Refusal if the engine was not built for these shapes.

        Call this before each run.
        """
        shapes = self._tensors.shapes_in(feed)
        if shapes != self._shapes:
            self._profile = self._tensors.profile_for(feed)
            self._plain.is_bound = self._twin.is_bound = False
            self._shapes = shapes

    def run(self, feed: Feed, names: list[str]) -> Outputs:
        with self._on_device:
            return self._infer(self._plain, feed, names)

    def run_profiled(self, feed: Feed, names: list[str]) -> tuple[Outputs, LayerTimes | None]:
        """Run, and return the outputs and the layer times. The times are None if timing failed."""
        if self._times is None:
            return self.run(feed, names), None
        with self._on_device:
            return self._profiled(self._times, feed, names)

    def _profiled(
        self, times: LayerTimes, feed: Feed, names: list[str]
    ) -> tuple[Outputs, LayerTimes | None]:
        try:
            outputs = self._infer(self._twin, feed, names)
        except _NotStarted as error:
            # The twin could not run. If the plain context can, then profiling was the problem.
            outputs, cause = self._infer(self._plain, feed, names), cause_of(error)
        else:
            times.forget()
            with logged_errors() as errors:
                if self._twin.raw.report_to_profiler():
                    return outputs, times
            cause = f"TensorRT did not report them: {quoted(errors)}"
        self._twin.raw = self._times = None
        times.note_fault(f"a context's layers are no longer timed: {cause}")
        return outputs, None

    def _infer(self, context: _Context, feed: Feed, names: list[str]) -> Outputs:
        wanted = [self._outputs[name] for name in names]
        with logged_errors() as errors:
            try:
                if not context.is_bound:
                    self._bind(context, feed)
                self._enqueue(context, feed, wanted)
            except _Refused as doing:
                raise _NotStarted(f"TensorRT cannot {doing}: {quoted(errors)}") from None
            # Synchronise after a failure too. Otherwise the next run could overwrite a buffer that
            # is still being copied.
            finally:
                finished = self._cuda.cudaStreamSynchronize(self._stream)
        checked(finished, "finish the run on the GPU")
        return {buffer.tensor.name: buffer.array.copy() for buffer in wanted}

    def _enqueue(self, context: _Context, feed: Feed, wanted: list[Buffer]) -> None:
        for name, buffer in self._inputs.items():
            np.copyto(buffer.array, feed[name])
            self._copy(buffer, buffer.address, buffer.host.address, self._to_device)
        if not context.raw.execute_async_v3(self._stream):
            failures = [each.failure for each in self._outputs.values() if each.failure]
            for buffer in self._outputs.values():
                buffer.failure = buffer.reported_shape = None
            raise failures[0] if failures else _Refused("run the engine")
        for buffer in wanted:
            if buffer.is_sized_by_run:
                shape, buffer.reported_shape = buffer.reported_shape, None
                if shape is None:
                    raise OpscopeError(f"TensorRT gave no shape for output {buffer.tensor.name!r}")
                buffer.shape_host(shape)
            self._copy(buffer, buffer.host.address, buffer.address, self._to_host)

    def _copy(self, buffer: Buffer, target: int, source: int, kind: Any) -> None:
        if target != source and (size := buffer.array.nbytes):
            queued = self._cuda.cudaMemcpyAsync(target, source, size, kind, self._stream)
            checked(queued, "copy a tensor to or from the GPU")

    def _bind(self, context: _Context, feed: Feed) -> None:
        if context.raw.active_optimization_profile != self._profile:
            chosen = False
            # The bindings raise this instead of returning False. TensorRT logs the cause.
            with suppress(RuntimeError):
                chosen = context.raw.set_optimization_profile_async(self._profile, self._stream)
            _require(chosen, f"use optimisation profile {self._profile}")
        for name, buffer in self._inputs.items():
            buffer.shape(feed[name].shape)
            if buffer.tensor.holds_shape:  # TensorRT reads its values to infer the outputs' shapes.
                np.copyto(buffer.array, feed[name])
            if None in buffer.tensor.shape:
                shaped = context.raw.set_input_shape(name, feed[name].shape)
                _require(shaped, f"take the shape of input {name!r}")
            _require(context.raw.set_tensor_address(name, buffer.address), f"take input {name!r}")
        shapes = {name: _output_shape(context, name) for name in self._outputs}
        for name, buffer in self._outputs.items():
            address = self._output_address(context, name, buffer, shapes[name])
            _require(context.raw.set_tensor_address(name, address), f"take output {name!r}")
        # Only `infer_shapes` writes the outputs that hold shapes. Before TensorRT 10.13, it crashes
        # on inputs whose shapes disagree. So it comes after `_output_shape` has refused those.
        if any(buffer.tensor.holds_shape for buffer in self._outputs.values()):
            unspecified = None
            with suppress(RuntimeError):
                unspecified = context.raw.infer_shapes()
            _require(unspecified == [], _WORKING_OUT_SHAPES)
        context.is_bound = True

    def _output_address(
        self, context: _Context, name: str, buffer: Buffer, shape: tuple[int, ...]
    ) -> int:
        """Return an output's address, or 0 if TensorRT will ask the allocator during the run."""
        # Never reset, because a context keeps an allocator once it has one.
        buffer.is_sized_by_run |= -1 in shape
        if buffer.is_sized_by_run:
            # Set it only once. The bindings keep a reference for each call, until the context is
            # freed.
            if name not in context.allocated:
                allocating = context.raw.set_output_allocator(name, self._allocators[name])
                _require(allocating, f"take an allocator for output {name!r}")
                context.allocated.add(name)
            return 0
        if buffer.tensor.in_place_of:
            buffer.shape_host(shape)
            buffer.address = self._inputs[buffer.tensor.in_place_of].address
        else:
            buffer.shape(shape)
        return buffer.address
