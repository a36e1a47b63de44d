import json
from pathlib import Path

import pytest

import opscope
from opscope._cli.main import main
from opscope._export.formats import FORMATS
from tests.backends_under_test import ONNX, X, installed
from tests.export.samples import device_profile
from tests.profiles import loop_profile, make_profile, ticks_profile, totals_only_profile


@pytest.fixture
def export(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loop_profile().save("in.json")

    def export(line, status=0):
        assert main(["export", *line.split()]) == status
        out, err = capsys.readouterr()
        assert not out and (status == 0 or err.count("\n") == 1)
        return err

    return export


@pytest.mark.parametrize("name", FORMATS)
def test_the_command_writes_what_the_method_does(export, name):
    loop_profile().export("expected", name)
    export(f"in.json --format {name} -o out")
    assert Path("out").read_bytes() == Path("expected").read_bytes()
    for suffix in FORMATS[name].suffixes:
        for output in (f"OUT{suffix.upper()}", suffix[1:]):
            export(f"in.json -o {output}")
            assert Path(output).read_bytes() == Path("expected").read_bytes()


@pytest.mark.parametrize("name", FORMATS)
def test_names_that_are_not_utf_8_are_exported_as_they_are_saved(export, monkeypatch, name):
    monkeypatch.setattr("platform.node", lambda: "host \udcff")
    with installed(ONNX).session(name="model \udcff") as session:
        session.run(X)
    profile = session.profile()
    profile.export("expected", name)
    profile.save("saved.json")
    export(f"saved.json --format {name} -o out")
    assert Path("out").read_bytes() == Path("expected").read_bytes()


def test_it_says_what_was_not_measured(export):
    assert export("in.json -o out.csv") == ""
    device_profile().save("device.json")
    assert "no measured start is laid end to end" in export("device.json -o out.trace.json")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in.json -o out.json", "does not tell a format; give --format (chrome, speedscope"),
        ("in.json -o out -f svg", "invalid choice"),
        ("in.json -o out.pprof --table events", "the pprof format has no tables"),
        ("in.json -o ./in.json -f chrome", "would overwrite an input"),
        ("in.json -o link.csv", "would overwrite an input"),
        ("in.json -o none/out.csv", "a folder that exists"),
        ("in.json -o none/ -f csv", "a folder that exists"),
        ("in.json -o - -f csv", "name a file, or /dev/stdout"),
        ("none.json -o out.csv", "cannot read none.json"),
        ("ticks.json -o out -f chrome", "the chrome format needs real time"),
        ("ticks.json -o out -f onnxruntime", "the onnxruntime format needs real time"),
        ("totals.json -o out -f chrome", "which the chrome format needs; export its totals"),
        ("totals.json -o out -f onnxruntime", "which the onnxruntime format needs"),
        ("totals.json -o out.csv --table events", "which the events table needs"),
        *((f"empty.json -o out -f {name}", "holds no runs") for name in FORMATS),
    ],
)
def test_a_refusal_changes_no_file(export, line, message):
    ticks_profile().save("ticks.json")
    totals_only_profile().save("totals.json")
    make_profile().save("empty.json")
    Path("link.csv").symlink_to("in.json")
    Path("out").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in export(line, status=2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_folder_of_several_models(export, folder):
    backend = installed(ONNX)
    for name in ("one", "two"):
        with backend.session(name=name, directory=folder) as session:
            session.run(X)
    assert "choose one with --model" in export(f"{folder} -o out -f onnxruntime", status=2)
    export(f"{folder} -o out.trace.json")
    assert json.loads(Path("out.trace.json").read_bytes())["otherData"]["model"] == "one, two"
    export(f"{folder} --model two -o out.trace.json")
    assert json.loads(Path("out.trace.json").read_bytes())["otherData"]["model"] == "two"
    recording = next(path for path in folder.iterdir() if path.is_file())
    assert "overwrite an input" in export(f"{folder} -f csv -o {recording}", status=2)
    for name in ("one", "two"):  # An earlier export beside the recordings is no input.
        export(f"{folder} --model {name} -o {folder}/out.trace.json")
    assert json.loads((folder / "out.trace.json").read_bytes())["otherData"]["model"] == "two"


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [("svg", None, "one of chrome, speed"), (None, None, "no format"), ("csv", "runs", "no table")],
)
def test_the_method_refuses_an_unknown_name(tmp_path, name, table, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        loop_profile().export(tmp_path / "out", name, table=table)
