import json
import re

import numpy as np
import pytest

import opscope
from opscope._cli.main import main
from tests.models.onnx_models import long_chain
from tests.profiles import kept_profile, make_profile
from tests.support import run_python


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.json", "old/p.json", "new/p.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        kept_profile().save(name)


def written(tmp_path, *arguments):
    assert main(["report", *map(str, arguments), "-o", "report.html"]) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in page
    return json.loads(re.search(r'id="opscope-\d+">(.*)</script>', page)[1])


def test_the_page_holds_the_saved_profile_and_names_no_more_folders_than_it_needs(tmp_path):
    (only,) = written(tmp_path, tmp_path / "a.json")["profiles"]
    assert (only["file"], only["saved"]) == ("a.json", json.loads(kept_profile().to_json()))
    both = written(tmp_path, tmp_path / "old/p.json", "new/p.json")["profiles"]
    assert [each["label"] for each in both] == ["Before: old/p.json", "After: new/p.json"]


def test_a_folder_gives_each_of_its_models(tmp_path, folder, capsys):
    for name, length in (("short", 2), ("long", 3)):
        recording = opscope.Recording(name=name, directory=folder)
        with opscope.Session(long_chain(length), threads=1, recording=recording) as session:
            session.run(np.ones(4, np.float32))
    profiles = written(tmp_path, folder)["profiles"]
    assert sorted(each["label"] for each in profiles) == ["long", "short"]
    assert main(["report", str(folder), str(folder), "-o", "report.html"]) == 2
    assert "choose one with --model" in capsys.readouterr().err
    assert written(tmp_path, folder, folder, "--model", "long")["diff"]["verdict"] == "noise"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("a.json", "required: -o"),
        ("missing.json -o a.json", "cannot read missing.json"),
        ("a.json -o ./a.json", "would overwrite an input"),
        ("old/p.json a.json -o a.json", "would overwrite an input"),
        ("a.json -o nowhere/report.html", "a folder that exists"),
        ("old/p.json empty.json -o a.json", "run"),
    ],
)
def test_an_error_is_one_line_and_loses_nothing(tmp_path, capsys, arguments, complaint):
    make_profile().save("empty.json")
    assert main(["report", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line
    assert (tmp_path / "a.json").read_text(encoding="utf-8") == kept_profile().to_json()


def test_other_commands_do_not_import_jinja():
    run_python("import sys, opscope._cli.main; assert 'jinja2' not in sys.modules")
