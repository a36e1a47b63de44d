import importlib.util
import os
import signal
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path
from unittest import mock

import pytest

import opscope
from opscope import _patch
from opscope._bootstrap import _opscope_bootstrap
from opscope._capture.settings import resolve
from tests.following import OPSCOPE, started
from tests.support import ROOT

NOTHING = "nothing was recorded"
# It knows nothing of opscope.
pytestmark = pytest.mark.needs("drop_in")

PROGRAM = """
import importlib, multiprocessing, sys

def work(runs):
    import numpy as np
    package, model = sys.argv[1:3]
    if package == "onnxruntime":
        session = importlib.import_module(package).InferenceSession(model)
        run = lambda: session.run(None, {"x": np.ones((1, 4), np.float32)})
    else:
        session = importlib.import_module(package + ".interpreter").Interpreter(model)
        session.allocate_tensors()
        run = session.invoke
    for _ in range(runs):
        run()

if __name__ == "__main__":
    for runs, method in zip((10, 100), sys.argv[3:]):
        worker = multiprocessing.get_context(method).Process(target=work, args=(runs,))
        worker.start()
        worker.join()
    work(1)
    print("done")
"""


@pytest.fixture
def program(backend, tmp_path):
    package = next(filter(importlib.util.find_spec, backend.packages))
    if package == "tensorflow":
        pytest.skip("the program does not use TensorFlow")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "model").write_bytes(backend.models.chain())
    return [tmp_path / "program.py", package, tmp_path / "model"]


def record(folder, *command, env=None, **options):
    return subprocess.run(
        [*OPSCOPE, "run", "-o", folder, "--", *command],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
        **{"cwd": ROOT} | options,
    )


def python(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def other_environment(path, *package_folders):
    venv.create(path, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": path}))
    lines = (f"import site; site.addsitedir({str(each)!r})\n" for each in package_folders)
    (packages / "theirs.pth").write_text("".join(lines))
    if subprocess.run(["sh", "-c", path / "bin" / "python"], input=b"").returncode:
        pytest.skip("this Python cannot make an environment that runs here")
    return path / "bin" / "python"


def test_it_records_a_program_and_its_forked_and_spawned_workers(folder, program):
    done = record(folder, sys.executable, *program, "fork", "spawn")
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert "opscope" not in done.stderr
    profile = opscope.load(folder)
    assert profile.latency.count == 111
    assert len({run.pid for run in profile.runs}) == 3
    assert {"first", "second", "y"} <= {operator.name for operator in profile.operators}

    assert NOTHING in record(folder, "true").stderr  # Those runs are not this command's.


@pytest.mark.parametrize("backend", ["onnxruntime"], indirect=True)
def test_it_records_another_environment_into_a_relative_folder(folder, program, tmp_path):
    theirs = other_environment(tmp_path / "theirs", sysconfig.get_path("purelib"))
    command = ("sh", "-c", 'cd / && "$@"', "sh", theirs, *program)
    done = record(folder.name, *command, cwd=folder.parent)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
    assert opscope.load(folder).latency.count == 1


def test_a_python_without_opscope_runs_unharmed(folder, tmp_path):
    runtime = tmp_path / "packages" / "tflite_runtime"
    runtime.mkdir(parents=True)
    (runtime / "interpreter.py").write_text("answer = 42")
    theirs = other_environment(tmp_path / "theirs", runtime.parent)
    code = "import sys, tflite_runtime.interpreter as t; print(t.answer, sys.path)"
    done = record(folder, theirs, "-c", code)
    assert (done.returncode, done.stdout) == (
        0,
        subprocess.getoutput(f"{theirs} -c '{code}'") + "\n",
    )
    assert f"{theirs} is not recorded, as it cannot import opscope" in done.stderr
    assert NOTHING in done.stderr


@pytest.mark.parametrize("backend", ["onnxruntime"], indirect=True)
@pytest.mark.parametrize("value", ["1", "true", " Yes ", "0", "no", ""])
def test_the_switch_disables_all_or_nothing(value, folder, backend):
    code = "import sys, onnxruntime; print('opscope' in sys.modules)"
    done = record(folder, *python(code), env={"OPSCOPE_DISABLE": value})
    with mock.patch.dict(os.environ, OPSCOPE_DISABLE=value):
        assert done.stdout == f"{not resolve(None).disabled}\n"


def test_nothing_is_imported_before_a_runtime(folder):
    done = record(folder, *python("import sys; print({'numpy', 'opscope'} & set(sys.modules))"))
    assert done.stdout == "set()\n"


def test_the_hook_waits_for_the_modules_that_patch_knows():
    assert set(_opscope_bootstrap.RUNTIME_MODULES) == set(_patch._TARGETS)


@pytest.mark.parametrize("backend", ["onnxruntime"], indirect=True)
def test_a_program_that_patches_keeps_its_recording(folder, program):
    code = """
        import opscope, runpy, sys
        opscope.patch(opscope.Recording(name="mine"))
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    assert record(folder, *python(code), *program).returncode == 0
    assert opscope.load(folder).model.name == "mine"


def test_the_programs_own_sitecustomize_runs_once(folder, tmp_path):
    theirs = "import sys; sys.loads = getattr(sys, 'loads', 0) + 1; mark = 'theirs'"
    (tmp_path / "sitecustomize.py").write_text(theirs)
    code = "import sys; print(sys.modules['sitecustomize'].mark, sys.loads)"
    done = record(folder, *python(code), env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout == "theirs 1\n"


def test_streams_descriptors_arguments_and_status_are_the_commands(folder):
    reading, writing = os.pipe()
    script = f'cat; echo "$@" >&2; echo extra >/dev/fd/{writing}; ls /proc/$$/fd; exit 7'
    arguments = ("sh", "-c", script, "sh", "--", "-o", "--help")
    done = record(folder, *arguments, input="given\n", pass_fds=[writing])
    os.close(writing)
    assert done.returncode == 7
    given, *descriptors = done.stdout.split()
    assert (given, set(descriptors)) == ("given", {"0", "1", "2", str(writing)})
    assert done.stderr.startswith(f"-- -o --help\nopscope: {NOTHING}")
    with os.fdopen(reading) as extra:
        assert extra.read() == "extra\n"


def test_it_leaves_no_signal_ignored_and_no_variable_of_pythons(folder):
    command = ["sh", "-c", 'grep -E "Sig(Ign|Blk)" /proc/self/status; echo "$LC_CTYPE"']
    c_locale = {"LANG": "C", "LC_ALL": "", "LC_CTYPE": ""}
    plain = subprocess.check_output(command, env=os.environ | c_locale, text=True)
    assert record(folder, *command, env=c_locale).stdout == plain


def test_the_command_has_no_child_that_it_did_not_start(folder):
    done = record(folder, *python("import os; os.wait()"))
    assert "ChildProcessError" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_death_by_a_signal_is_the_status(folder, number):
    with started(*OPSCOPE, "run", "-o", folder, "--", "sh", "-c", "echo; exec sleep 60") as process:
        process.stdout.readline()
        process.send_signal(number)
        assert NOTHING in process.communicate()[1]
        assert process.returncode == -number


def test_a_signal_to_the_group_as_from_ctrl_c_comes_once(folder):
    code = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print(os.getpid(), flush=True)
        signal.sigwait([signal.SIGINT])
        print(signal.sigtimedwait([signal.SIGINT], 0.2))
    """
    with started(*OPSCOPE, "run", "-o", folder, "--", *python(code)) as process:
        assert int(process.stdout.readline()) == process.pid
        os.killpg(process.pid, signal.SIGINT)
        output, errors = process.communicate()
    assert (process.returncode, output) == (0, "None\n")
    assert errors.startswith(f"opscope: {NOTHING}")


def test_a_python_command_ends_only_after_the_notice(folder, tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        started(*OPSCOPE, "run", "-o", folder, *python("pass"), stderr=log) as process,
    ):
        assert process.wait() == 0
        assert NOTHING in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [
        ("new", [], "give a command"),
        ("new", ["./absent"], "cannot run './absent': No such file"),
        ("file/inside", ["true"], "cannot record to 'file/inside'"),
    ],
)
def test_bad_input_is_one_line(tmp_path, name, command, cause):
    (tmp_path / "file").touch()
    done = record(name, *command, cwd=tmp_path)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert cause in line
