import pytest

from opscope._cli.main import main
from tests.backends.tensorrt.running import models
from tests.backends_under_test import ONNX, installed

stand_in = pytest.importorskip("tests.backends.tensorrt.stand_in")


def test_bench_builds_an_engine_for_each_size_of_a_named_dimension(tmp_path, capsys):
    installed(ONNX)  # It reads the names.
    (model := tmp_path / "model").write_bytes(models.chain())
    arguments = "--backend=tensorrt", "--dim=batch=2,5", "--runs=1", "--fail-above=5%"
    with stand_in.installed():
        assert main(["bench", str(model), str(model), *arguments]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "batch=2: x [2, 4]" in printed and "batch=5: x [5, 4]" in printed
    assert "in wall time" in printed
