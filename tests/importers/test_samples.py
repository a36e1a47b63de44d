"""Files that the tools themselves wrote, against the totals that those state."""

import json

import pytest

import opscope
from opscope._api.profile import data_of
from tests.importers.checks import assert_behaves, load_text, totals
from tests.support import shared_data


def sample(name):
    return shared_data(f"profiles/{name}")


@pytest.mark.parametrize(
    "name", ["mobilenet_int8", "resnet_a100_fp16", "resnet_a100_fp32", "resnet_a100_int8"]
)
def test_trtexecs_profiles(tmp_path, name):
    path = sample(f"trtexec_{name}.profile.json")
    profile = opscope.load(path)
    first, *rows = json.loads(path.read_bytes())
    assert totals(profile) == {r["name"]: (first["count"], round(r["timeMs"] * 1e6)) for r in rows}
    shares = [100 * op.self_ns / data_of(profile).timed_ns for op in profile.operators]
    assert shares == pytest.approx([row["percentage"] for row in rows], abs=0.001)
    assert_behaves(profile, tmp_path)


def test_trtexecs_layer_info():
    info = sample("trtexec_resnet_a100_int8.layerinfo.json")
    profile = opscope.load(sample("trtexec_resnet_a100_int8.profile.json"), layer_info=info)
    assert [op.index for op in profile.operators] == list(range(37))
    conv = profile.operators[1]
    assert (conv.op_type, conv.inputs[0].dtype) == ("CaskConvolution", "int8")
    with pytest.raises(opscope.OpscopeError, match="does not describe"):
        opscope.load(sample("trtexec_resnet_a100_fp32.profile.json"), layer_info=info)


def test_trtexecs_times():
    path = sample("trtexec_resnet_3090_fp32.times.json")
    stated = [round(run["latencyMs"] * 1e6) for run in json.loads(path.read_bytes())]
    assert [run.duration_ns for run in opscope.load(path).runs] == stated


def test_onnxruntimes_profile():
    profile = opscope.load(sample("ort_1_31_fused_gemm.json"))
    assert totals(profile) == {"fused /fc/Gemm": (3, 365_000)}
    assert (profile.latency.total_ns, profile.load_ns) == (518_000, 82_924_000)


def test_benchmark_models_old_table(tmp_path):
    profile = opscope.load(sample("benchmark_model_mobilenet_v1.txt"))
    assert (len(profile.operators), profile.operators[0].time.mean_ns) == (31, 4_269_000)
    # This version's means are its first run's times, and Timings has first=79449.
    assert sum(op.time.mean_ns for op in profile.operators) == 79_449_000
    assert (profile.latency.count, profile.latency.mean_ns) == (50, 79_760_900)
    assert_behaves(profile, tmp_path)


def test_tflite_micros_log_and_its_table_agree(tmp_path):
    path = sample("tflm_log_and_ticks_per_tag.txt")
    profile = opscope.load(path)
    assert (len(profile.operators), data_of(profile).timed_ns, profile.load_ns) == (
        31,
        2_820_774,
        371_724,
    )
    lines = [line for line in path.read_text().splitlines() if " took " not in line]
    for tag in (by_tag := load_text(tmp_path, "\n".join(lines))).operators:
        assert tag.self_ns == sum(op.self_ns for op in profile.operators if op.op_type == tag.name)
    assert data_of(by_tag).timed_ns == 2_820_774


def test_tflite_micros_csv():
    path = sample("tflm_logcsv_person_detect.csv")
    stated = [int(line.split(",")[2]) for line in path.read_text().splitlines()[1:]]
    assert [op.self_ns for op in opscope.load(path).operators] == stated
