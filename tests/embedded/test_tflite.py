"""TFLite inside LiteRT's C library, and inside a library that exports nothing of it."""

import importlib.util
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import opscope
from tests.backends.tflite.helpers import PARTITION, counts, session_of, table
from tests.models import tflite_models as models
from tests.models.tflite_builder import Model
from tests.support import ROOT, assert_sound, fetched_model

_PRELUDE = """
import numpy as np, opscope
from ai_edge_litert import interpreter as litert
from tests.models import tflite_models
"""


def lookup(scale=1):
    """y = -table[indices]. XNNPACK takes only NEG. An index past the table fails the run."""
    model = Model()
    g = model.graph()
    indices = g.input("indices", np.int32, [1])
    rows = g.constant("table", scale * np.arange(1, 9, dtype=np.float32).reshape(4, 2))
    row = g.op("GATHER", [rows, indices], g.tensor("row", shape=[1, 2]))
    g.outputs(g.op("NEG", [row], "y"))
    return model.build()


def installed_litert():
    spec = importlib.util.find_spec("ai_edge_litert")
    found = spec and next(Path(spec.origin).parent.glob("libLiteRt.so"), None)
    return found or pytest.skip("no installed LiteRT has a C library")


@pytest.fixture(scope="module")
def runtime():
    return installed_litert()


def warnings_of(done):
    return [line for line in done.stderr.splitlines() if line.startswith("opscope")]


@pytest.fixture
def record(runtime, compiled, preloaded, folder, tmp_path):
    """Run a script (see litert_host.c) with and without opscope, and require the same output."""
    program = compiled("host", Path(__file__).with_name("litert_host.c"))

    def run(script, warning=None, env=None, **contents):
        paths = {"runtime": runtime} | {name: tmp_path / name for name in contents}
        for name, content in contents.items():
            paths[name].write_bytes(content)
        command = [
            program,
            *(word.format(**paths) for word in f"open {{runtime}} {script}".split()),
        ]
        stock = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        done = preloaded(*command, **env or {})
        assert done.stdout == stock.stdout != ""
        warnings = [line for line in warnings_of(done) if "is on a disk" not in line]
        assert [warning in line for line in warnings] == [True] * bool(warning), warnings
        return opscope.load_all(folder) if any(folder.glob("**/*.opscope")) else []

    return run


@pytest.mark.parametrize("level", ["native", "builtin"])
def test_a_real_model_has_the_stock_outputs_and_the_operators_of_a_session(record, level):
    path = fetched_model("face_detection.tflite")
    script = "load {face} fill 62 run 2 tag second run 3"
    (profile,) = record(script, face=path.read_bytes(), env={"OPSCOPE_CAPTURE": level})
    assert profile.load_ns is None
    session = session_of(str(path), level)
    session.run(np.zeros((1, 128, 128, 3), np.float32))

    assert profile.capture == level
    assert "from the graph's first node to its last" in profile.capture_reason
    assert profile.environment["runtime"] == "libLiteRt.so"
    assert table(profile) == table(session.profile())
    assert {op.time.count for op in profile.operators} == {5}
    assert [run.tag or "" for run in profile.runs] == [""] * 2 + ["second"] * 3
    assert [run.input_shapes for run in profile.runs] == [{"input": (1, 128, 128, 3)}] * 5
    assert_sound(profile)


def test_copies_of_a_model_merge_and_other_models_do_not(record):
    script = "load {a} load {a} load {other_weights} load {other_graph} threads 200"
    found = record(script, a=lookup(), other_weights=lookup(2), other_graph=models.two_inputs())
    assert len({profile.model.name for profile in found}) == 3
    assert sorted(sorted(counts(profile).items()) for profile in found) == [
        [("product", 200), ("sum", 200)],
        [("row", 200), ("y", 200)],
        [("row", 400), ("y", 400)],
    ]


def test_a_failed_run_is_recorded_and_the_next_is_whole(record):
    (profile,) = record("load {a} run 1 fill 7 run 1 fill 0 run 1", a=lookup())
    assert [run.error for run in profile.runs] == [None, "an operator failed", None]
    assert [e.operator.op_type for e in profile.runs[2].events] == ["GATHER", PARTITION, "NEG"]


def test_a_forked_child_adds_its_own_runs(record):
    (profile,) = record("load {a} fork 2 run 3 fork 4 run 1", a=lookup())
    assert counts(profile) == {"row": 10, "y": 10}
    assert len({run.pid for run in profile.runs}) == 3


def test_the_library_may_be_closed_and_opened_again(record):
    """LiteRT 2.4 stays in memory after `dlclose`. The next test has a library that does not."""
    (profile,) = record("load {a} run 1 free close open {runtime} " * 10, a=lookup())
    assert (profile.capture, counts(profile)) == ("native", {"row": 10, "y": 10})


def test_a_library_that_is_unloaded_gives_its_place_to_the_next(compiled, preloaded):
    """There are places for eight copies. The library has only the registration of the kernel."""
    library = """
    static void own(void) { __asm__(".skip 600000"); }  // The scan passes over a small library.
    static void* const volatile kernel[] __attribute__((section(".data.rel.ro"))) = {
        own, own, own, own, 0, 0, "TfLiteXNNPackDelegate"};
    int loads;
    int is_fresh_and_patched(void) { return !loads++ && kernel[0] != own; }
    """
    program = """
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int count, char** words) {
      for (int i = 0; i < 10; ++i) {
        void* library = dlopen(words[1], RTLD_NOW);
        printf("%d", ((int (*)(void))dlsym(library, "is_fresh_and_patched"))());
        dlclose(library);
      }
    }
    """
    done = preloaded(compiled("host", program), compiled("kernel.so", library))
    assert (done.stdout, done.stderr) == ("1" * 10, "")


def test_whole_runs_may_be_asked_for(record):
    (profile,) = record("load {a} run 3", a=lookup(), env={"OPSCOPE_CAPTURE": "runs"})
    assert (profile.capture, profile.latency.count, profile.operators) == ("runs", 3, ())


def test_a_model_with_a_profiler_of_its_own_is_left_alone(record):
    script = "load {a} profiled load {b} run 2"
    (profile,) = record(script, "has a profiler of its own", a=lookup(), b=models.two_inputs())
    assert counts(profile) == {"row": 2, "y": 2}


@pytest.fixture
def record_python(runtime, preloaded, folder):
    def run(program, **variables):
        code = _PRELUDE + textwrap.dedent(program)
        preloaded(sys.executable, "-c", code, PYTHONPATH=ROOT, **variables)
        return opscope.load_all(folder)

    return run


def test_a_library_that_exports_no_api_is_recorded_from_public_reports(record_python):
    """Without `patch`, the library behind Python's Interpreter is such a library."""
    (profile,) = record_python("""
    interpreter = litert.Interpreter(model_content=tflite_models.signatures())
    for key, rows in ("add", 1), ("sub", 1), ("sub", 3):
        x = np.ones((rows, 4), np.float32)
        with opscope.tag(key):
            (y,) = interpreter.get_signature_runner(key)(left=x, right=x).values()
        assert (y == (2 * x if key == "add" else 0)).all()
    """)
    assert profile.capture == "builtin"
    assert "cannot run a self-check" in profile.capture_reason
    assert counts(profile) == {"add_out": 1, "sub_out": 2}
    assert [run.tag for run in profile.runs] == ["add", "sub", "sub"]
    assert profile.runs[2].input_shapes == {"sub_a": (3, 4), "sub_b": (3, 4)}


@pytest.mark.parametrize("level", ["auto", "runs"])
def test_what_patch_records_is_not_recorded_twice(record_python, level):
    program = """
    opscope.patch()
    from ai_edge_litert.compiled_model import CompiledModel

    interpreter = litert.Interpreter(model_content=tflite_models.chain())
    interpreter.allocate_tensors()
    interpreter.invoke()
    model = CompiledModel.from_buffer(tflite_models.two_inputs())
    model.run_by_index(0, model.create_input_buffers(0), model.create_output_buffers(0))
    """
    found = record_python(program, OPSCOPE_CAPTURE=level)
    assert [(each.environment["runtime"], each.latency.count) for each in found] == [
        ("ai-edge-litert", 1)
    ] * 2
