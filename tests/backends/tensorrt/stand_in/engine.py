"""An engine, its inspector and its contexts."""

import importlib
import itertools
import json
import os
import threading
import time

import numpy as np
import onnx
import onnxruntime

from opscope._backends.tensorrt.runtime import logger_for
from opscope._backends.tensorrt.shapes import _range_of
from tests.backends.tensorrt.stand_in.device import ALIGNMENT, Cuda, bound, require

trt = importlib.import_module(os.environ.get("STAND_IN_BINDINGS", "tensorrt_rtx"))

SCRATCH_BYTES = 1 << 16
_POINTWISE = {"Neg", "Abs", "Mul", "Add", "Relu"}
_SHAPE_OPERAND = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0}
_TYPES = {"FLOAT16": "HALF", "BFLOAT16": "BF16"}
_OUTPUT_ALIGNMENT = 2 * ALIGNMENT


def _refuse(why, result=False):
    logger_for(trt).log(trt.ILogger.ERROR, why)
    return result


def _fused(nodes):
    """Neighbouring pointwise nodes become one layer."""
    runs = itertools.groupby(nodes, lambda node: node.op_type in _POINTWISE or node.name)
    for number, (kind, group) in enumerate(runs):
        group = list(group)
        yield {
            "Name": f"__myl_{''.join(node.op_type for node in group)}_{number}",
            "LayerType": "kgen" if kind is True else group[0].op_type,
            "Metadata": "\x1f".join(f"[ONNX Layer: {node.name}]" for node in group),
        }


class _InvalidDims:
    def __len__(self):
        return -1


class _Object:
    _real = None

    def __setattr__(self, name, value):
        if not name.startswith("_"):
            known = getattr(self._real, name, None)
            require(getattr(known, "fset", None), f"{name} cannot be set")
        super().__setattr__(name, value)

    def _failure(self, name):
        why = f"{name} was made to fail"
        if name in ("infer_shapes", "set_optimization_profile_async"):
            raise RuntimeError(_refuse(why, "an error that gives no cause"))
        return _refuse(why, None if name.startswith("create") else False)


class Engine(_Object):
    _real = trt.ICudaEngine

    def __init__(self, gpu, content, options):
        self._gpu, self._device = gpu, options.device
        gpu.objects["engine"] += 1
        graph = onnx.load_from_string(content).graph
        self._tensors = {value.name: value.type.tensor_type for value in graph.input}
        self._inputs = list(self._tensors)
        self._tensors |= {value.name: value.type.tensor_type for value in graph.output}
        self._outputs = [value.name for value in graph.output]
        self._layers = list(_fused(graph.node))
        self._holds_shape, self._sized_by_data = set(), set()
        self._aliases = {}
        for node in graph.node:
            if node.op_type in _SHAPE_OPERAND:
                self._holds_shape.add(node.input[_SHAPE_OPERAND[node.op_type]])
            if node.op_type == "Range" or self._sized_by_data.intersection(node.input):
                self._sized_by_data.update(node.output)
        free = [name for name in self._inputs if -1 in self._shape(name)]
        ranges = {name: _range_of(name, self._shape(name), options) for name in free}
        self._profiles = [ranges | dict(options.shape_values)]
        self._content, self._session = content, None

    def __del__(self):
        self._gpu.destroy("engine", self._device)

    def _shape(self, name):
        dimensions = self._tensors[name].shape.dim
        return tuple(size.dim_value if size.HasField("dim_value") else -1 for size in dimensions)

    def _dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self._tensors[name].elem_type)

    def _compute(self, feed):
        if self._session is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            self._session = onnxruntime.InferenceSession(self._content, options)
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))

    num_io_tensors = property(lambda self: len(self._tensors))
    num_layers = property(lambda self: len(self._layers))
    num_optimization_profiles = property(lambda self: len(self._profiles))
    device_memory_size_v2 = property(lambda self: SCRATCH_BYTES)

    @bound
    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    @bound
    def get_tensor_mode(self, name):
        return trt.TensorIOMode.INPUT if name in self._inputs else trt.TensorIOMode.OUTPUT

    @bound
    def get_tensor_dtype(self, name):
        kind = onnx.TensorProto.DataType.Name(self._tensors[name].elem_type)
        return getattr(trt.DataType, _TYPES.get(kind, kind))

    @bound
    def get_tensor_shape(self, name):
        return trt.Dims(self._shape(name))

    @bound
    def get_tensor_format(self, name, profile_index):
        return trt.TensorFormat.LINEAR

    @bound
    def get_tensor_location(self, name):
        return trt.TensorLocation.HOST if name in self._holds_shape else trt.TensorLocation.DEVICE

    @bound
    def is_shape_inference_io(self, name):
        return name in self._holds_shape

    @bound
    def get_aliased_input_tensor(self, name):
        return self._aliases.get(name)

    @bound
    def get_tensor_profile_shape(self, name, profile_index):
        return [trt.Dims(shape) for shape in self._profiles[profile_index][name]]

    @bound
    def get_tensor_profile_values(self, name, profile_index):
        # As in the bindings, `name` is the profile and `profile_index` the name.
        return [list(values) for values in self._profiles[name][profile_index]]

    @bound
    def create_execution_context(self, strategy=trt.ExecutionContextAllocationStrategy.STATIC):
        require(self._gpu.current == self._device, "the engine is on another device")
        context = Context(self)
        if strategy != type(strategy).USER_MANAGED:
            context._scratch = Cuda(self._gpu).cudaMalloc(SCRATCH_BYTES)[1]
        return context

    @bound
    def create_engine_inspector(self):
        return Inspector(self)


class Inspector(_Object):
    _real = trt.EngineInspector
    execution_context = None

    def __init__(self, engine):
        self._gpu, self._engine = engine._gpu, engine

    @bound
    def get_engine_information(self, format):
        require(format == trt.LayerInformationFormat.JSON, "only JSON is imitated")
        return json.dumps({"Layers": self._engine._layers})


class Context(_Object):
    _real = trt.IExecutionContext
    profiler = None
    enqueue_emits_profile = True
    active_optimization_profile = property(lambda self: self._profile)

    def __init__(self, engine):
        self._gpu, self._engine, self._profile = engine._gpu, engine, 0
        self._gpu.objects["context"] += 1
        self._shapes, self._addresses, self._allocators = {}, {}, {}
        self._scratch = self._user = self._elapsed_ms = None

    def __del__(self):
        self._gpu.destroy("context", self._engine._device)
        require(self._user is None, "a context was destroyed in mid-run")

    def _use(self):
        require(self._gpu.current == self._engine._device, "the context is on another device")
        require(self._user in (None, threading.get_ident()), "two threads use one context")
        require(self._user is None, "the context's last run has not been waited for")

    def _array(self, name, shape, address=None):
        engine, size = self._engine, int(np.prod(shape)) * self._engine._dtype(name).itemsize
        place = None if name in engine._holds_shape else engine._device
        memory = self._gpu.memory(address or self._addresses[name], size, place)
        return memory.view(engine._dtype(name)).reshape(shape)

    def _input_shape(self, name):
        return self._shapes.get(name, self._engine._shape(name))

    def _input(self, name):
        return self._array(name, self._input_shape(name)).copy()

    def _unspecified(self):
        inputs = self._engine._inputs
        return [n for n in inputs if -1 in self._input_shape(n) or not self._addresses.get(n)]

    @bound
    def set_device_memory(self, memory, size):
        self._use()
        require(size >= SCRATCH_BYTES, "the scratch is too small")
        self._scratch = memory

    @bound
    def set_optimization_profile_async(self, profile_index, stream_handle):
        self._use()
        self._gpu.stream(stream_handle).queue.append(lambda: None)
        self._profile, self._shapes = profile_index, {}
        return True

    @bound
    def set_input_shape(self, name, shape):
        self._use()
        least, _, most = self._engine._profiles[self._profile][name]
        if not all(a <= size <= b for a, size, b in zip(least, shape, most, strict=True)):
            return _refuse(f"{shape} does not satisfy the optimization profile")
        self._shapes[name] = shape
        return True

    @bound
    def set_tensor_address(self, name, memory):
        self._use()
        require(memory % ALIGNMENT == 0, "the address is not aligned")
        self._addresses[name] = memory
        return True

    @bound
    def set_output_allocator(self, name, output_allocator):
        self._use()
        require(name not in self._allocators, "each call keeps a reference for good")
        self._allocators[name] = output_allocator
        return True

    def _inferred(self):
        """The outputs for inputs of zeroes, or None if the inputs' shapes disagree."""
        engine = self._engine
        feed = {n: np.zeros(self._input_shape(n), engine._dtype(n)) for n in engine._inputs}
        feed |= {name: self._input(name) for name in engine._holds_shape & set(feed)}
        try:
            return engine._compute(feed)
        except Exception as error:
            return _refuse(str(error), None)

    @bound
    def infer_shapes(self):
        self._use()
        if unspecified := self._unspecified():
            return unspecified
        outputs = self._inferred()
        require(outputs is not None, "before TensorRT 10.13, this is a segmentation fault")
        for name in self._engine._holds_shape & set(outputs) & set(self._addresses):
            self._array(name, outputs[name].shape)[...] = outputs[name]
        return []

    @bound
    def get_tensor_shape(self, name):
        if self._unspecified():
            return trt.Dims(self._engine._shape(name))
        if (outputs := self._inferred()) is None:
            return _InvalidDims()
        is_open = name in self._engine._sized_by_data
        return trt.Dims(self._engine._shape(name) if is_open else outputs[name].shape)

    def _compute(self):
        self._gpu.memory(self._scratch, SCRATCH_BYTES, self._engine._device)
        started = time.perf_counter()
        outputs = self._engine._compute({name: self._input(name) for name in self._engine._inputs})
        self._elapsed_ms = (time.perf_counter() - started) * 1000
        return outputs

    @bound
    def execute_async_v3(self, stream_handle):
        self._use()
        gpu, stream = self._gpu, self._gpu.stream(stream_handle)
        placed = (self._addresses.get(n) or n in self._allocators for n in self._engine._outputs)
        if self._unspecified() or not all(placed) or not self._scratch:
            return _refuse("a shape or an address is not set")
        require(not (self.profiler and self.enqueue_emits_profile), "enqueueing would block")
        for name, source in self._engine._aliases.items():
            require(self._addresses[name] == self._addresses[source], "an alias is elsewhere")
        require(self._scratch not in gpu.scratch_in_use, "two runs share one scratch")
        outputs, addresses = None, dict(self._addresses)
        if self._allocators:  # To learn a size, TensorRT waits for the stream.
            stream.drain()
            outputs = self._compute()
        for name, allocator in self._allocators.items():
            request = addresses[name], max(outputs[name].nbytes, 1), _OUTPUT_ALIGNMENT
            addresses[name] = allocator.reallocate_output_async(name, *request, stream_handle)
            if not addresses[name]:
                return _refuse("the output allocator gave no memory")
            require(addresses[name] % _OUTPUT_ALIGNMENT == 0, "the output is not aligned")
            allocator.notify_shape(name, trt.Dims(outputs[name].shape))

        def work():
            self._user = None
            gpu.scratch_in_use.remove(self._scratch)
            for name, value in (outputs or self._compute()).items():
                if name not in self._engine._holds_shape:  # Only infer_shapes promises those.
                    self._array(name, value.shape, addresses[name])[...] = value

        self._user = threading.get_ident()
        gpu.scratch_in_use.add(self._scratch)
        stream.queue.append(work)
        return True

    @bound
    def report_to_profiler(self):
        self._use()
        require(self.profiler and self._elapsed_ms is not None, "there is nothing to report")
        layers = self._engine._layers
        for layer in layers:
            ms = self._gpu.layer_ms or self._elapsed_ms / len(layers)
            trt.IProfiler.report_layer_time(self.profiler, layer["Name"], ms)
        self._elapsed_ms = None
        return True
