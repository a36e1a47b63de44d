"""A C program that knows nothing of opscope; onnxruntime_host.c explains the words of a script."""

import json
import platform
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

import opscope
from opscope._api.profile import data_of
from opscope._profile.operator_names import stem
from tests.embedded.onnxruntime_host import build_host, installed_library, second_library
from tests.models import onnx_models as models
from tests.support import ROOT, assert_sound, fetched_model, names, run_python

CHAIN = ["first", "second", "y"]


@pytest.fixture(scope="module")
def runtime():
    return installed_library() or pytest.skip("the installed onnxruntime has no C library")


@pytest.fixture(scope="module")
def older_runtime():
    return second_library() or pytest.skip("`make test` has not fetched a second build")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("host"))


@pytest.fixture
def words_of(runtime, tmp_path):
    """Split a script. In it, {runtime} is the library, and {chain} is the file of that model."""

    def split(script, **paths):
        paths = {"runtime": runtime} | paths
        for name in set(re.findall(r"{(\w+)}", script)) - set(paths):
            paths[name] = tmp_path / f"{name}.onnx"
            paths[name].write_bytes(getattr(models, name)())
        return [word.format(**paths) for word in script.split()]

    return split


@pytest.fixture
def record(program, words_of, preloaded, folder):
    """Run a script with and without opscope, require the same output, and return the profiles."""

    def run(script, *, program=program, warnings=(), env=None, **paths):
        command = [program, *words_of(script, **paths)]
        stock = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        done = preloaded(*command, **env or {})
        assert done.stdout == stock.stdout
        run.output = done.stdout.splitlines()
        said = [line for line in done.stderr.splitlines() if "is on a disk" not in line]
        assert len(said) == len(warnings) and all(map(re.search, warnings, said)), said
        return opscope.load_all(folder) if folder.exists() else []

    return run


def assert_counts(profile, runs):
    assert (profile.capture, profile.latency.count) == ("native", runs)
    assert {op.time.count for op in profile.operators} == {runs}


@pytest.mark.parametrize("model", ["minilm.onnx", "ocr_turn.onnx"])
def test_a_real_model_has_the_operators_of_the_runtimes_own_profile(model, record, tmp_path):
    (profile,) = record(
        "open {runtime} threads 1 profile {own} create file {model} size 48 run 3 release close",
        model=fetched_model(model),
        own=tmp_path / "own",
    )
    assert len(record.output) == 4 and profile.model.name == model
    assert_counts(profile, 3)
    assert_sound(profile)
    events = json.loads(max(tmp_path.glob("own*.json")).read_text())
    theirs = [each for each in events if each["name"].endswith("_kernel_time")]
    ours = [event.operator for run in profile.runs for event in run.events]
    assert len(ours) > 100
    for operator, event in zip(ours, theirs, strict=True):
        name = event["name"].removesuffix("_kernel_time")
        assert operator.name == name or stem(operator) == re.sub(r"(_token_\d+)+$", "", name)
        assert operator.op_type == event["args"]["op_name"]


def test_a_linked_runtime(record, runtime, tmp_path):
    shutil.copy(runtime, tmp_path / "libonnxruntime.so.1")
    linked = build_host(
        tmp_path, "-Wl,--no-as-needed,-z,now", runtime, f"-Wl,-rpath,{tmp_path}:{runtime.parent}"
    )
    (profile,) = record("linked create file {chain} run 4 release close", program=linked)
    assert_counts(profile, 4)


def test_a_runtime_that_is_opened_with_deepbind(record):
    (profile,) = record("open-deepbind {runtime} create file {chain} run 4")
    assert_counts(profile, 4)


@pytest.mark.parametrize("how", ["file", "bytes", "file-shared", "bytes-shared", "file-default"])
def test_every_way_to_make_a_session(how, record):
    (profile,) = record(f"open {{runtime}} create {how} {{fusable}} run 2 release")
    assert_counts(profile, 2)
    name = "fusable.onnx" if "file" in how else f"model-{profile.model.fingerprint[-8:]}"
    assert profile.model.name == name and profile.load_ns > 0
    assert max(len(op.sources) for op in profile.operators) > 1


def test_a_session_that_cannot_be_made(record, tmp_path):
    assert record("open {runtime} create file {none} release", none=tmp_path / "none.onnx") == []
    assert record.output[0].startswith("error: ")


@pytest.mark.parametrize("how", ["file", "bytes"])
def test_the_recording_merges_with_one_from_python(how, record, tmp_path):
    import numpy as np

    path = fetched_model("minilm.onnx")
    (from_c,) = record(f"open {{runtime}} threads 1 create {how} {{path}} size 16 run 2", path=path)
    session = opscope.Session(path if how == "file" else path.read_bytes(), threads=1)
    for _ in range(3):
        session.run({name: np.ones((1, 16), np.int64) for name in from_c.runs[0].input_shapes})
    from_python = session.profile()

    def described(profile):
        data = data_of(profile)
        facts = {
            key: data.environment[key] for key in data.environment.keys() - {"python", "numpy"}
        }
        operators = {
            op.name: (op.op_type, op.sources, op.inputs, op.outputs, op.flops)
            for op in profile.operators
        }
        classes = [(each.label, each.peak_bytes) for each in profile.shape_classes]
        return data.model, facts, data.dimensions, data.options, operators, classes

    assert described(from_c) == described(from_python)
    assert from_c.shape_classes[0].peak_bytes > 0
    assert_counts(opscope.merge([from_c, from_python]), 5)


def test_subgraphs(record):
    (profile,) = record("open {runtime} create file {branch} run 2")
    assert [names(run) for run in profile.runs] == [["y", "doubled"]] * 2
    assert_sound(profile)


@pytest.mark.parametrize("which", ["runtime", "older_runtime"])
def test_shapes_of_every_kind_of_run(which, record, request):
    (profile,) = record(
        "open {runtime} threads 2 create file {chain} size 3 run 1 size 5 bind size 6 run-bound 2 "
        "bind run-bound 1 size 9 run-async 1 unbind run-bound 1 release",
        runtime=request.getfixturevalue(which),
    )
    shapes = [dict(run.input_shapes) for run in profile.runs]
    assert shapes == [*({"x": (size, 4)} for size in (3, 5, 5, 6, 9)), {}]
    assert [names(run) for run in profile.runs[:5]] == [CHAIN] * 5
    assert [run.shape_class for run in profile.runs[:2]] == ["batch≤4", "batch≤8"]


def test_asynchronous_runs_in_flight_together(record):
    (profile,) = record("open {runtime} threads 3 create file {chain} run-async 40 release")
    assert len(record.output) == 40
    assert_counts(profile, 40)
    assert [names(run) for run in profile.runs] == [CHAIN] * 40


@pytest.mark.parametrize("options", ["", "run-tag shared"])
def test_parallel_mode(options, record):
    (profile,) = record(
        f"open {{runtime}} parallel clone-options create file {{wide}} {options} "
        "run 5 bind run-bound 5 run-on-threads 3 10 release"
    )
    assert_counts(profile, 40)
    # Runs that share their options at the same time keep no events of their own.
    whole = profile.runs[:10] if options else profile.runs
    assert {len(run.events) for run in whole} == {len(profile.operators)}


def test_failed_runs_keep_their_errors(record):
    (profile,) = record(
        "open {runtime} threads 2 create file {chain} run-without-inputs run 1 "
        "terminate run 1 bind run-bound 1 run-async 1 release"
    )
    errors = [run.error for run in profile.runs]
    assert "Neg" in errors[0] and errors[1] is None
    assert [f"error: {error}" for error in errors[2:]] == record.output[-3:]
    assert "terminate flag" in errors[2]


def test_an_asynchronous_run_that_is_refused(record):
    (profile,) = record("open {runtime} threads 1 create file {chain} run-async 1 run 1 release")
    assert [f"error: {profile.runs[0].error}", names(profile.runs[1])] == [record.output[0], CHAIN]


def test_tags(record):
    (profile,) = record(
        "open {runtime} threads 2 create file {chain} run 1 tag mine run 1 run-async 1 "
        "run-on-threads 1 1 run-tag its run 1 bind run-bound 1 run-async 1"
    )
    assert [run.tag for run in profile.runs] == [None, "mine", "mine", None, "its", "its", "its"]


SET_UP = "threads 3 optimise 1 no-arena config session.intra_op.allow_spinning 0"
USUAL = {"optimization": "all", "spinning": "on", "arena": "on"}


@pytest.mark.parametrize(
    ("script", "threads", "options"),
    [
        (
            f"open {{runtime}} {SET_UP} clone-options",
            3,
            {"optimization": "basic", "spinning": "off", "arena": "off"},
        ),
        (f"open {{runtime}} {SET_UP} new-options threads 2", 2, USUAL),
        ("global-pool open {runtime}", None, USUAL),
    ],
)
def test_the_sessions_options_are_described(script, threads, options, record):
    (profile,) = record(script + " create file {chain} run 2 release close")
    assert_counts(profile, 2)
    assert (profile.environment["threads"], data_of(profile).options) == (threads, options)


def test_the_hosts_logger_gets_no_other_messages(record, tmp_path):
    script = "verbose open {runtime} create file {chain} run 2 release count-messages"
    (profile,) = record(script, env={"XDG_CACHE_HOME": tmp_path / "no-verdict-yet"})
    assert_counts(profile, 2)
    assert int(record.output[-1].split()[1]) > 10


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it counts glibc's allocations")
def test_a_run_allocates_nothing_more(record, runtime, tmp_path):
    if int(runtime.name.split(".")[3]) < 24:
        pytest.skip("this version allocates to tell a shape")
    (profile,) = record(
        "open {runtime} threads 1 create file {chain} run-tag a-tag-that-is-rather-long run 300 "
        "count-allocations 100",
        program=build_host(tmp_path, "-DCOUNTS_ALLOCATIONS"),
    )
    assert_counts(profile, 400)
    assert int(record.output[-1].split()[1]) > 0


def test_two_versions_in_one_process(record, older_runtime):
    profiles = record(
        "open {runtime} create file {chain} copy 1 open {older} create file {branch} "
        "run 2 copy 0 run 3 copy 1 run 2 release close copy 0 run 2",
        older=older_runtime,
    )
    new, old = sorted(profiles, key=lambda each: each.model.name, reverse=True)
    assert_counts(new, 5)
    assert_counts(old, 4)
    assert older_runtime.name.endswith(old.environment["runtime_version"])
    assert old.environment["runtime_version"] != new.environment["runtime_version"]


def test_dlclose_and_loading_again(record, older_runtime):
    """More often than there are sets of wrappers, and with another version at the same place."""
    each = "open {runtime} threads 1 create file {chain} run-on-threads 1 2 release close "
    other = each.replace("{runtime}", "{older}").replace("{chain}", "{scalar}")
    profiles = record((each + other) * 5, older=older_runtime)
    assert record.output.count("unloaded") == 10 and len(profiles) == 2
    for profile in profiles:
        assert_counts(profile, 10)


def test_a_ninth_copy_runs_unrecorded(record, older_runtime, tmp_path):
    script = "".join(
        f"copy {number} open {shutil.copy(older_runtime, tmp_path / f'{number}.so')} "
        "threads 1 create file {chain} run 1 "
        for number in range(9)
    )
    (profile,) = record(script, warnings=["8.so is not recorded, as eight other copies"])
    assert len(record.output) == 9
    assert_counts(profile, 8)
    for copy in tmp_path.glob("*.so"):
        copy.unlink()


def test_a_session_that_outlives_main(record):
    """The handler is older than opscope's C++ half, so it runs after that half's destructors."""
    (profile,) = record("open {runtime} release-at-exit create file {chain} run 3")
    assert_counts(profile, 3)


def test_threads(record):
    (profile,) = record("open {runtime} create file {chain} run-on-threads 4 500 release")
    assert_counts(profile, 2000)
    assert set(Counter(run.thread for run in profile.runs).values()) == {500}
    assert all(names(run) == CHAIN for run in profile.runs)


def test_forks(record):
    (profile,) = record(
        "open {runtime} threads 1 create file {chain} run 1 run-in-child 2 run-in-child 3 run 4"
    )
    assert_counts(profile, 10)
    assert sorted(Counter(run.pid for run in profile.runs).values()) == [2, 3, 5]


def test_forks_while_another_thread_runs(record):
    """The children use another session, because the runtime's own locks do not survive a fork."""
    profiles = record(
        "open {runtime} threads 1 no-arena create file {chain} run-in-background "
        "copy 1 open {runtime} threads 1 no-arena create file {scalar} "
        + "run-in-child 1 " * 20
        + "quit"
    )
    assert_counts(next(each for each in profiles if each.model.name == "scalar.onnx"), 20)


def test_sigkill_keeps_every_run_and_the_one_in_flight(program, words_of, preloaded, folder):
    script = (
        "open {runtime} threads 1 create file {chain} run 5 copy 1 open {runtime} threads 1 "
        "create file {model} size 512 run-in-background sleep-ms 300 kill"
    )
    words = words_of(script, model=fetched_model("minilm.onnx"))
    assert preloaded(program, *words, check=False).returncode == -signal.SIGKILL
    finished, busy = sorted(opscope.load_all(folder), key=lambda each: each.model.name)
    assert_counts(finished, 5)
    (abandoned,) = {run for run in (*busy.runs, *busy.slow_runs) if run.error}
    assert abandoned.input_shapes["input_ids"] == (1, 512)


def test_a_crash_in_the_check_leaves_whole_runs(record, runtime, tmp_path):
    """This build has an illegal instruction in a function that only the check calls."""
    offset = run_python(
        """
        import ctypes, sys
        library = ctypes.CDLL(sys.argv[1])
        library.OrtGetApiBase.restype = words = ctypes.POINTER(ctypes.c_size_t)
        disable_telemetry = ctypes.CFUNCTYPE(words, ctypes.c_int)(library.OrtGetApiBase()[0])(1)[6]
        for line in open("/proc/self/maps"):
            start, end, _, offset = line.replace("-", " ", 1).split()[:4]
            if int(start, 16) <= disable_telemetry < int(end, 16):
                print(disable_telemetry - int(start, 16) + int(offset, 16))
        """,
        runtime,
    ).stdout
    broken = shutil.copy(runtime, tmp_path)
    with open(broken, "r+b") as file:  # noqa: PTH123
        file.seek(int(offset))
        file.write(b"\x0f\x0b" if platform.machine() == "x86_64" else bytes(4))
    (profile,) = record(
        "open {runtime} threads 2 parallel create file {chain} size 3 run-tag kept "
        "run 2 bind run-bound 1 run-async 1 release",
        runtime=broken,
        env={"XDG_CACHE_HOME": tmp_path / "no-verdict-yet"},
        warnings=["'chain.onnx' is recorded at level 'runs', as .* crashed .Illegal instruction"],
    )
    assert (profile.capture, profile.operators) == ("runs", ())
    assert [(run.tag, run.input_shapes["x"]) for run in profile.runs] == [("kept", (3, 4))] * 4


def test_disabled(record):
    script = (
        "open {runtime} threads 2 create file {chain} run 1 bind run-bound 1 run-async 1 release"
    )
    assert record(script + " close", env={"OPSCOPE_DISABLE": 1}) == []
    assert len(record.output) == 4


def test_python_as_the_host_records_each_session_once(preload_environment, words_of, folder):
    """One session is of the Python package, and one of the C API. No canary is recorded."""
    code = """if True:
        import sys
        import numpy, onnxruntime, opscope
        from tests.embedded.ctypes_host import load_model

        session = onnxruntime.InferenceSession(sys.argv[2])
        for _ in range(3):
            session.run(None, {"x": numpy.ones((1, 4), "float32")})

        run = load_model(sys.argv[1], sys.argv[3])
        with opscope.tag("from python"):
            run()
        run()
    """
    command = [sys.executable, "-m", "opscope", "run", "--embedded", "-o", folder, "--"]
    command += [sys.executable, "-c", code, *words_of("{runtime} {chain} {scalar}")]
    del preload_environment["LD_PRELOAD"], preload_environment["OPSCOPE_DIRECTORY"]
    subprocess.run(command, env=preload_environment, cwd=ROOT, check=True)
    profiles = {each.model.name: each for each in opscope.load_all(folder)}
    assert profiles.keys() == {"chain.onnx", "scalar.onnx"}
    assert_counts(profiles["chain.onnx"], 3)
    assert_counts(profiles["scalar.onnx"], 2)
    assert [run.tag for run in profiles["scalar.onnx"].runs] == ["from python", None]
