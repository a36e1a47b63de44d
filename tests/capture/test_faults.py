"""With each fault, the model still gives the right answer, with one warning and a true reason."""

import os
import textwrap
from unittest import mock

import pytest

import opscope
from opscope import _native
from opscope._capture import child_check, self_check
from tests.backends_under_test import (
    CHAIN,
    MICRO,
    ONNX,
    TFLITE,
    X,
    Y,
    check_key,
    installed,
    model_nodes,
)
from tests.support import run_python

# No small one is a multiple of 16, which could lead to the same field of a neighbouring object,
# alive or freed. Learning cannot end there: the true offset would be a second candidate.
ERRORS = (8, 4104, 1 << 40)


@pytest.fixture
def answers(warnings_logged):
    """Runs a session, and gives its profile once the answers and the one warning are checked."""

    def check(session):
        for _ in range(3):
            assert session.run(X)["y"].tolist() == Y.tolist()
        profile = session.profile()
        assert profile.latency.count == 3
        (warning,) = warnings_logged
        assert profile.capture_reason.split("; but ")[-1] in warning
        warnings_logged.clear()
        return profile

    return check


def proven(backend):
    """The key and the layout of the self-check's outcome at the native level."""
    backend.session()
    return check_key(backend), self_check._outcomes[check_key(backend)][0]


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize(
    "offset",
    [
        "session",
        "state",
        "back_pointer",
        "kernels",
        "subgraphs",
        "kernel_info",
        "node",
        "node_type",
    ],
)
def test_a_wrong_offset_in_onnxruntime(offset, error, answers, monkeypatch):
    key, right = proven(installed(ONNX))
    wrong = _native.OnnxRuntimeLayout()
    wrong.offsets = right.offsets | {offset: right.offsets[offset] + error}
    # The self-check is what must catch it: some wrong offsets find nothing to object to in `chain`.
    monkeypatch.setattr("opscope._backends.onnxruntime.canaries._learn", lambda *canaries: wrong)
    monkeypatch.delitem(self_check._outcomes, key)
    profile = answers(ONNX.session())
    assert (profile.capture, profile.operators) == ("runs", ())
    assert profile.capture_reason.startswith("native cannot be had: the self-check failed: ")


def test_a_wrong_offset_that_only_a_users_session_shows(answers, monkeypatch):
    key, right = proven(installed(ONNX))
    wrong = _native.OnnxRuntimeLayout()
    wrong.offsets = right.offsets | {"state": right.offsets["state"] + 8}
    monkeypatch.setitem(self_check._outcomes, key, (wrong, None))
    profile = answers(ONNX.session())
    assert profile.capture == "runs"
    assert profile.capture_reason.endswith("the session's state is not where it was expected")


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("offset", ["runtime", "records", "start", "record_size", "outputs"])
def test_a_wrong_offset_in_xnnpack(offset, error, answers, monkeypatch):
    key, right = proven(installed(TFLITE))
    wrong = right | {offset: right[offset] + error}
    monkeypatch.setattr("opscope._backends.tflite.canaries._learn", lambda module: wrong)
    monkeypatch.delitem(self_check._outcomes, key)
    profile = answers(TFLITE.session())
    assert (profile.capture, model_nodes(profile.operators)) == ("builtin", CHAIN)
    assert profile.capture_reason.startswith("native cannot be had: the self-check failed: ")


def test_a_wrong_offset_that_only_a_users_partition_shows(answers, monkeypatch):
    key, right = proven(installed(TFLITE))
    monkeypatch.setitem(self_check._outcomes, key, (right | {"start": right["start"] + 8}, None))
    profile = answers(TFLITE.session())
    assert "timestamps disagree with its reports" in profile.capture_reason
    assert [model_nodes(run.events) for run in profile.runs] == [CHAIN] * 3


@pytest.fixture
def untested(backend, monkeypatch, tmp_path):
    """Makes the build an untested one, and gives a way to put code before its self-check."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(self_check.Runtime, "is_tested", False)
    monkeypatch.setattr(self_check, "_outcomes", {})
    monkeypatch.syspath_prepend(tmp_path)
    require = child_check.require

    def inject(code, on_import=""):
        (tmp_path / "injected.py").write_text(
            "import ctypes, os, time\n"
            f"from opscope._backends.{backend.name.replace('-', '_')} import canaries\n"
            f"{on_import}\n"
            f"def check(module, level):\n"
            f"    print(level, os.environ['OPSCOPE_DISABLE'], file=open({str(log)!r}, 'a'))\n"
            f"    if level == 'native':\n{textwrap.indent(code, ' ' * 8)}\n"
            f"    return canaries.check(module, level)\n"
        )
        monkeypatch.setattr(
            child_check, "require", lambda build, _, *rest: require(build, "injected", *rest)
        )
        return log

    log = tmp_path / "children.txt"
    return inject


def below_native(backend):
    return "builtin" if backend is TFLITE else "runs"


def in_a_new_process():
    self_check._outcomes.clear()


def test_a_self_check_that_crashes(backend, untested, answers):
    log = untested("ctypes.string_at(8)")
    for _ in range(2):
        in_a_new_process()
        profile = answers(backend.session())
        assert profile.capture == below_native(backend)
        assert profile.capture_reason.endswith("process crashed (Segmentation fault)")
    assert log.read_text().count("native") == 1


def test_a_self_check_that_hangs(backend, untested, answers, monkeypatch):
    log = untested("time.sleep(600)")
    ask = child_check._ask_child

    def impatient_with_native(canaries, module, level, home):
        monkeypatch.setattr(child_check, "TIME_LIMIT_S", 1 if level == "native" else 120)
        return ask(canaries, module, level, home)

    monkeypatch.setattr(child_check, "_ask_child", impatient_with_native)
    for _ in range(2):
        in_a_new_process()
        profile = answers(backend.session())
        assert profile.capture == below_native(backend)
        assert profile.capture_reason.endswith("did not finish within 1 s")
    assert log.read_text().count("native") == 1


def test_a_slow_import_is_no_part_of_the_checks_time(backend, untested, monkeypatch):
    untested("return", on_import="time.sleep(1.1)")
    monkeypatch.setattr(child_check, "TIME_LIMIT_S", 1)
    assert backend.session(capture="native").profile().capture == "native"


@pytest.mark.parametrize(
    ("code", "on_import", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "", "Killed"),
        ("pass", "raise OSError('no room')", "no room"),
        ("pass", "time.sleep(600)", "did not import"),
    ],
)
def test_a_failure_of_the_machine_is_not_cached(
    code, on_import, cause, backend, untested, monkeypatch, tmp_path
):
    untested(code, on_import)
    if "sleep" in on_import:
        monkeypatch.setattr(child_check, "TIME_LIMIT_S", 0.1)
        monkeypatch.setattr(child_check, "IMPORT_LIMIT_S", 0.1)
    with pytest.raises(opscope.OpscopeError, match=cause):
        backend.session(capture="native")
    assert not (tmp_path / "cache").exists()


def test_the_self_check_waits_on_a_lock_of_the_kind_in_use(backend, monkeypatch):
    """As gevent replaces it, after opscope has been imported."""
    backend.session()
    monkeypatch.setattr(self_check, "_locks", {})
    lock = mock.MagicMock()
    monkeypatch.setattr(self_check, "threading", mock.Mock(Lock=lambda: lock))
    backend.session()
    assert lock.__enter__.called


def _run_drop_in(backend):
    if backend is ONNX:
        dropin = opscope.onnxruntime.InferenceSession(backend.models.chain())
        (y,) = dropin.run(None, {"x": X})
    else:
        dropin = opscope.tflite.Interpreter(model_content=backend.models.chain())
        dropin.allocate_tensors()
        dropin.set_tensor(dropin.get_input_details()[0]["index"], X)
        dropin.invoke()
        y = dropin.get_tensor(dropin.get_output_details()[0]["index"])
    assert y.tolist() == Y.tolist()
    return dropin


@pytest.mark.parametrize("part", ["model_info", "start_capture", "describe_machine"])
def test_a_fault_of_ours_at_the_start_costs_only_the_recording(
    part, backend, monkeypatch, warnings_logged
):
    starter = "tflite_micro.backend" if backend is MICRO else f"{backend.name}.attachment"
    module = "_capture.levels" if "machine" in part else f"_backends.{starter}"
    monkeypatch.setattr(f"opscope.{module}.{part}", mock.Mock(side_effect=ValueError("no luck")))
    session = backend.session()
    assert session.run(X)["y"].tolist() == Y.tolist()
    session.reset_state()
    profiles = [session.profile()]
    if backend.has("drop_in"):
        profiles.append(_run_drop_in(backend).profile())

    reason = "recording could not start: no luck"
    for profile in profiles:
        assert (profile.capture, profile.capture_reason) == ("off", reason)
        assert "no luck" in profile.summary()
        assert "no luck" in profile.to_json()
    warning = f"a session of {backend.name} is not recorded, as {reason}"
    assert warnings_logged == [warning] * len(profiles)
    warnings_logged.clear()
    with pytest.raises(opscope.OpscopeError, match=reason):
        backend.session(capture="native")


def test_a_failed_self_check_raises_when_its_level_was_asked_for(backend, untested):
    untested("raise ValueError('no luck')")
    with pytest.raises(opscope.OpscopeError, match=r"native cannot be had: .*no luck"):
        backend.session(capture="native")


def test_a_verdict_is_cached_by_build_and_the_child_never_records(backend, untested, monkeypatch):
    log = untested("pass")
    for _ in range(2):
        in_a_new_process()
        assert backend.session().profile().capture == "native"
    assert log.read_text() == "native 1\n"
    in_a_new_process()
    monkeypatch.setattr(self_check.Runtime, "build", property(lambda runtime: "another build"))
    backend.session()
    assert log.read_text() == "native 1\n" * 2


def test_an_unwritable_cache_costs_only_another_check(backend, untested, tmp_path):
    log = untested("pass")
    (tmp_path / "cache").write_text("a file, where a folder should be")
    for _ in range(2):
        in_a_new_process()
        assert backend.session().profile().capture == "native"
    assert log.read_text().count("native") == 2


def test_a_tested_build_needs_no_child(backend, untested, monkeypatch):
    log = untested("pass")
    monkeypatch.setattr(self_check.Runtime, "is_tested", True)
    assert backend.session().profile().capture == "native"
    assert not log.exists()


def test_a_frozen_application_is_not_started_again(backend, untested, answers, monkeypatch):
    log = untested("pass")
    monkeypatch.setattr("sys.frozen", True, raising=False)
    assert "no Python to check it in" in answers(backend.session()).capture_reason
    assert not log.exists()


@pytest.mark.parametrize("free_kib", [200_000, 400])
def test_little_address_space(backend, free_kib):
    if os.uname().machine != "x86_64":
        pytest.skip("an emulator does not limit the address space")
    program = """
        import resource, sys
        from tests.backends_under_test import *
        backend = BACKENDS[sys.argv[1]]
        backend.session().run(X)
        backend.session().profile()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        free = int(sys.argv[2]) << 10
        resource.setrlimit(resource.RLIMIT_AS, (used + free, resource.RLIM_INFINITY))
        session = backend.session(buffer_events=1 << 24)
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        assert session.run(X)["y"].tolist() == Y.tolist()
        print(session.profile().capture, session.profile().capture_reason)
    """
    done = run_python(program, backend.name, free_kib)
    if free_kib > 400:
        assert done.stdout.startswith(
            "native the self-check passed; but for lack of room in the add"
        )
        assert "opscope" not in done.stderr and "recorded" not in done.stderr
        return
    cause = "there is not enough memory for a ring of 16,777,216 events"
    assert done.stdout.startswith(f"off native cannot be had: {cause}")
    assert len([line for line in done.stderr.splitlines() if cause in line]) == 1
