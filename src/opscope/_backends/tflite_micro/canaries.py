"""The self-check: learn the layout on two canaries, then prove the real hook on a third."""

from pathlib import Path
from typing import Any

import numpy as np

from opscope import _native
from opscope._backends.tflite_micro.backend import Loaded
from opscope._backends.tflite_micro.hook import hook
from opscope._backends.tflite_micro.model import Graphs
from opscope._backends.tflite_micro.runtime import GRAPH_CONSTRUCTOR, INPUT, exported, new_wrapper
from opscope._capture.canary_record import canary_recorder, recorded
from opscope._capture.self_check import expect

_MODEL = Path(__file__).with_name("canary.tflite")  # From scripts/make_canaries.py.
_ARENA_BYTES = 1 << 16
# The subgraph and node of each operator that runs when the canary's flag input is true.
_POSITIONS = [(0, 0), (0, 1), (0, 2), (2, 0), (0, 3)]
_X = np.array([1, -2, 3], np.float32)


def _learn(module: Any) -> dict[str, int]:
    first, second = (new_wrapper(module, _MODEL.read_bytes(), _ARENA_BYTES) for _ in range(2))
    first.SetInputTensor(np.array(True), 0)
    first.SetInputTensor(_X, 1)
    functions = exported(module, GRAPH_CONSTRUCTOR), exported(module, INPUT)
    return _native.learn_micro_layout(*functions, first, second, _X.tobytes(), _POSITIONS)


def check(module: Any, level: str) -> dict[str, int]:
    layout = _learn(module)
    content = _MODEL.read_bytes()
    canary = new_wrapper(module, content, _ARENA_BYTES)
    recorder = canary_recorder()
    graphs = Graphs(module, content)
    loaded = Loaded(canary, graphs, hook(module, canary, graphs, layout, recorder))
    runner = _native.TfliteRunner(recorder, loaded, lambda: Loaded(canary, graphs))
    session = _native.SessionCore()
    _native.attach_runner(session, runner, loaded.rules())
    for flag, answer in ((False, [2, 4, 6]), (True, [-2, -4, -6])):
        (y,) = session.run(dict(zip(graphs.inputs, (np.array(flag), _X), strict=True))).values()
        expect("outputs", [y.tolist(), canary.GetOutputTensor(0).tolist()], [answer] * 2)
    expect("faults", recorder.fault, None)

    operators, events = recorded(recorder)
    runs = [["first", "second", branch, "choice", "y"] for branch in ("same", "opposite")]
    expect("events", events, runs[0] + runs[1])
    parents = {op.name: op.parent for op in operators if op.parent}
    expect("parents", parents, {"same": "choice", "opposite": "choice"})
    del session, runner, loaded
    expect("hooks left after its end", recorder.hook_count, 0)
    return layout
