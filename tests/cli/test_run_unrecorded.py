"""`opscope run` and `patch` say at once what they do not record."""

import importlib.util
import os
import subprocess
import sys

import pytest

import opscope
from opscope._cli.launch import BOOTSTRAP
from opscope._cli.run_libraries import unrecorded_library
from tests.cli.test_run import python, record
from tests.following import OPSCOPE, started
from tests.support import run_python

ADVICE = (
    "so its models are not recorded. "
    "To record them, start the program with `opscope run --embedded`\n"
)
SHERPA = f"opscope: sherpa_onnx embeds ONNX Runtime, {ADVICE}"
MEDIAPIPE = f"opscope: mediapipe embeds TFLite, {ADVICE}"
LIBRARY = f"opscope: the program embeds ONNX Runtime (libonnxruntime.so), {ADVICE}"
TENSORRT = (
    "opscope: the program made a TensorRT context of its own, whose runs are not recorded. "
    "To record them, run the engine with `opscope.Session`\n"
)
RECORDS_A_MODEL = """
import onnxruntime
from tests.backends_under_test import X
from tests.models.onnx_models import chain
onnxruntime.InferenceSession(chain()).run(None, {"x": X})
"""
FAKE_TENSORRT = """
class ICudaEngine:
    def create_execution_context(self, strategy=None):
        return strategy
STOCK = ICudaEngine.create_execution_context
"""


def nothing_in(folder):
    return f"opscope: nothing was recorded in {folder}.\n"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """Empty libraries and packages, with the names of real ones. tests/hosts has the real hosts."""
    place = tmp_path_factory.mktemp("hosts")
    for name in ("sherpa_onnx", "mediapipe", "ai_edge_litert_stand_in/ai_edge_litert"):
        (place / name).mkdir(parents=True)
    for library in ("libonnxruntime.so.1", "libtensorflowlite_c.so", "libopscope_preload.so"):
        compile_c("int nothing;", "-shared", "-o", place / library)
    compile_c("int nothing;", "-shared", "-o", place / name / "libLiteRt.so")
    for host in ("sherpa_onnx", "mediapipe"):
        (place / host / "__init__.py").write_text("from . import binding, other")
        (place / host / "other.py").touch()
    (place / "mediapipe" / "binding.py").touch()
    (place / "sherpa_onnx" / "binding.py").write_text(loads(place / "libonnxruntime.so.1"))
    (place / "tensorrt.py").write_text(FAKE_TENSORRT)
    return place


@pytest.fixture
def env(place):
    return {"PYTHONPATH": str(place)}


def compile_c(source, *options):
    subprocess.run(["cc", "-xc", "-", "-xnone", *options], input=source, text=True, check=True)


def loads(library):
    return f"import ctypes; ctypes.CDLL({str(library)!r})\n"


def test_each_host_is_named_once_and_the_guesses_are_left_out(folder, env):
    done = record(folder, *python("import sherpa_onnx, mediapipe.other; print(1)"), env=env)
    assert (done.returncode, done.stdout) == (0, "1\n")
    assert done.stderr == SHERPA + MEDIAPIPE + nothing_in(folder)


def test_many_workers_give_one_line(folder, env):
    script = 'for _ in 1 2 3; do "$0" -c "import sherpa_onnx"; done'
    done = record(folder, "sh", "-c", script, sys.executable, env=env)
    assert done.stderr == SHERPA + nothing_in(folder)


@pytest.mark.parametrize("backend", ["onnxruntime"], indirect=True)
@pytest.mark.parametrize("is_known", [True, False])
def test_it_speaks_also_if_another_model_was_recorded(folder, backend, place, env, is_known):
    host = "import sherpa_onnx" if is_known else loads(place / "libonnxruntime.so.1")
    done = record(folder, *python(RECORDS_A_MODEL + host), env=env)
    assert done.stderr == (SHERPA if is_known else LIBRARY)
    assert opscope.load(folder).latency.count == 1


@pytest.mark.parametrize(
    ("library", "line"),
    [
        ("libonnxruntime.so.1", LIBRARY),
        (
            "libtensorflowlite_c.so",
            f"opscope: the program embeds TFLite (libtensorflowlite_c.so), {ADVICE}",
        ),
    ],
)
def test_a_c_program_below_a_shell_is_named_while_it_runs(folder, place, tmp_path, library, line):
    source = "#include <stdio.h>\nint main(void) { return getchar() == EOF ? 7 : 1; }"
    compile_c(source, "-Wl,--no-as-needed", place / library, "-o", tmp_path / "program")
    command = ("sh", "-c", '("$0"; exit $?); exit $?', tmp_path / "program")
    with started(*OPSCOPE, "run", "-o", folder, "--", *command, stdin=subprocess.PIPE) as process:
        assert process.stderr.readline() == line
        assert process.communicate() == ("", nothing_in(folder))
        assert process.returncode == 7


def test_with_embedded_no_library_is_named(folder, place):
    """The command drops the preloaded library, so only the option keeps the watcher silent."""
    code = loads(place / "libonnxruntime.so.1")
    command = ("env", "-u", "LD_PRELOAD", sys.executable, "-c", code)
    run = [*OPSCOPE, "run", "--embedded", "-o", folder, "--", *command]
    done = subprocess.run(run, capture_output=True, text=True, timeout=120)
    assert done.stderr.startswith(f"opscope: nothing was recorded in {folder}. The likely")


@pytest.mark.parametrize(("name", "is_named"), [("program", True), ("opscope_checker", False)])
def test_the_child_of_the_self_check_is_not_named(place, tmp_path, name, is_named):
    source = '#include <stdio.h>\nint main(void) { puts(""); fflush(stdout); getchar(); }'
    compile_c(source, "-Wl,--no-as-needed", place / "libonnxruntime.so.1", "-o", tmp_path / name)
    with started(tmp_path / name, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        assert bool(unrecorded_library(process.pid)) == is_named


def test_a_program_that_only_asks_for_a_host_gets_the_guesses(folder, place, env):
    code = "import importlib.util; assert importlib.util.find_spec('mediapipe')\n"
    code += loads(place / "ai_edge_litert_stand_in/ai_edge_litert/libLiteRt.so")
    assert record(folder, *python(code), env=env).stderr == (
        f"opscope: nothing was recorded in {folder}. The likely reasons:\n"
        "  - The program ran no model, or it embeds a runtime (see `opscope run --embedded`).\n"
        "  - Python was started with -E, -I or -S, or the environment was reset "
        "(sudo, env -i, a container).\n"
        "  - OPSCOPE_DISABLE is set, the folder is full, or the program records elsewhere "
        "or later.\n"
    )


@pytest.mark.parametrize("variable", ["LD_PRELOAD", "OPSCOPE_DISABLE"])
def test_no_host_is_named_when_preloaded_or_disabled(folder, place, env, variable):
    value = str(place / "libopscope_preload.so") if variable == "LD_PRELOAD" else "1"
    code = "import sherpa_onnx, opscope; opscope.patch()"
    done = record(folder, *python(code), env=env | {variable: value})
    assert done.stderr.startswith(f"opscope: nothing was recorded in {folder}. The likely")


def test_without_a_watcher_the_program_speaks_itself(folder, place):
    script = 'OPSCOPE_RUN_WATCHER=$$: exec "$0" -c "import sherpa_onnx"'
    env = {"PYTHONPATH": f"{BOOTSTRAP}:{place}", "OPSCOPE_DIRECTORY": str(folder)}
    command = ["sh", "-c", script, sys.executable]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, SHERPA + nothing_in(folder))


def test_patch_names_hosts_from_before_and_after_it_until_it_is_undone(folder, env):
    code = "import sherpa_onnx, opscope; opscope.patch(); opscope.patch(); {}; import mediapipe"
    sherpa, mediapipe = (line.removeprefix("opscope: ") for line in (SHERPA, MEDIAPIPE))  # Logged.
    assert run_python(code.format("pass"), env=env).stderr == sherpa + mediapipe
    assert run_python(code.format("opscope.unpatch()"), env=env).stderr == sherpa
    under_run = record(folder, *python(code.format("pass")), env=env)
    assert under_run.stderr == SHERPA + MEDIAPIPE + nothing_in(folder)


def test_the_first_tensorrt_context_is_named_and_the_class_is_then_its_own(folder, env):
    code = """
        import tensorrt as trt
        assert trt.ICudaEngine().create_execution_context(1) == 1
        assert trt.ICudaEngine.create_execution_context is trt.STOCK
        assert trt.ICudaEngine().create_execution_context(strategy=2) == 2
    """
    done = record(folder, *python(code), env=env)
    assert (done.returncode, done.stderr) == (0, TENSORRT + nothing_in(folder))


def test_the_contexts_of_a_session_are_not_named():
    pytest.importorskip("tests.backends.tensorrt.stand_in")
    code = """
        import sys, opscope
        from tests.backends.tensorrt import running, stand_in
        from tests.backends_under_test import X
        stand_in.trt.ICudaEngine = stand_in.Engine
        opscope.patch()
        with stand_in.installed():
            session = running.open_session(running.models.chain())
            session.run(X)
            print(stand_in.Engine.create_execution_context.__code__.co_name)
    """
    done = run_python(code)
    assert (done.stdout, done.stderr) == ("watching\n", "")


def test_the_real_bindings_raise_the_same_error_and_are_restored():
    if not importlib.util.find_spec("tensorrt_rtx"):
        pytest.skip("TensorRT-RTX is not installed")
    code = """
        import opscope, pytest, tensorrt_rtx as trt
        def error():
            return str(pytest.raises(TypeError, trt.ICudaEngine.create_execution_context, 1).value)
        stock, stock_error = dict(vars(trt.ICudaEngine)), error()
        opscope.patch()
        assert vars(trt.ICudaEngine) != stock and error() == stock_error
        opscope.unpatch()
        assert vars(trt.ICudaEngine) == stock
    """
    assert run_python(code).stderr == ""
