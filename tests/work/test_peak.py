import platform

import pytest

import opscope
from opscope._api.profile import data_of
from opscope._cli.bench_peak import machine_peak
from opscope._cli.main import main
from tests.work.nodes import fed, model_of, ones, recorded

MODEL, FEED = model_of("MatMul", [fed(64, 64), ones(64, 64)])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="it has no loop")
def test_bench_saves_the_peak_and_shows_the_share(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(MODEL)
    assert main(["bench", "model.onnx", "--shape", "64,64", "--runs", "3", "-o", "out.json"]) == 0
    assert "% of peak" in capsys.readouterr().out
    peak = data_of(opscope.load("out.json")).machine_peak
    assert peak == machine_peak()
    assert min(peak.float32_flops, peak.memory_bytes) > 0


def test_an_application_has_the_rate_alone():
    profile = recorded(MODEL, FEED, runs=3)
    assert data_of(profile).machine_peak is None
    assert "FLOP/s" in profile.summary()
    assert "of peak" not in profile.summary()
