"""onnxruntime-node, which links ONNX Runtime into an addon."""

import pytest

from tests.hosts import running
from tests.models.decoder import decoder


@pytest.fixture
def command(tmp_path):
    (tmp_path / "decoder.onnx").write_bytes(decoder())
    return "node", running.PROGRAMS / "node.js", tmp_path / "decoder.onnx"


def test_its_operators_are_those_of_the_runtimes_profile(folder, command, tmp_path, note_runtime):
    (profile,) = running.recorded_unchanged(folder, *command).values()
    assert [run.input_shapes["tokens"] for run in profile.runs] == [(1,), (2,), (3,), (4,), (5,)]
    running.run(*command, "profile", tmp_path / "own")
    running.assert_as_in_own_profile(profile, tmp_path / "own")
    note_runtime(profile)


def test_a_worker_thread_is_recorded_with_its_run_tag(folder, command):
    (profile,) = running.recorded_unchanged(folder, *command, "worker").values()
    assert running.tags(profile) == {None: 5, "from the worker": 3}
    assert {operator.time.count for operator in profile.operators} == {8}


def test_without_embedded_one_line_says_what_to_do(folder, command):
    assert running.said_without_embedded(folder, *command) == [
        f"opscope: the program embeds ONNX Runtime (libonnxruntime.so){running.ADVICE}"
    ]
