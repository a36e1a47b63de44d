"""sherpa-onnx and onnxruntime-genai in one process, each with its own copy of ONNX Runtime."""

import pytest

from tests.hosts import python_jobs, running
from tests.hosts.programs.python_hosts import NEW_TOKENS, WINDOWS
from tests.hosts.python_jobs import PROGRAM


@pytest.mark.parametrize("order", [1, -1], ids=["sherpa first", "genai first"])
def test_each_model_is_recorded_on_its_own_copy(folder, tmp_path, order, note_runtime):
    jobs = [f"{python_jobs.sherpa()},listen", f"{python_jobs.generate(tmp_path)},answer"]
    profiles = running.recorded_unchanged(folder, *PROGRAM, *jobs[::order])
    by_tags = {tuple(running.tags(profile).items()): profile for profile in profiles.values()}
    assert set(by_tags) == {(("listen", WINDOWS),), (("answer", NEW_TOKENS),)}
    vad, decoder = by_tags[("listen", WINDOWS),], by_tags[("answer", NEW_TOKENS),]
    assert vad.environment["runtime_version"] != decoder.environment["runtime_version"]

    prefixes = {tmp_path / "own_vad": vad, tmp_path / "own_decoder": decoder}
    jobs = (
        python_jobs.sherpa(tmp_path / "own_vad"),
        python_jobs.generate(tmp_path, tmp_path / "own_decoder"),
    )
    running.run(*PROGRAM, *jobs[::order])
    for prefix, profile in prefixes.items():
        running.assert_as_in_own_profile(profile, prefix)
        note_runtime(profile)
