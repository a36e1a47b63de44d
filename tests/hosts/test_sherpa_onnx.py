"""sherpa-onnx with Silero VAD. It links its own copy of ONNX Runtime, which has old strings."""

from tests.hosts import python_jobs, running
from tests.hosts.programs.python_hosts import WINDOWS
from tests.hosts.python_jobs import PROGRAM


def test_its_operators_are_those_of_the_runtimes_profile(folder, tmp_path, note_runtime):
    (profile,) = running.recorded_unchanged(folder, *PROGRAM, python_jobs.sherpa()).values()
    assert profile.latency.count == WINDOWS
    assert any(operator.parent for operator in profile.operators)  # The model is inside an If.
    running.run(*PROGRAM, python_jobs.sherpa(tmp_path / "own"))
    running.assert_as_in_own_profile(profile, tmp_path / "own")
    note_runtime(profile)


def test_pythons_tag_reaches_its_runs(folder):
    job = python_jobs.sherpa()
    (profile,) = running.recorded_unchanged(folder, *PROGRAM, f"{job},first", job).values()
    assert running.tags(profile) == {"first": WINDOWS, None: WINDOWS}


def test_without_embedded_one_line_says_what_to_do(folder):
    assert running.said_without_embedded(folder, *PROGRAM, python_jobs.sherpa()) == [
        f"opscope: sherpa_onnx embeds ONNX Runtime{running.ADVICE}"
    ]
