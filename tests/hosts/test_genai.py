"""onnxruntime-genai, which loads the library of Python's onnxruntime package with `dlopen`."""

from tests.hosts import python_jobs, running
from tests.hosts.programs.python_hosts import NEW_TOKENS
from tests.hosts.python_jobs import PROGRAM


def test_its_operators_are_those_of_the_runtimes_profile(folder, tmp_path, note_runtime):
    job = python_jobs.generate(tmp_path)
    (profile,) = running.recorded_unchanged(folder, *PROGRAM, job).values()
    shapes = [
        (run.input_shapes["input_ids"], run.input_shapes["past.0.key"][2]) for run in profile.runs
    ]
    assert shapes == [((1, 3), 0), *(((1, 1), 3 + n) for n in range(NEW_TOKENS - 1))]
    running.run(*PROGRAM, python_jobs.generate(tmp_path, tmp_path / "own"))
    running.assert_as_in_own_profile(profile, tmp_path / "own")
    note_runtime(profile)


def test_pythons_tag_reaches_its_runs(folder, tmp_path):
    job = python_jobs.generate(tmp_path)
    (profile,) = running.recorded_unchanged(folder, *PROGRAM, f"{job},first", job).values()
    assert running.tags(profile) == {"first": NEW_TOKENS, None: NEW_TOKENS}


def test_without_embedded_one_line_says_what_to_do(folder, tmp_path):
    assert running.said_without_embedded(folder, *PROGRAM, python_jobs.generate(tmp_path)) == [
        f"opscope: onnxruntime_genai embeds ONNX Runtime{running.ADVICE}"
    ]
