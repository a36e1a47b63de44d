"""Profiles that every format is tried on."""

import numpy as np

from opscope._profile.model_info import ModelInfo
from tests.profiles import RunRow, changed, make_profile, operator

HOSTILE = [
    '<img src=x onerror="alert(1)"> & (more)',
    '=HYPERLINK("a","b");+1',
    "\x1b]0;title\x07\x1b[31mred",
    "two\r\nlines\t卷",
]


def hostile_profile():
    """Each text is an operator's name and type, and the tag of a run. Operator n takes n us."""
    sizes = [1000 * n for n in range(1, len(HOSTILE) + 1)]
    operators = [operator(text, text, [ns]) for text, ns in zip(HOSTILE, sizes, strict=True)]
    runs = [RunRow(9000, [(at, 1000, sizes[at])], tag=text) for at, text in enumerate(HOSTILE)]
    return make_profile(operators, runs, model=ModelInfo("\x1b[2J=model", "1-a"))


def parallel_profile():
    """`right` crosses `left`, and `brief` runs during both without being a part of either."""
    operators = [
        operator("left", "MatMul", [6000]),
        operator("right", "Loop", [6000]),
        operator("step", "Add", [2000], parent=1),
        operator("brief", "Tanh", [1000]),
    ]
    events = [(0, 1000, 6000), (1, 3000, 6000), (2, 4000, 2000), (3, 5000, 1000)]
    return make_profile(operators, [RunRow(10_000, events)])


def device_profile():
    """As from TensorRT: of three runs the second was sampled, and has durations on the device."""
    on_device = {"placement": "TensorRT", "timed_on": "device"}
    layers = [operator("conv", "Conv", [3000], **on_device)]
    layers.append(operator("gemm", "Gemm", [2000], **on_device))
    sampled = RunRow(9000, [(0, None, 3000), (1, None, 2000)], sampled=True)
    runs = [RunRow(7000), sampled, RunRow(7000)]
    fields = {"sample_every": 3, "timed_runs": 1, "timed_ns": 9000}
    return make_profile(layers, runs, backend="tensorrt", **fields)


def whole_runs_profile():
    profile = make_profile(runs=[RunRow(7000), RunRow(9000)], capture="runs")
    return changed(profile, timed_runs=0, timed_ns=0)


def recorded_loop(backend):
    with backend.session("loop") as session:
        for trips in range(1, 9):
            session.run({"trips": np.array(trips, np.int64), "x": np.zeros(4, np.float32)})
    assert session.profile().operators
    return session.profile()
