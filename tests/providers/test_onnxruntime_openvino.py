"""OpenVINO on the CPU, which compiles the graph into one kernel."""

import numpy as np
import pytest

import opscope
from opscope._api.profile import data_of
from tests.support import assert_sound, run_python

onnxruntime = pytest.importorskip("onnxruntime")
models = pytest.importorskip("tests.models.onnx_models")
dropin = pytest.importorskip("opscope.onnxruntime")

OPENVINO = "OpenVINOExecutionProvider"
PROVIDERS = [(OPENVINO, {"device_type": "CPU"}), "CPUExecutionProvider"]
PARTITION = f"{OPENVINO}_OpenVINO-EP-subgraph@y"
FEED = {"x": np.float32([[1, -2, 3, -4]])}


def served(runs=20, providers=PROVIDERS, **recording):
    recording = opscope.Recording(**recording)
    session = dropin.InferenceSession(models.chain(), providers=providers, recording=recording)
    for _ in range(runs):
        session.run(None, FEED)
    return session


def test_outputs_are_identical_and_the_subgraph_has_one_name_in_every_session():
    expected = onnxruntime.InferenceSession(models.chain(), providers=PROVIDERS).run(None, FEED)[0]
    for session in (served(), served()):
        assert session.run(None, FEED)[0].tobytes() == expected.tobytes()
        profile = session.profile()
        assert_sound(profile)
        assert [(op.name, op.time.count) for op in profile.operators] == [(PARTITION, 21)]
        assert (data_of(profile).replayed_runs, data_of(profile).unused_providers) == (0, {})


def test_workers_merge(folder):
    live = [served(directory=folder) for _ in range(2)]
    program = """
        import sys
        from tests.providers.test_onnxruntime_openvino import served
        served(directory=sys.argv[1])
    """
    run_python(program, folder)
    (operator,) = opscope.load(folder).operators
    assert (operator.name, operator.time.count) == (PARTITION, 20 * (len(live) + 1))


def test_diff_pairs_the_partition_with_itself_and_with_all_that_it_replaced():
    def matches(before, after):
        rows = opscope.diff(before.profile(), after.profile()).rows
        return {(row.family, row.match) for row in rows if row.match != "remainder"}

    assert matches(served(), served()) == {("partition", "name")}
    on_cpu = served(providers=PROVIDERS[1:])
    assert matches(on_cpu, served()) == {("partition", "sources")}


def test_the_runtimes_own_profiles_pair_although_their_counters_differ(tmp_path):
    def imported():
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "own")
        session = onnxruntime.InferenceSession(models.chain(), options, PROVIDERS)
        session.run(None, FEED)
        return opscope.load(session.end_profiling())

    before, after = imported(), imported()
    assert before.operators[0].name != after.operators[0].name
    (row,) = [row for row in opscope.diff(before, after).rows if row.match != "remainder"]
    assert (row.family, len(row.before), len(row.after)) == ("partition", 1, 1)


def test_reloading_adds_no_series():
    import opscope.prometheus

    collector = opscope.prometheus.Collector(operators=100)

    def series():
        samples = (sample for family in collector.collect() for sample in family.samples)
        return {(each.name, *sorted(each.labels.items())) for each in samples}

    session = served(name="reloaded")
    first = series()
    assert any(("operator", PARTITION) in each for each in first)
    for _ in range(3):
        session.set_providers(PROVIDERS)
        session.run(None, FEED)
        served(name="reloaded")
    assert series() == first


def test_a_provider_that_the_runtime_dropped_is_named():
    session = served()
    session.set_providers(session._fallback_providers)  # As the runtime does when a run fails.
    session.run(None, FEED)
    text = " ".join(session.profile().summary(brief=True).split())
    assert f"{OPENVINO} was asked for, but failed in a run" in text
