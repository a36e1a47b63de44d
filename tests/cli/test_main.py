import os
import subprocess
import sys
from pathlib import Path

import pytest

import opscope
from opscope._cli import summary
from opscope._cli.main import main
from opscope._profile.model_info import ModelInfo
from tests.profiles import loop_profile


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "profile.json"
    loop_profile(model=ModelInfo("卷.onnx", "1")).save(path)
    return str(path)


def run_command(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-m", "opscope", *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONUNBUFFERED": ""} | environment,
        text=True,
    )


def test_summary_prints_the_summary(saved, capsys):
    assert main(["summary", saved]) == 0
    assert capsys.readouterr() == (
        loop_profile(model=ModelInfo("卷.onnx", "1")).summary() + "\n",
        "",
    )


def test_help_lists_the_verbs(capsys):
    assert main(["--help"]) == 0
    assert summary.HELP in " ".join(capsys.readouterr().out.split())


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"opscope {opscope.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a command"),
        (["sumary"], "invalid choice"),
        (["summary"], "required: PATH; see `opscope summary --help`"),
        (["summary", "a", "b\n\x1b[2J"], r"unrecognized arguments: b\n\x1b[2J"),
        (["summary", "no\nsuch.json"], r"cannot read no\nsuch.json: No such file"),
    ],
)
def test_an_error_is_one_line_and_status_2(capsys, arguments, cause):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("opscope: ")
    assert cause in err


def test_ctrl_c_is_quiet(monkeypatch, capsys):
    def interrupt(args):
        raise KeyboardInterrupt

    monkeypatch.setattr(summary, "run", interrupt)
    assert main(["summary", "a.json"]) == 130
    assert capsys.readouterr() == ("", "")


def test_a_closed_pipe_is_quiet(saved):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        result = run_command("summary", saved, stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")


def test_output_that_cannot_be_written_is_an_error(saved):
    with Path(saved).open("rb") as read_only:
        result = run_command("summary", saved, stdout=read_only)
    assert (result.returncode, result.stderr) == (2, "opscope: [Errno 9] Bad file descriptor\n")


def test_a_terminal_that_cannot_encode_a_name_gets_it_escaped(saved):
    result = run_command("summary", saved, PYTHONIOENCODING="ascii")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Model      \\u5377.onnx\n")
