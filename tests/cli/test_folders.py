import pytest

import opscope
from opscope._cli.main import main
from tests.backends_under_test import X


@pytest.fixture
def command(backend, folder, capsys):
    """Runs a command on a folder of two models. Both ran request "both", and one ran "ranked"."""
    for name, tags in (("embedder", ["both"]), ("ranker", ["both", "ranked"])):
        session = backend.session(directory=folder, name=name)
        for tag in tags:
            with opscope.tag(tag):
                session.run(X)

    def run(verb, *arguments):
        status = main([verb, str(folder), *arguments])
        printed = capsys.readouterr()
        models = [line.split()[1] for line in printed.out.splitlines() if line.startswith("Model ")]
        return status, models, printed.err

    return run


def test_summary_shows_each_model_or_the_one_chosen(command):
    assert command("summary") == (0, ["embedder", "ranker"], "")
    assert command("summary", "--model", "ranker") == (0, ["ranker"], "")
    status, _, error = command("summary", "--model", "other")
    assert status == 2 and "no model 'other'; it holds 'embedder'" in error


def test_explain_looks_for_a_tag_in_every_model(command):
    status, explained, _ = command("explain", "--tag", "both")
    assert status == 0 and explained in (["embedder"], ["ranker"])
    assert command("explain", "--tag", "ranked") == (0, ["ranker"], "")
    status, _, error = command("explain", "--tag", "ranked", "--model", "embedder")
    assert status == 2 and "no run with tag 'ranked'" in error


def test_one_model_at_two_levels_of_capture_is_told_apart(backend, folder, capsys):
    for capture in ("native", "runs"):
        backend.session(directory=folder, capture=capture).run(X)
    setups = [f"({backend.name}, capture native, ", f"({backend.name}, capture runs, 0 operators)"]
    with pytest.raises(opscope.OpscopeError) as refusal:
        opscope.load(folder)
    assert main(["explain", str(folder)]) == 0
    for text in (str(refusal.value), capsys.readouterr().out):
        assert [text.count(setup) for setup in setups] == [1, 1]
