"""WebGPU, which is really asynchronous even on a Vulkan driver that computes with the CPU."""

import functools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope._api.profile import data_of
from tests.importers.checks import assert_behaves
from tests.support import assert_sound

onnxruntime = pytest.importorskip("onnxruntime")
models = pytest.importorskip("tests.models.onnx_models")
dropin = pytest.importorskip("opscope.onnxruntime")

WEBGPU = "WebGpuExecutionProvider"
IS_BUILT_IN = WEBGPU in onnxruntime.get_available_providers()
X = np.float32([1, -2, 3, -4])


@functools.cache
def plugin_device():
    import onnxruntime_ep_webgpu as plugin

    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return next(each for each in onnxruntime.get_ep_devices() if each.ep_name == WEBGPU)


def session_of(model, kind=dropin.InferenceSession, options=None, **provider_options):
    options = options or onnxruntime.SessionOptions()
    if IS_BUILT_IN:
        return kind(model, options, [(WEBGPU, provider_options)])
    options.add_provider_for_devices([plugin_device()], provider_options)
    return kind(model, options)


def mixed(names=("first", "second", "y")):
    """WebGPU has no kernel for Softsign, so the middle node falls back to the CPU."""
    nodes = [
        models._node(op_type, [source], output)
        for op_type, source, output in zip(("Neg", "Softsign", "Exp"), "xab", "aby", strict=True)
    ]
    for node, name in zip(nodes, names, strict=True):
        node.name = name
    return models._model(nodes, [models._value("x")], [models._value("y")])


def words(profile):
    return " ".join(profile.summary(brief=True).split())


def on_device(session):
    """Return a binding whose input and output are on the device."""
    if not hasattr(session, "create_ortvalue_from_shape_and_type"):
        pytest.skip("this version cannot make values on a WebGPU device")
    x, y = (session.create_ortvalue_from_shape_and_type([4], np.float32, "webgpu") for _ in "xy")
    x.update_inplace(X)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    return binding


def test_outputs_are_identical_and_the_fallback_is_listed():
    session = session_of(mixed())
    expected = session_of(mixed(), onnxruntime.InferenceSession).run(None, {"x": X})[0]
    assert session.run(None, {"x": X})[0].tobytes() == expected.tobytes()
    profile = session.profile()
    assert_sound(profile)
    placements = {op.name: op.placement for op in profile.operators}
    assert (placements["first"], placements["second"]) == (WEBGPU, "CPUExecutionProvider")
    assert "1 of 5 operators fell back to the CPU" in words(profile)
    assert (data_of(profile).launch_only_runs, data_of(profile).replayed_runs) == (0, 0)
    assert "asked for" not in words(profile)


def test_a_provider_that_takes_no_node_is_named():
    model = models._model(
        [models._node("Softsign", ["x"], "y")], [models._value("x")], [models._value("y")]
    )
    assert f"{WEBGPU} was asked for, but took no node" in words(session_of(model).profile())


def test_a_run_whose_outputs_stay_on_the_device_is_called_a_launch():
    session = session_of(models.long_chain(4))
    binding = on_device(session)
    for _ in range(3):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    profile = session.profile()
    assert data_of(profile).run_table.launch_only.tolist() == [1, 1, 1, 0]
    assert "3 of 4 runs left the outputs on the device" in words(profile)


def test_a_replayed_graph_is_not_timed_by_operator():
    session = session_of(models.long_chain(4), enableGraphCapture="1")
    binding = on_device(session)
    for _ in range(200):
        session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == np.abs(X).tolist()
    profile = session.profile()
    assert_sound(profile)
    data = data_of(profile)
    assert (profile.latency.count, data.timed_runs, data.replayed_runs) == (200, 1, 199)
    assert data.timed_ns == profile.runs[0].duration_ns
    assert "199 of 200 runs replayed a captured graph" in words(profile)


@pytest.mark.skipif(not IS_BUILT_IN, reason="the plugin writes no device events")
@pytest.mark.parametrize("names", [("first", "second", "y"), ("", "", "")])
def test_the_runtimes_own_profile_has_the_devices_totals(tmp_path, names):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "own")
    session = session_of(mixed(names), onnxruntime.InferenceSession, options)
    for _ in range(5):
        session.run(None, {"x": X})
    path = Path(session.end_profiling())
    in_file = Counter()
    for each in json.loads(path.read_text()):
        if each["cat"] == "Api":
            in_file[each["name"].split("&")[1]] += each["dur"] * 1000
    assert set(in_file) == {"Neg", "Exp"}

    profile = opscope.load(path)
    found = {op.op_type: op.self_ns for op in profile.operators if op.timed_on == "device"}
    assert found == {**in_file, "MemcpyToHost": 0, "MemcpyFromHost": 0}
    assert (profile.latency.count, "left out" in profile.capture_reason) == (5, False)
    assert_behaves(profile, tmp_path)
