"""The self-check: learn XNNPACK's layout on one canary, then prove the real hook on another."""

from pathlib import Path
from typing import Any

import numpy as np

from opscope import _native
from opscope._backends.tflite.delegates import apply_hook
from opscope._capture.canary_record import canary_recorder, recorded
from opscope._capture.self_check import expect

_MODEL = Path(__file__).with_name("canary.tflite")  # From scripts/make_canaries.py.
_INSIDE = [("first", "SUB"), ("second", "MUL"), ("third", "MAXIMUM"), ("fourth", "DIV")]
_RESIZED = [4, 8192]


class Canary:
    """The canary in an interpreter, with a hook. compiled_canaries.py has a subclass."""

    def __init__(self, module: Any, shape: list[int] | None = None) -> None:
        self.hook = _native.TfliteHook()
        self.recorder = canary_recorder()
        self._content = _MODEL.read_bytes()
        self._load(module, shape)

    def _load(self, module: Any, shape: list[int] | None) -> None:
        # The application may have wrapped the runtime's Python class, so this uses the C++ one.
        resolver = module._get_op_resolver_id(module.OpResolverType.AUTO)
        create = module._interpreter_wrapper.CreateWrapperFromBuffer
        self._inner = create(self._content, resolver, [], False, False)
        apply_hook(self.hook, self._inner)
        for tensor in self._inner.InputIndices() if shape else ():
            self._inner.ResizeInputTensor(tensor, np.array(shape, np.int32), False, 0)
        self._inner.AllocateTensors()

    def _infer(self, *values: float) -> Any:
        inner = self._inner
        for tensor, value in zip(inner.InputIndices(), values, strict=True):
            inner.SetTensor(tensor, np.full(inner.TensorSize(tensor, 0), value, np.float32))
        self.recorder.record(inner.Invoke, (), None)
        return inner.GetTensor(inner.OutputIndices()[0])

    def run(self) -> None:
        y = self._infer(7, 2)
        expect("outputs", (y.min(), y.max()), (1, 1))


def _learn(canary: Canary) -> dict[str, int]:
    canary.hook.start_learning(canary.recorder)
    canary.run()
    return canary.hook.learnt_layout() | {"library": canary.hook.library}


def check(module: Any, level: str, kind: type[Canary] = Canary) -> dict[str, int] | None:
    layout = _learn(kind(module)) if level == "native" else None
    canary = kind(module, _RESIZED)
    recorder = canary.recorder
    canary.hook.start(recorder, layout)
    canary.run()  # The hook learns the partition's operators from this run.
    recorder.pause()
    canary.run()  # In this run, XNNPACK's timestamps are off.
    recorder.resume()
    canary.run()  # This run is timed in the same way as all later runs.
    expect("faults", recorder.fault, None)

    (partition, *inside, last), events = recorded(recorder)
    expect("partition's sources", partition.sources, [name for name, _ in _INSIDE])
    expect("operators", [(op.name, op.op_type) for op in inside], _INSIDE)
    expect("last operator", (last.name, last.op_type, last.parent), ("y", "FLOOR_MOD", None))
    inputs = [(name, dtype, len(shape)) for name, dtype, shape in inside[0].inputs]
    expect("inputs", inputs, [("a", "float32", 2), ("b", "float32", 2)])
    expect(
        "events",
        events,
        ["first", "second", "third", "fourth", partition.name, "y"] * 2,
    )
    if layout and [op.outputs for op in inside] != [
        [(name, "float32", _RESIZED)] for name, _ in _INSIDE
    ]:
        layout["value_size"] = 0  # XNNPACK's values are not read. Its operators are still timed.
    del canary
    expect("hooks left after its end", recorder.hook_count, 0)
    return layout
