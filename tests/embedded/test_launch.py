"""`opscope run --embedded`, without a runtime."""

import json
import os
import subprocess
import sys

import pytest

from opscope._cli.main import main
from tests.following import OPSCOPE

SHOW = ["sh", "-c", 'echo "$LD_PRELOAD"']


def launched(*arguments, **variables):
    command = [*OPSCOPE, "run", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    "form", ["--embedded -o {} --", "-o {} --embedded --", "--embedded --output={}"]
)
def test_the_library_is_preloaded(form, library, folder):
    assert launched(*form.format(folder).split(), *SHOW).stdout == f"{library}\n"


def test_it_is_not_preloaded_unless_asked_for(folder):
    assert launched("-o", folder, "--", *SHOW).stdout == "\n"


@pytest.mark.parametrize("given", ["libm.so.6 libdl.so.2", "libm.so.6:libdl.so.2:{}"])
def test_other_preloaded_libraries_stay_first(given, library, folder):
    done = launched("--embedded", "-o", folder, "--", *SHOW, LD_PRELOAD=given.format(library))
    assert done.stdout == f"libm.so.6:libdl.so.2:{library}\n"


def test_a_program_built_with_address_sanitizer_still_starts(library, folder, compiled):
    program = compiled("program", "int main() { return 7; }", "-fsanitize=address")
    assert launched("--embedded", "-o", folder, "--", program).returncode == 7


def test_the_usual_form_imports_nothing_slow(library, folder):
    done = launched("--embedded", "-o", folder, "--", "true", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "opscope._cli.embedded_library" in imported
    assert not imported & {"argparse", "numpy", "opscope._native"}


@pytest.mark.parametrize(
    ("name", "has_library", "words"),
    [
        ("my apps", True, "cannot hold a path with a space"),
        ("a:b", True, "cannot hold a path with a space, a colon"),
        ("plain", False, "cannot record with --embedded, as it has no hooks"),
    ],
)
def test_an_install_that_cannot_be_preloaded_is_refused(name, has_library, words, tmp_path):
    (package := tmp_path / name).mkdir()
    if has_library:
        (package / "libopscope_preload.so").touch()
    program = (
        "import opscope, sys, opscope._cli.embedded_library, opscope._cli.main as cli\n"
        "cli._parser()\n"
        f"opscope.__path__ = [{str(package)!r}]\n"
        "sys.exit(cli.main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", program, "run", "--embedded", "-o", tmp_path, "--", "true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and words in done.stderr and done.stderr.count("\n") == 1


def test_doctor_gives_the_path(library, capsys):
    assert main(["doctor", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["preload_library"] == str(library)
    assert main(["doctor"]) == 0
    assert f"\nPreload         {library}\n" in capsys.readouterr().out
