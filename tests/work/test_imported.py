"""Work and rates from other tools' files."""

import json

import numpy as np
import pytest

import opscope
from opscope._analysis.rates import main_rates
from opscope._api.profile import data_of
from opscope._profile.layer_metadata import layer_tensors
from opscope._profile.merge import merge
from opscope._profile.operator import moved_bytes_of
from opscope._profile.tensor_bytes import total_bytes
from tests.importers.checks import load_text
from tests.work.nodes import MS, fed, model_of, ones, onnxruntime, recorded


def imported(tmp_path, model, feed):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "own")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    session.run(None, feed)
    return opscope.load(session.end_profiling())


def work(profile):
    return [(each.flops, moved_bytes_of(each)) for each in profile.operators]


@pytest.mark.parametrize(
    ("op_type", "inputs", "more"),
    [
        ("MatMul", [fed(2, 3, 8), ones(8, 5)], {}),
        ("MatMul", [fed(2, 3, 8), fed(2, 8, 5)], {}),
        ("Gemm", [fed(8, 3), ones(8, 5), ones(1, 5)], {"transA": 1}),
        ("FusedMatMul", [fed(2, 8, 3), fed(8, 5)], {"domain": MS, "transA": 1}),
        ("Conv", [fed(1, 4, 9), ones(5, 4, 3), ones(5)], {}),
        ("Gather", [ones(100, 8), fed(3, dtype=np.int64)], {}),
    ],
)
def test_the_runtimes_own_profile_gives_the_same_work(tmp_path, op_type, inputs, more):
    model, feed = model_of(op_type, inputs, **more)
    ((flops, moved_bytes),) = work(recorded(model, feed))
    assert moved_bytes
    assert work(imported(tmp_path, model, feed)) == [(flops, moved_bytes)]


def test_a_bias_is_not_taken_for_a_packed_weight(tmp_path):
    inputs = [fed(7, 2, 3), ones(1, 16, 3), ones(1, 16, 4), ones(1, 32), None, fed(1, 2, 4)]
    assert work(imported(tmp_path, *model_of("LSTM", inputs, hidden_size=4))) == [(None, None)]


def written(tmp_path, rows, name="product", op_type="MatMul", us=20):
    """A profile with a run for each number of rows."""
    events = []
    for at, count in enumerate(rows):
        args = {
            "op_name": op_type,
            "provider": "CPUExecutionProvider",
            "input_type_shape": [{"float": [1, count, 100]}, {"float": [1, 100, 50]}],
            "output_type_shape": [{"float": [1, count, 50]}],
        }
        place = {"pid": 1, "tid": 1, "ph": "X", "ts": 100 * at}
        events.append({"cat": "Node", "name": f"{name}_kernel_time", "dur": us, "args": args})
        events.append({"cat": "Session", "name": "model_run", "dur": 50})
        events[-2:] = [each | place for each in events[-2:]]
    return data_of(load_text(tmp_path, json.dumps(events)))


def test_there_is_a_rate_only_if_no_shape_varies(tmp_path):
    steady = written(tmp_path, [4, 4])
    assert main_rates(steady).by_name["product"].flops_per_s == pytest.approx(2e9)
    assert main_rates(merge([steady, written(tmp_path, [4])])).runs == 3
    assert main_rates(written(tmp_path, [4, 5])) is None
    assert main_rates(merge([steady, written(tmp_path, [5])])) is None


def test_a_time_of_a_few_whole_microseconds_gives_no_rate(tmp_path):
    assert main_rates(written(tmp_path, [4, 4], us=2)) is None


def test_a_convolution_that_may_be_padded_has_no_flops(tmp_path):
    flops = [written(tmp_path, [4], name, "Conv").operators[0].flops for name in ("y", "y_nchwc")]
    assert [each is None for each in flops] == [False, True]


OUTPUTS = [
    {"Name": "y", "Dimensions": [2, 8], "Format/Datatype": "Row major linear FP16 format"},
    {"Name": "z", "Dimensions": [3], "Datatype": "Int4"},
]


def test_trtexecs_layer_info_gives_outputs(tmp_path):
    free = [{"Name": "w", "Dimensions": [-1, 8], "Datatype": "Float"}]
    layers = [
        {"Name": "a", "LayerType": "gemm", "Outputs": OUTPUTS},
        {"Name": "b", "Outputs": free},
    ]
    (tmp_path / "info.json").write_text(json.dumps({"Layers": layers}))
    times = [{"name": name, "timeMs": 1.0, "averageMs": 1.0, "percentage": 50} for name in "ab"]
    (tmp_path / "times.json").write_text(json.dumps([{"count": 1}, *times]))
    a, b = opscope.load(tmp_path / "times.json", layer_info=tmp_path / "info.json").operators
    assert (a.output_bytes, b.output_bytes) == (34, None)
    assert a.outputs == layer_tensors(OUTPUTS)
    assert [(each.name, each.shape) for each in a.outputs] == [("y", (2, 8)), ("z", (3,))]
    assert total_bytes(()) is None
