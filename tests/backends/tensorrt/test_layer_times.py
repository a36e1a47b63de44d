"""Layer times, through the real bindings' way from C++ into a Python profiler."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from opscope import _native
from opscope._backends.tensorrt.layers import Layer, profiler_for, read_layers
from opscope._block.snapshot import Snapshot
from opscope._inputs import InputRules
from opscope._profile.tensor_spec import TensorSpec
from tests.support import shared_data

trt = pytest.importorskip("tensorrt_rtx")


def recorded(runs, layers=()):
    """The operators, after runs in which TensorRT reports these names and milliseconds."""
    recorder = _native.Recorder.allocate(
        _native.estimated_size(1, has_loops=True), 1000, 1, 0, True
    )
    times = _native.LayerTimes(recorder, lambda name: dict(layers).get(name, Layer()))
    profiler, reports = profiler_for(trt, times), iter(runs)

    def run_profiled(feed, names):
        times.forget()
        for name, ms in next(reports):
            trt.IProfiler.report_layer_time(profiler, name, ms)
        return {}, times

    lane = SimpleNamespace(accept=lambda feed: None, run_profiled=run_profiled)
    lanes = SimpleNamespace(take=lambda: lane, give_back=lambda lane: None)
    session = _native.SessionCore()
    rules = InputRules((TensorSpec("x", np.dtype(int), ()),), ())
    _native.attach_runner(session, _native.TensorRtRunner(recorder, lanes, True), rules)
    for _ in runs:
        session.run(np.array(0))
    return [
        op for copy in recorder.snapshots() for op in Snapshot(copy).operators("device")
    ], recorder.fault


def totals(runs):
    return [(op.name, op.time.count, op.time.total_ns) for op in recorded(runs)[0]]


def test_times_arrive_in_nanoseconds_and_in_order():
    runs = [[("b", 0.5), ("a", 0.001024)], [("b", 2), ("卷积 + \x1b", 0.25)]]
    assert totals(runs) == [("b", 2, 2_500_000), ("a", 1, 1024), ("卷积 + \x1b", 1, 250_000)]


def test_repeats_of_a_name_are_one_event():
    assert totals([[("a", 1), ("b", 1), ("a", 0.5)]]) == [("a", 1, 1_500_000), ("b", 1, 1_000_000)]


@pytest.mark.parametrize("ms", [0, -1, float("nan"), float("inf")])
def test_a_time_that_is_none_counts_as_zero(ms):
    assert totals([[("a", ms)]]) == [("a", 1, 0)]


def test_the_table_grows_for_more_layers_than_were_expected():
    names = [f"layer {number}" for number in range(100)]
    operators, fault = recorded([[(name, 1) for name in names]] * 2)
    assert [(op.name, op.time.count) for op in operators] == [(name, 2) for name in names]
    assert fault is None


def test_a_layer_has_its_type_and_its_onnx_nodes():
    metadata = "[ONNX Layer: /a[0]/Conv]\x1e[ONNX Layer: b]\x1f[ONNX Layer: b]\x1f[Other: c]"
    entries = [
        {"Name": "copy", "LayerType": "Reformat", "Metadata": ""},
        {"Name": "fused", "LayerType": "CaskConvolution", "Metadata": metadata},
        "named",
    ]
    text = json.dumps({"Layers": entries}).replace("\\u001e", "\x1e")
    reports = [(name, 1) for name in ("copy", "fused", "named", "unknown")]
    operators, _ = recorded([reports], list(read_layers(text)))
    assert [(op.op_type, op.index, op.sources) for op in operators] == [
        ("Reformat", 0, ()),
        ("CaskConvolution", 1, ("/a[0]/Conv", "b")),
        ("Layer", 2, ()),
        ("Layer", None, ()),
    ]


def test_the_layers_of_a_real_gpus_run():
    information = shared_data("profiles/trtexec_resnet_a100_int8.layerinfo.json").read_text()
    _, *rows = json.loads(shared_data("profiles/trtexec_resnet_a100_int8.profile.json").read_text())
    reports = [(row["name"], row["averageMs"]) for row in rows]
    operators, _ = recorded([reports], list(read_layers(information)))
    assert [op.index for op in operators] == list(range(len(rows)))
    assert [op.op_type for op in operators[:2]] == ["Reformat", "CaskConvolution"]
    assert [op.self_ns for op in operators] == pytest.approx([ms * 1e6 for _, ms in reports], abs=1)
    first = json.loads(information)["Layers"][0]
    assert [list(spec.shape) for spec in operators[0].inputs] == [first["Inputs"][0]["Dimensions"]]
    assert operators[0].outputs[0].dtype == np.int8
    assert operators[0].output_bytes == np.prod(first["Outputs"][0]["Dimensions"])
