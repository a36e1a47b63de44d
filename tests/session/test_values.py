"""What a session gives can be copied, and sent to another process."""

import copy
import pickle

import numpy as np
import pytest

import opscope
from tests.backends_under_test import X
from tests.profiles import changed, contents, kept_profile
from tests.support import run_python


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_profiles_and_their_parts_are_copied_whole(copied, backend, tmp_path):
    session = backend.session()
    for label in "ab":
        with opscope.tag(label):
            session.run(X)
    live = session.profile()
    live.save(tmp_path / "saved.json")
    for profile in (live, opscope.load(tmp_path / "saved.json"), opscope.merge([live, live])):
        twin = copied(profile)
        assert twin.to_json() == profile.to_json()
        assert twin.runs[0].events[0].operator is twin.operators[0]
        with pytest.raises(TypeError):
            twin.environment["threads"] = 2
        for part in (profile.runs, profile.runs[0], profile.operators, profile.history):
            assert copied(part) == part
        explanation = profile.explain(profile.runs[0])
        assert str(copied(explanation)) == str(explanation)


def test_a_pickle_names_nothing_private_and_keeps_a_name_that_is_not_utf8():
    profile = changed(kept_profile(), model=opscope.ModelInfo("caf\udce9.onnx", "1-a"))
    for value in (profile, opscope.diff(profile, profile)):
        assert b"opscope._" not in pickle.dumps(value)
    assert contents(pickle.loads(pickle.dumps(profile))) == contents(profile)


@pytest.mark.skipif(np.__version__ < "2", reason="the pickle holds arrays of numpy 2")
def test_a_pickle_that_0_2_0_made_loads_in_a_process_that_has_not_imported_opscope():
    run_python(
        """
        import lzma, pickle
        old = pickle.load(lzma.open("tests/session/pickled-by-0.2.0.xz"))
        import opscope
        saved = opscope.load("tests/kept/0.2.0/saved.json")
        assert type(old["profile"]) is opscope.Profile and type(old["diff"]) is opscope.Diff
        assert old["profile"].to_json() == saved.to_json() and old["run"] == saved.runs[-1]
        assert old["diff"].before is old["profile"]
        assert str(old["diff"]) == str(opscope.diff(saved, saved))
        assert str(old["explanation"]) == str(saved.explain(saved.runs[-1]))
        """
    )
