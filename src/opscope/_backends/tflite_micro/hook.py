"""Attaches the hook (native/tflite_micro/hook.h) to one interpreter."""

from typing import Any

from opscope import _native
from opscope._backends.tflite_micro.model import Graphs
from opscope._backends.tflite_micro.runtime import INPUT, INVOKE, OUTPUT, exported


def hook(
    module: Any,
    stock: Any,
    graphs: Graphs,
    layout: dict[str, int],
    recorder: _native.Recorder,
    planned_bytes: int | None = None,
) -> tuple[_native.MicroCalls, _native.TfliteTensors]:
    """`planned_bytes` is the part of the arena that holds the tensors of a run."""
    inputs, outputs = graphs.details(stock)
    calls = _native.HookedMicroCalls(
        stock, layout, exported(module, INVOKE), recorder, graphs.nodes
    )
    if planned_bytes is not None:
        calls.set_arena_bytes(planned_bytes)
    tensors = calls.direct_tensors(
        exported(module, INPUT), inputs, exported(module, OUTPUT), outputs
    )
    return calls, tensors
