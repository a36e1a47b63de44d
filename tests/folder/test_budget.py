"""What happens when there is little room."""

import fcntl
import os

import pytest

import opscope
from opscope._cli.main import main
from tests.backends_under_test import ONNX, X, installed, loop_inputs
from tests.profiles import contents
from tests.support import run_python

MIB = 1 << 20


def taken(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.glob("*.opscope*"))


def test_early_sessions_leave_room_for_later_ones(backend, folder, capsys):
    sessions = [backend.session(directory=folder, folder_bytes=8 * MIB) for _ in range(16)]
    for session in sessions:
        for _ in range(100):
            session.run(X)
    sizes = [path.stat().st_size for path in folder.glob("*.opscope")]
    assert (len(sizes), taken(folder) <= 8 * MIB, max(sizes) <= MIB) == (16, True, True)
    profile = opscope.load(folder)
    assert {op.time.count for op in profile.operators} == {profile.latency.count} == {1600}
    assert profile.slow_runs and profile.history and profile.runs

    cut = "for lack of room in the folder, the ring holds"
    assert cut in sessions[0].profile().capture_reason
    for command in (["summary"], ["top", "--once", "--interval", "0.05"]):
        assert main([*command, str(folder)]) == 0
        assert cut in " ".join(capsys.readouterr().out.split())


def test_a_session_that_does_not_fit_stays_in_memory_and_readers_say_so(
    backend, folder, warnings_logged, monkeypatch
):
    monkeypatch.setenv("OPSCOPE_FOLDER_BYTES", "65536")
    session = backend.session(directory=folder, name="large")
    session.run(X)
    assert session.profile().latency.count == 1
    warning = warnings_logged.pop()
    assert "'large' is recorded in memory only" in warning and "64 KiB that folder_bytes" in warning
    assert (opscope.load_all(folder), taken(folder)) == ([], 0)
    assert "a session of 'large' is missing" in warnings_logged.pop()


def test_the_longest_unused_files_give_up_their_ring_and_keep_the_rest(backend, folder):
    def deploy(number):
        recording = {"name": f"{number:03}", "directory": folder, "folder_bytes": 8 * MIB}
        session = backend.session("loop", **recording)
        for trips in (*[2] * 20, 500):
            session.run(loop_inputs(trips))
        return session

    alive, own = deploy(0), []
    for number in range(1, 40):
        with deploy(number) as session:
            own.append(session.profile())
        assert taken(folder) <= 8 * MIB
    held, *read = opscope.load_all(folder)
    assert contents(held) == contents(alive.profile())
    has_ring = [bool(profile.runs) for profile in read]
    assert has_ring == sorted(has_ring) and not has_ring[0] and has_ring[-1]
    for profile, expected in zip(read, own, strict=True):
        assert (profile.latency, profile.operators) == (expected.latency, expected.operators)
        assert profile.slow_runs == expected.slow_runs
        assert len(profile.runs) + profile.overwritten_runs == 21
    assert "gave up its ring and history" in read[0].capture_reason and not read[0].history

    # A model that comes back goes on counting in its old file.
    deploy(1).close()
    (file,) = folder.glob("001.*")
    again = opscope.load(file)
    assert (again.latency.count, again.runs[-1].id, len(again.history) > 0) == (42, 21, True)


def test_a_small_file_is_passed_over_once_there_is_room(backend, folder):
    for budget in (2 * MIB, 2 * MIB, 1 << 30, 1 << 30):
        session = backend.session(directory=folder, folder_bytes=budget, buffer_events=4096)
        session.run(X)
        assert ("lack of room" in session.profile().capture_reason) == (budget == 2 * MIB)
        del session
    assert (len(list(folder.iterdir())), opscope.load(folder).latency.count) == (2, 4)


def test_a_stopped_process_that_holds_the_folder_does_not_stop_others(backend, folder):
    folder.mkdir()
    (folder / "killed.0123.opscope-new").write_bytes(b"x")
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    backend.session(directory=folder).run(X)
    os.close(descriptor)
    assert opscope.load(folder).latency.count == 1
    assert [path.suffix for path in folder.iterdir()] == [".opscope"]


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_hundred_models_fit_under_a_limit_on_the_address_space(folder, has_folder):
    if os.uname().machine != "x86_64":
        pytest.skip("an emulator does not limit the address space")
    program = """
    import os, resource, sys
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    from tests.backends_under_test import *
    size = lambda: int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    recording = {"directory": sys.argv[1] or None}
    sessions, before = [ONNX.session(name="first", **recording)], size()
    sessions += [ONNX.session(name=str(number), **recording) for number in range(99)]
    assert all(session.run(X)["y"].tolist() == Y.tolist() for session in sessions)
    print(size() - before >> 20)
    if "OPSCOPE_DISABLE" in os.environ:
        sys.exit()
    profiles = [session.profile() for session in sessions]
    assert {(each.capture, each.latency.count) for each in profiles} == {("native", 1)}
    assert "lack of room" in profiles[-1].capture_reason
    """
    installed(ONNX)
    env = {"OPENBLAS_NUM_THREADS": "1"}
    stock = run_python(program, "", env=env | {"OPSCOPE_DISABLE": "1"})
    done = run_python(program, folder if has_folder else "", env=env)
    assert int(done.stdout) - int(stock.stdout) < 100 and "recorded" not in done.stderr
    assert not has_folder or len(opscope.load_all(folder)) == 100
