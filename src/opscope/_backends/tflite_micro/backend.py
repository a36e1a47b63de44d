"""The TFLite Micro backend of Session. `open_model` loads a model, and hook.py hooks it."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opscope import _native
from opscope._arguments import is_whole
from opscope._backends.model_file import ModelFile
from opscope._backends.opened import OpenedModel
from opscope._backends.tflite_micro.hook import hook
from opscope._backends.tflite_micro.load_checks import check_model_and_arena
from opscope._backends.tflite_micro.model import MAX_ARENA_BYTES, Graphs, Tensor
from opscope._backends.tflite_micro.runtime import (
    installed_module,
    new_wrapper,
    runtime_of,
)
from opscope._capture.capture import SessionInfo
from opscope._capture.fingerprint import model_info
from opscope._capture.levels import allocate, capture_nothing, start_capture
from opscope._capture.self_check import checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE_MICRO
from opscope._errors import UsageError
from opscope._inputs import InputRules
from opscope._interruptions import failures
from opscope._profile.dimensions import declared_axes
from opscope._profile.tensor_spec import TensorSpec

OPTIONS = ("arena_size",)


class Loaded:
    """An interpreter, in the form that `_native.TfliteRunner` needs.

    A tensor is identified by its position among the inputs or among the outputs.
    """

    subgraph = 0

    def __init__(
        self,
        stock: Any,
        graphs: Graphs,
        hooked: tuple[_native.MicroCalls, _native.TfliteTensors] | None = None,
    ) -> None:
        self.stock = stock
        if hooked is None:
            calls = _native.MicroCalls(stock)
            hooked = calls, _native.TfliteTensors(calls, self.subgraph)
        self.wrapper, self.tensors = hooked
        self.output_tensors = {name: position for name, (position, _) in graphs.outputs.items()}
        self._graphs = graphs
        self._inputs, self._outputs = graphs.details(stock)

    def rules(self) -> InputRules:
        return InputRules(
            tuple(_specs(self._graphs.inputs, self._inputs)),
            tuple(_specs(self._graphs.outputs, self._outputs)),
        )

    def allocated_inputs(self) -> Iterator[tuple[str, int, list[int]]]:
        for name, (position, _) in self._graphs.inputs.items():
            yield name, position, self._inputs[position]["shape"].tolist()

    def reset_in_place(self) -> bool:
        """Reset the model's state. Return False if that needs the model to be loaded again.

        The runtime's own reset does not make CALL_ONCE run again, and does not reset every custom
        operator.
        """
        if any(node.is_custom or node.op_type == b"CALL_ONCE" for node in self._graphs.nodes):
            return False
        return bool(self.stock.Reset() == 0)


def _specs(ends: Mapping[str, tuple[int, Tensor]], details: list[Any]) -> Iterator[TensorSpec]:
    for name, (position, tensor) in ends.items():
        shape = tuple(details[position]["shape"].tolist())
        yield TensorSpec(name, np.dtype(tensor.dtype), shape, tensor.quantization)


def open_model(
    model: ModelFile, threads: int | None, options: Mapping[str, Any], settings: Settings
) -> OpenedModel:
    asked = options.get("arena_size")
    if asked is not None and not (is_whole(asked) and 1 <= asked <= MAX_ARENA_BYTES):
        raise UsageError(
            f"arena_size must be a whole number of bytes from 1 to {MAX_ARENA_BYTES:,}, "
            f"not {asked!r}"
        )
    module = installed_module()
    runtime = runtime_of(module)
    content = model.content()
    graphs = Graphs(module, content)
    arena_bytes, use = check_model_and_arena(module, model, graphs, asked and int(asked))

    started = time.perf_counter_ns()
    stock = new_wrapper(module, content, arena_bytes)
    load_ns = time.perf_counter_ns() - started
    first = [Loaded(stock, graphs)]

    def hooked(stock: Any, recorder: _native.Recorder) -> Loaded:
        layout = checked_layout(runtime, "native")
        planned_bytes = use.used_bytes - use.persistent_bytes if use else None
        return Loaded(stock, graphs, hook(module, stock, graphs, layout, recorder, planned_bytes))

    def attempt() -> _native.Recorder:
        size = _native.estimated_size(len(graphs.nodes), has_loops=graphs.has_subgraphs)
        recorder = allocate(TFLITE_MICRO, settings, size)
        first[0] = hooked(stock, recorder)
        return recorder

    def load_again() -> Loaded:
        stock = new_wrapper(module, content, arena_bytes)
        if capture.level == "native":
            try:
                return hooked(stock, capture.recorder)
            except failures(Exception) as error:
                capture.fall_back_to_runs(error)
        return Loaded(stock, graphs)

    arena = {
        "arena_bytes": arena_bytes,
        "arena_used_bytes": use.used_bytes if use else None,
        "arena_persistent_bytes": use.persistent_bytes if use else None,
    }
    try:
        info = model_info(model.source, settings.name)
        dimensions = {
            each.name: declared_axes(each.shape or ()) for each in first[0].rules().inputs
        }
        session_info = SessionInfo(
            info, TFLITE_MICRO, runtime.name, runtime.version, 1, arena, dimensions=dimensions
        )
        capture = start_capture(session_info, settings, {"native": attempt})
    except failures(Exception) as error:
        capture = capture_nothing(TFLITE_MICRO, settings, error)
        first[0] = Loaded(stock, graphs)
    rules = first[0].rules()
    capture.note(load_ns, [spec.name for spec in rules.inputs])
    runner = _native.TfliteRunner(capture.recorder, first[0], load_again)
    return OpenedModel(rules, runner, capture, runner.reset_state)
