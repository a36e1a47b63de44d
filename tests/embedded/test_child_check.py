"""The checker, its cached verdicts, and the three files as a container would have them."""

import os
import shutil
import time
from pathlib import Path

import pytest

import opscope
from opscope._api.profile import data_of
from opscope._bootstrap._opscope_unrecorded import is_disabled
from opscope._capture.fingerprint import model_info
from tests.embedded.onnxruntime_host import build_host, installed_library
from tests.models import onnx_models

FILES = ("libopscope_preload.so", "libopscope_embedded.so", "opscope_checker")
# Preloaded into the real checker, this does ACTION as soon as the check has begun.
SABOTEUR = """
#define _GNU_SOURCE
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t write(int to, const void* bytes, size_t size) {
  const ssize_t written = syscall(SYS_write, to, bytes, size);
  if (to == 3) ACTION;
  return written;
}
"""
OLD_RUNTIME = """
static const char* version(void) { return "1.13.1"; }
static const void* const base[] = {0, version};
const void* OrtGetApiBase(void) { return base; }
void OrtSessionOptionsAppendExecutionProvider_CPU(void) {}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("host"), Path(__file__).with_name("awkward_host.c"))


@pytest.fixture
def copied(library, tmp_path):
    """A folder with only the three files."""
    (copied := tmp_path / "copied").mkdir()
    for name in FILES:
        shutil.copy(library.with_name(name), copied)
    return copied


@pytest.fixture
def host(program, copied, preloaded, folder, tmp_path, monkeypatch):
    """Make three runs. Return the profile, if there is one, and the warnings."""
    installed = installed_library() or pytest.skip("the installed onnxruntime has no C library")
    (model := tmp_path / "chain.onnx").write_bytes(onnx_models.chain())
    monkeypatch.chdir(tmp_path)

    def run(*prefix, runtime=installed, model=model, sessions=1, **variables):
        shutil.rmtree(folder, ignore_errors=True)
        words = ["open", runtime, "threads", 1]
        words += ["create", "file", model, "run", 3 // sessions, "release"] * sessions
        usual = {"LD_PRELOAD": copied / FILES[0], "XDG_CACHE_HOME": tmp_path / "cache"}
        done = preloaded(*prefix, program, *words, **usual | variables)
        assert done.stdout.count("outputs") == (0 if variables.get("AWKWARD") == "closes" else 3)
        profile = opscope.load(folder) if folder.exists() else None
        assert profile is None or profile.latency.count == 3
        return profile, [line for line in done.stderr.splitlines() if "is on a disk" not in line]

    return run


@pytest.fixture
def checks(copied, library, compiled, tmp_path):
    """Put a script before the checker. Return a function that lists the checks so far."""

    def install(action=None):
        before = ""
        if action:
            before = f"LD_PRELOAD={compiled('saboteur.so', SABOTEUR, f'-DACTION={action}')}"
        log, checker = tmp_path / "checks", library.with_name(FILES[2])
        script = f'echo "${{LD_PRELOAD-none}} $$" >> {log}\n{before} exec {checker} "$@"'
        (copied / FILES[2]).write_text(f"#!/bin/sh\n{script}\n")
        return lambda: [line.split() for line in log.read_text().splitlines()]

    return install


def verdict_file(tmp_path):
    (path,) = (tmp_path / "cache" / "opscope").iterdir()
    return path


def test_the_three_files_and_two_variables_are_enough(host, copied, folder):
    variables = f"LD_PRELOAD=copied/{FILES[0]}", f"OPSCOPE_DIRECTORY={folder}"
    profile, warnings = host("env", "-i", *variables)
    assert (profile.capture, warnings) == ("native", [])


@pytest.mark.parametrize("how", ["ignores", "handles", "waits", "closes"])
def test_an_awkward_parent_notices_nothing(how, host):
    profile, warnings = host(AWKWARD=how)
    assert (profile.capture, warnings) == ("native", [])


def test_a_passed_check_runs_once_and_without_the_preloaded_library(host, checks, tmp_path):
    so_far = checks()
    assert host()[0].capture == "native"
    os.utime(verdict_file(tmp_path), (0, 0))
    assert host()[0].capture == "native"
    assert [preloaded for preloaded, _ in so_far()] == ["none"]


@pytest.mark.parametrize("damage", [lambda old: old[:-8], lambda old: old[:-99] + b"\7" * 99])
def test_a_damaged_verdict_is_not_trusted(damage, host, checks, tmp_path):
    so_far = checks()
    host()
    verdict_file(tmp_path).write_bytes(damage(verdict_file(tmp_path).read_bytes()))
    assert host()[0].capture == "native" and len(so_far()) == 2


@pytest.mark.parametrize(
    ("action", "how", "cause"),
    [
        ("raise(SIGSEGV)", "ignores", "crashed (Segmentation fault)"),
        ("_exit(3)", "handles", "crashed (exit status 3)"),
        ("pause()", "hurried waits", "did not finish within 30 s"),
    ],
)
def test_a_crash_or_a_hang_leaves_whole_runs_for_a_day(action, how, cause, host, checks, tmp_path):
    so_far = checks(action)
    reason = f"native cannot be had: the self-check's process {cause}"
    for _ in range(2):
        profile, warnings = host(AWKWARD=how)
        assert (profile.capture, profile.capture_reason) == ("runs", reason)
        assert warnings == [f"opscope: 'chain.onnx' is recorded at level 'runs', as {reason}"]
    ((_, pid),) = so_far()
    assert not Path("/proc", pid).exists() and not list(tmp_path.glob("core*"))

    checks()
    os.utime(verdict_file(tmp_path), (0, time.time() - 25 * 60 * 60))
    assert host()[0].capture == "native"


def test_a_check_that_is_stopped_from_outside_is_not_cached(host, checks):
    checks("raise(SIGKILL)")
    assert host()[0].capture == "runs"
    checks()
    assert host()[0].capture == "native"


def test_a_failure_under_other_limits_does_not_count(host, checks):
    checks("raise(SIGSEGV)")
    assert host("sh", "-c", 'ulimit -n 50; exec "$@"', "sh")[0].capture == "runs"
    checks()
    assert host()[0].capture == "native"


@pytest.mark.parametrize("value", ["1", " True\n", "yes", "0", "no", "", "1 1", "truer"])
def test_when_disabled_nothing_is_loaded_or_said(value, host, copied, monkeypatch):
    (copied / FILES[1]).unlink()
    monkeypatch.setenv("OPSCOPE_DISABLE", value)
    _, warnings = host(OPSCOPE_DISABLE=value)
    assert len(warnings) == (0 if is_disabled() else 1)


def test_a_missing_checker_is_named(host, copied):
    (copied / FILES[2]).unlink()
    profile, (warning,) = host()
    assert profile.capture == "runs" and f"{copied / FILES[2]}: No such file" in warning


def test_a_missing_cxx_half_is_named(host, copied):
    (copied / FILES[1]).unlink()
    profile, (warning,) = host()
    assert profile is None and f"nothing is recorded, as {copied / FILES[1]}" in warning


def test_a_warning_that_nobody_reads_does_not_end_the_host(host, copied):
    (copied / FILES[2]).unlink()
    assert host(AWKWARD="unread")[0].capture == "runs"
    (copied / FILES[1]).unlink()
    assert host(AWKWARD="unread")[0] is None


def test_a_limit_on_the_size_of_files_does_not_end_the_host(host, tmp_path):
    """There is no room for the recording, the verdict or the warning."""
    limited = "sh", "-c", 'ulimit -f 0; exec "$@" 2> log', "sh"
    host(*limited, OPSCOPE_DIRECTORY=tmp_path / "other")
    assert (tmp_path / "log").read_bytes() == b""
    assert [path.suffix for path in (tmp_path / "other").iterdir()] == [".opscope-missing"]


def test_a_runtime_that_is_too_old_is_named(preloaded, compiled):
    runtime = compiled("old\n.so", OLD_RUNTIME)
    loads = "#include <dlfcn.h>\nint main(int n, char** a) { return !dlopen(a[1], RTLD_NOW); }"
    program = compiled("program", loads, Path(__file__).with_name("awkward_host.c"))
    assert preloaded(program, runtime).stderr == (
        f"opscope: the ONNX Runtime in {runtime.parent}/old\\x0a.so is not recorded, "
        "as only 1.14 and later 1.x are known\n"
    )
    assert preloaded(program, runtime, AWKWARD="unread").stderr == ""
    assert preloaded(program, runtime, OPSCOPE_DISABLE=1).stderr == ""


def test_sessions_with_the_same_problem_give_one_warning(host, copied):
    (copied / FILES[2]).unlink()
    profile, warnings = host(sessions=3)
    assert (profile.capture, len(warnings)) == ("runs", 1)


def test_a_folder_that_cannot_be_made_is_named_once(host, tmp_path):
    impossible = tmp_path / "chain.onnx" / "recording"
    _, warnings = host(sessions=3, OPSCOPE_DIRECTORY=impossible)
    assert warnings == [f"opscope: 'chain.onnx' is not recorded in '{impossible}': Not a directory"]


def test_without_a_cache_each_process_checks_once(host, checks, tmp_path):
    so_far = checks()
    for _ in range(2):
        profile, warnings = host(sessions=3, XDG_CACHE_HOME=tmp_path / "chain.onnx")
        assert (profile.capture, warnings) == ("native", [])
    assert len(so_far()) == 2


def test_a_second_copy_of_the_library_does_nothing(host, copied, library):
    profile, warnings = host(LD_PRELOAD=f"{copied / FILES[0]}:{library}")
    assert (profile.capture, warnings) == ("native", [])


def test_a_runtime_with_a_relative_path(host):
    assert host(runtime=os.path.relpath(installed_library()))[0].capture == "native"


def test_settings_are_those_of_python(host):
    profile, warnings = host(OPSCOPE_NAME="größe\n", OPSCOPE_SAMPLE_EVERY=2, OPSCOPE_SLOW_RUNS="x")
    assert (profile.model.name, data_of(profile).sample_every) == ("größe", 2)
    assert {op.time.count for op in profile.operators} == {2}
    assert warnings == [
        "opscope: OPSCOPE_SLOW_RUNS is ignored: it must be a whole number from 0 to 1,024, not 'x'"
    ]


@pytest.mark.parametrize("asked", ["native", "builtin", "runs"])
def test_levels_are_chosen_as_in_python(asked, host, tmp_path, monkeypatch, warnings_logged):
    profile, warnings = host(OPSCOPE_CAPTURE=asked)
    monkeypatch.setenv("OPSCOPE_CAPTURE", asked)
    other = opscope.Session(tmp_path / "chain.onnx", threads=1).profile()
    assert (profile.capture, profile.capture_reason) == (other.capture, other.capture_reason)
    assert profile.environment == other.environment | {"python": None, "numpy": None}
    assert warnings == [f"opscope: {warning}" for warning in warnings_logged]
    warnings_logged.clear()


@pytest.mark.parametrize("size", [0, 4096, 300_000])
def test_a_models_name_and_fingerprint_are_those_of_python(size, host, tmp_path):
    model = tmp_path / os.fsdecode(b"caf\xe9 \xc3\xa9\xf0\x9f.onnx")
    # Field 15 of a model is unknown to the runtime. Its length takes three bytes here.
    length = bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
    model.write_bytes(onnx_models.chain() + b"\x7a" + length + os.urandom(size))
    assert host(model=model)[0].model == model_info(model, None)


def test_without_a_folder_it_says_so(host):
    profile, (warning,) = host(OPSCOPE_DIRECTORY="")
    assert profile is None and "OPSCOPE_DIRECTORY is not set" in warning


@pytest.mark.parametrize("flag", ["-pg", "-fno-plt"])
def test_a_linked_runtime_in_a_program_built_with(flag, preloaded, folder, tmp_path, monkeypatch):
    runtime = installed_library() or pytest.skip("the installed onnxruntime has no C library")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    (tmp_path / "chain.onnx").write_bytes(onnx_models.chain())
    program = build_host(tmp_path, flag, "-Wl,--no-as-needed,-rpath,$ORIGIN", runtime)
    monkeypatch.chdir(tmp_path)
    preloaded(program, "linked", "create", "file", "chain.onnx", "run", 2)
    assert (opscope.load(folder).capture, opscope.load(folder).latency.count) == ("native", 2)
    assert (tmp_path / "gmon.out").exists() == (flag == "-pg")
