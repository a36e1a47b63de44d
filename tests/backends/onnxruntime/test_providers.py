"""What is said of accelerators, as far as a CPU can show it. tests/providers uses real ones."""

from types import SimpleNamespace

import numpy as np
import pytest

import opscope
from opscope._api.profile import data_of
from opscope._backends.onnxruntime import providers
from opscope._cli.main import main
from tests.schema import check_file
from tests.support import assert_sound

onnxruntime = pytest.importorskip("onnxruntime")
models = pytest.importorskip("tests.models.onnx_models")
dropin = pytest.importorskip("opscope.onnxruntime")

CPU, CUDA, TRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
X = np.ones((1, 4), np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:Specified provider")


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("asked", "loaded", "with_nodes", "unused"),
    [
        ([CUDA, CPU], [CPU], {CPU}, {CUDA: "not loaded"}),
        ([CUDA], [CPU], None, {CUDA: "not loaded"}),
        ([TRT, CUDA], [TRT, CUDA, CPU], {CUDA}, {TRT: "no node"}),
        ([TRT, CUDA], [TRT, CUDA, CPU], {TRT, CPU}, {CUDA: "no node"}),
        ([TRT, CUDA], [TRT, CUDA, CPU], {TRT}, {}),
        ([CPU, CUDA], [CPU, CUDA], {CPU}, {CUDA: "no node"}),
        ([], [CUDA, CPU], {CPU}, {CUDA: "no node"}),
        ([CUDA], [CUDA, CPU], None, {}),
        (["AzureExecutionProvider"], ["AzureExecutionProvider", CPU], {CPU}, {}),
    ],
)
def test_which_providers_count_as_unused(asked, loaded, with_nodes, unused):
    assert providers.unused_providers(asked, loaded, with_nodes) == unused


@pytest.mark.parametrize("through", ["dropin", "session"])
def test_a_provider_that_did_not_load_is_named_everywhere(through, folder, tmp_path, capsys):
    asked, recording = [(CUDA, {}), CPU], opscope.Recording(directory=folder)
    if through == "dropin":
        session = dropin.InferenceSession(models.chain(), None, asked, recording=recording)
    else:
        session = opscope.Session(models.chain(), options={"providers": asked}, recording=recording)
    plain = opscope.Session(models.chain(), recording=recording)
    notice = "CUDAExecutionProvider was asked for, but did not load."
    assert notice in words(session.profile().summary(brief=True))
    assert "asked for, but" not in plain.profile().summary()
    session.profile().save(tmp_path / "saved.json")
    check_file(tmp_path / "saved.json")
    for command in (["summary", tmp_path / "saved.json"], ["summary", folder], ["top", folder]):
        assert main([*map(str, command), *["--once"] * (command[0] == "top")]) == 0
        assert notice[:30] in words(capsys.readouterr().out)


def test_the_notice_follows_set_providers():
    session = dropin.InferenceSession(models.chain(), providers=[CPU])
    found = []
    for asked in ([CUDA, CPU], "the runtime's own fallback", [CPU]):
        session.set_providers(asked if isinstance(asked, list) else session._fallback_providers)
        found.append(data_of(session.profile()).unused_providers)
    assert found == [{CUDA: "not loaded"}, {CUDA: "not loaded"}, {}]


def test_a_run_that_calls_no_operator_is_a_replay_only_on_an_accelerator(monkeypatch, folder):
    def record(replays):
        recording = opscope.Recording(directory=folder)
        session = dropin.InferenceSession(models.chain(), recording=recording)
        session.run(None, {"x": X})
        inner = SimpleNamespace(run=lambda *arguments: [])
        monkeypatch.setattr(session, "_validate_input", lambda names: None)
        monkeypatch.setattr(session._sess.__class__, "run", inner.run)
        for _ in range(replays):
            session.run(None, {"x": X})
        monkeypatch.undo()
        return session.profile()

    assert data_of(record(1)).replayed_runs == 0
    monkeypatch.setattr(providers, "has_accelerator", lambda names: True)
    profile = record(199)
    data = data_of(profile)
    assert (profile.latency.count, data.timed_runs, data.replayed_runs) == (200, 1, 199)
    assert data.timed_ns == profile.runs[0].duration_ns
    assert_sound(profile)
    assert "199 of 200 runs replayed a captured graph" in words(profile.summary(brief=True))
    assert "Sampled" not in profile.summary()
    assert data_of(opscope.load(folder)).replayed_runs == 199


@pytest.fixture
def launched(folder, monkeypatch):
    """A folder with 30 runs whose output seems to stay on a device, after 10 other runs."""
    session = dropin.InferenceSession(models.chain(), recording=opscope.Recording(directory=folder))
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    for _ in range(10):
        session.run_with_iobinding(binding)
    with monkeypatch.context() as patch:
        patch.setattr(type(binding._iobinding), "bind_output", lambda *arguments: None)
        binding.bind_output("y", "cuda")
    with opscope.tag("launched"):
        for _ in range(30):
            session.run_with_iobinding(binding)
    yield str(folder)  # The session lives on.


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("summary {0} --brief", "30 of 40 runs left the outputs on the device"),
        ("top {0} --once", "30 of 40 runs left the outputs on the device"),
        ("explain {0} --run 11", "so it may have only launched the work"),
        ("explain {0} --tag launched", "30 of 30 runs left the outputs on the device"),
        ("diff {0} {0}", "After, 30 of 40 runs left the outputs on the device"),
        ("diff {0} {0} --fail-above 900%", "may cover only the launch of the work. Record with"),
        ("export {0} -o {0}.csv", "30 of 40 runs left the outputs on the device"),
    ],
)
def test_a_launch_is_called_so_wherever_its_latency_is_shown(launched, command, said, capsys):
    assert main(command.format(launched).split()) == 0
    assert said in words("".join(capsys.readouterr()))


def test_launches_are_saved_and_scraped(launched, tmp_path):
    pytest.importorskip("prometheus_client")
    opscope.load(launched).save(tmp_path / "saved.json")
    profile = opscope.load(tmp_path / "saved.json")
    assert data_of(profile).launch_only_runs == 30
    assert data_of(profile).run_table.launch_only.tolist() == [0] * 10 + [1] * 30
    assert "launched" not in str(profile.explain(10))
    families = {each.name: each for each in opscope.prometheus.Collector().collect()}
    assert 30 in [sample.value for sample in families["opscope_launch_only_runs"].samples]


def test_cuda_waits_for_its_work_unless_it_is_told_not_to():
    options = onnxruntime.RunOptions()
    assert providers.waits_for_device([CUDA, CPU], None)
    assert providers.waits_for_device([CUDA, CPU], options)
    assert not providers.waits_for_device(["WebGpuExecutionProvider", CPU], None)
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    assert not providers.waits_for_device([CUDA, CPU], options)
