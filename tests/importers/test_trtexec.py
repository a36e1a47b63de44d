import json

import numpy as np
import pytest

import opscope
from tests.importers.checks import AWKWARD_NAMES, assert_behaves, load_text, refusal, totals
from tests.profiles import contents

LAYERS = [("conv + relu", 30.5), ("copy", 0), ("gemm", 9.5)]


def exported(layers=LAYERS, count=10):
    """In trtexec's layout, which escapes nothing."""
    whole = sum(ms for _, ms in layers)
    rows = (
        f', {{ "name" : "{name}", "timeMs" : {ms}, "averageMs" : {ms / count}, '
        f'"medianMs" : {ms / 20}, "percentage" : {100 * ms / whole if whole else "-nan"} }}\n'
        for name, ms in layers
    )
    return f'[\n  {{ "count" : {count} }}\n{"".join(rows)}]\n'


@pytest.mark.parametrize("form", ["```json\r\n{}]\r\n```\r\n", "// [ours]\n{}]", "{},\n]"])
def test_a_profile_that_was_passed_around_reads_the_same(tmp_path, form):
    text = form.format(exported().removesuffix("]\n"))
    assert totals(load_text(tmp_path, text)) == totals(load_text(tmp_path, exported()))


def write_info(path, names, layer_type="CaskConvolution"):
    tensor = {"Name": "x", "Dimensions": [-1, 3], "Format/Datatype": "Row major linear FP16"}
    metadata = "[ONNX Layer: conv]\x1e[ONNX Layer: relu]"
    layers = [
        {"Name": name, "LayerType": layer_type, "Inputs": [tensor], "Metadata": metadata}
        for name in names
    ]
    text = json.dumps({"Layers": layers}, indent=2)
    path.write_text(text.replace("\\u001e", "\x1e").replace('\\"', '"'))
    return path


def test_a_profile_has_totals_and_medians_and_nothing_else(tmp_path):
    profile = load_text(tmp_path, exported())
    assert totals(profile) == {name: (10, ms * 1e6) for name, ms in LAYERS}
    conv = profile.operators[0]
    assert (conv.op_type, conv.placement, conv.index, conv.timed_on) == (None, None, None, "device")
    assert [conv.time.percentile(q) for q in (0, 50, 99, 100)] == [None, 1_525_000, None, None]
    assert (profile.latency.mean_ns, profile.remainder_ns, profile.load_ns) == (None, None, None)
    assert (profile.backend, list(profile.runs)) == ("tensorrt", [])
    assert_behaves(profile, tmp_path)


def test_a_merge_knows_only_what_all_its_parts_do(tmp_path):
    one, ten = (load_text(tmp_path, exported(count=count)) for count in (1, 10))
    assert one.operators[0].time.max_ns == 30_500_000
    time = opscope.merge([one, ten]).operators[0].time
    assert (time.count, time.min_ns, time.max_ns, time.percentile(50)) == (11, None, None, None)
    with pytest.raises(opscope.OpscopeError, match="different models: only one has 'gemm'"):
        opscope.merge([ten, load_text(tmp_path, exported(LAYERS[:2]))])


def test_names_are_taken_as_printed(tmp_path):
    names = [*AWKWARD_NAMES, "two\nlines", "dir\\new", 'x", "y']
    profile = load_text(tmp_path, exported([(name, 1) for name in names]))
    assert list(totals(profile)) == names
    assert_behaves(profile, tmp_path)


def test_json_saved_again_reads_the_same(tmp_path):
    entries = json.loads(exported())
    entries[1]["name"] = " conv\N{NO-BREAK SPACE}+ relu "
    again = json.dumps(entries, indent=1, sort_keys=True)
    assert contents(load_text(tmp_path, again)) == contents(load_text(tmp_path, exported()))


def test_a_loops_turns_add_up_and_no_time_at_all_is_read(tmp_path):
    assert totals(load_text(tmp_path, exported([("a", 1), ("a", 2)]))) == {"a": (10, 3_000_000)}
    assert totals(load_text(tmp_path, exported([("a", 0)]))) == {"a": (10, 0)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (exported()[:-30], "it is cut off"),
        (exported([]), "no layer's time"),
        (exported([("a", -1)]), "$[1].timeMs"),
        (exported().replace('"count"', '"other"'), 'one "count"'),
        (exported([("a", 1e12)] * 10), "past 64 bits"),
    ],
)
def test_a_damaged_profile_is_refused(tmp_path, text, cause):
    assert cause in refusal(tmp_path, text)


def test_layer_info_adds_types_inputs_and_sources(tmp_path):
    info = write_info(tmp_path / "info", ["other", 'a"b'])
    profile = load_text(tmp_path, exported([('a"b', 1)]), layer_info=info)
    (layer,) = profile.operators
    assert (layer.op_type, layer.index, layer.sources) == ("CaskConvolution", 1, ("conv", "relu"))
    assert layer.inputs == (opscope.TensorSpec("x", np.dtype("float16"), (None, 3)),)
    assert_behaves(profile, tmp_path)


def test_layer_info_that_does_not_fit_is_told_of(tmp_path, warnings_logged):
    info = write_info(tmp_path / "info", ["copy"])
    assert "does not describe the layers of file" in refusal(tmp_path, exported(), layer_info=info)
    assert "is not layer info" in refusal(tmp_path, exported(), layer_info=tmp_path / "file")
    assert "seems to be trtexec's layer info, which has no times" in refusal(
        tmp_path, info.read_bytes()
    )

    load_text(tmp_path, exported(), layer_info=write_info(info, ["copy", "gemm"]))
    assert "lacks 1 layer of file, such as 'conv + relu'" in warnings_logged.pop()
    info.write_text(json.dumps({"Layers": [name for name, _ in LAYERS]}))
    assert load_text(tmp_path, exported(), layer_info=info).operators[2].index == 2
    assert "--profilingVerbosity=detailed" in warnings_logged.pop()


def test_exported_times_are_whole_runs(tmp_path):
    times = [{"startH2dMs": 5 * at, "computeMs": 1, "latencyMs": at + 1.5} for at in range(3)]
    profile = load_text(tmp_path, json.dumps(times))
    assert [run.duration_ns for run in profile.runs] == [1_500_000, 2_500_000, 3_500_000]
    assert (profile.capture, profile.operators, profile.latency.max_ns) == ("runs", (), 3_500_000)
    assert "--exportProfile" in profile.summary()
    assert_behaves(profile, tmp_path)


def test_layer_info_that_a_saved_file_could_not_hold_is_refused(tmp_path):
    info = write_info(tmp_path / "info.json", [name for name, _ in LAYERS], "t" * 100_001)
    cause = "info.json is damaged: operator 'conv + relu' has a type of over 100,000 characters"
    assert cause in refusal(tmp_path, exported(), layer_info=info)


def test_a_lone_surrogate_in_layer_info_is_spelled_out(tmp_path):
    info = write_info(tmp_path / "info.json", [name for name, _ in LAYERS], "a\udcff")
    assert load_text(tmp_path, exported(), layer_info=info).operators[0].op_type == r"a\udcff"
