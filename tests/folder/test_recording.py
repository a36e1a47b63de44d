import gc
import shutil
import signal
import stat
import subprocess

import pytest

import opscope
from opscope._folder.reader import read_status
from tests.backends_under_test import CHAIN, X, Y, loop_inputs, model_nodes
from tests.profiles import contents
from tests.schema import check_file
from tests.support import run_python

PRELUDE = """
    import os, signal, sys, threading
    import opscope
    from tests.backends_under_test import *
    backend, folder = BACKENDS[sys.argv[1]], sys.argv[2]
"""


def test_a_live_file_reads_as_the_sessions_own_profile(backend, folder, tmp_path):
    session = backend.session("loop", directory=folder, name="ranker \udcff")
    for trips in range(1, 30):
        with opscope.tag(f"request-{trips}"):
            session.run(loop_inputs(trips))
    read = opscope.load(folder)
    assert contents(read) == contents(session.profile())
    assert read.slow_runs and read.history
    read.save(tmp_path / "saved.json")
    check_file(tmp_path / "saved.json")


def test_files_are_private_and_their_space_is_reserved(backend, folder):
    session = backend.session(directory=folder)
    (file,) = folder.glob("*.opscope")
    status = file.stat()
    assert (stat.S_IMODE(folder.stat().st_mode), stat.S_IMODE(status.st_mode)) == (0o700, 0o600)
    assert status.st_blocks * 512 >= status.st_size == session._capture.recorder.block_bytes


def test_a_session_is_alive_until_it_is_freed(backend, folder, monkeypatch):
    monkeypatch.setenv("OPSCOPE_DIRECTORY", str(folder))
    session = backend.session()
    session.run(X)
    assert [(each.live_workers, each.counters.latency.count) for each in read_status(folder)] == [
        (1, 1)
    ]
    del session
    gc.collect()
    assert [(each.live_workers, each.counters.latency.count) for each in read_status(folder)] == [
        (0, 1)
    ]


def test_clear_empties_the_profile_but_not_the_counters(backend, folder):
    session = backend.session(directory=folder)
    for _ in range(5):
        session.run(X)
    before = session.profile()
    session.recorder.clear()
    session.run(X)
    after = opscope.load(folder)
    (counters,) = (each.counters for each in read_status(folder))
    assert (after.latency.count, counters.latency) == (1, before.latency + after.latency)
    self_ns = dict(zip(counters.operators, counters.operator_self_ns.tolist(), strict=True))
    for one, other in zip(before.operators, after.operators, strict=True):
        assert self_ns[one.name, one.op_type, one.placement] == one.self_ns + other.self_ns


def test_several_models_are_listed_by_load_and_given_by_load_all(backend, folder):
    sessions = [backend.session(directory=folder, name=name) for name in ("b", "a", "a")]
    for session in sessions:
        session.run(X)
    with pytest.raises(opscope.OpscopeError, match=r"several models \('a' .*, 'b' .*load_all"):
        opscope.load(folder)
    found = [(profile.model.name, profile.latency.count) for profile in opscope.load_all(folder)]
    assert found == [("a", 2), ("b", 1)]


def test_a_folder_with_no_recording(tmp_path):
    (tmp_path / "notes.txt").write_text("not ours")
    assert opscope.load_all(tmp_path) == []
    with pytest.raises(opscope.OpscopeError, match="holds no recording"):
        opscope.load(tmp_path)


def test_a_forked_child_makes_its_own_file_at_its_first_run(backend, folder):
    program = """
    session = backend.session(directory=folder)
    session.run(X)
    files = lambda: len([name for name in os.listdir(folder) if name.endswith(".opscope")])
    if (pid := os.fork()) == 0:
        assert files() == 1 and session.profile().latency.count == 0
        for _ in range(3):
            session.run(X)
        assert files() == 2
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    session.run(X)
    assert session.profile().latency.count == 2
    print(os.getpid(), pid)
    """
    parent, child = map(int, run_python(PRELUDE + program, backend.name, folder).stdout.split())
    profile = opscope.load(folder)
    assert [run.pid for run in profile.runs] == [parent, child, child, child, parent]
    assert [model_nodes(run.events) for run in profile.runs] == [CHAIN] * 5
    assert {op.time.count for op in profile.operators} == {5}


def test_a_child_does_not_keep_its_dead_parent_alive(backend, folder):
    program = """
    from opscope._folder.reader import read_status
    session = backend.session(directory=folder)
    session.run(X)
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        pass
    print(read_status(folder)[0].live_workers)
    """
    assert run_python(PRELUDE + program, backend.name, folder).stdout == "0\n"


@pytest.mark.parametrize("death", ["SIGKILL", "SIGSEGV"])
@pytest.mark.parametrize("earlier_runs", [0, 3])
def test_a_run_in_flight_at_death_is_reported(backend, folder, death, earlier_runs):
    program = """
    import resource, time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    session = backend.session("loop", directory=folder)
    for _ in range(int(sys.argv[4])):
        session.run(loop_inputs(2))

    def doomed():
        with opscope.tag("doomed"):
            session.run(loop_inputs(10**12))

    thread = threading.Thread(target=doomed, daemon=True)
    thread.start()
    while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.1:
        time.sleep(0.01)
    assert not any(run.error for run in opscope.load(folder).slow_runs)  # It is still alive.
    print(os.getpid(), thread.native_id, flush=True)
    os.kill(os.getpid(), getattr(signal, sys.argv[3]))
    """
    status = -getattr(signal, death)
    done = run_python(PRELUDE + program, backend.name, folder, death, earlier_runs, status=status)
    for _ in range(2):  # The second time, another session has taken the file over.
        profile = opscope.load_all(folder)[-1]
        (run,) = [run for run in profile.slow_runs if run.error]
        assert (run.tag, run.input_shapes) == ("doomed", {"trips": (), "x": (4,)})
        assert f"{run.pid} {run.thread}\n" == done.stdout
        prefix = "the process died during this run, having reached operator "
        assert run.error.removeprefix(prefix) in [op.name for op in profile.operators if op.parent]
        assert run.truncated and model_nodes(run.events).count("halved") > 20
        assert profile.latency.count == earlier_runs
        assert "process died" in profile.summary()
        backend.session("loop", directory=folder)
    assert len(list(folder.glob("*.opscope"))) == 1


def test_totals_are_exact_wherever_a_kill_lands(backend, folder):
    """Long runs of tiny operators spend a good part of their time being added to the totals."""
    program = """
    import random, time
    session = backend.session("loop", directory=folder, slow_runs=0)
    for _ in range(40):
        ready, go = os.pipe()
        if (pid := os.fork()) == 0:
            session.run(loop_inputs(100))
            os.write(go, b".")
            while True:
                session.run(loop_inputs(100))
        os.read(ready, 1)
        time.sleep(random.random() / 500)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    """
    run_python(PRELUDE + program, backend.name, folder)
    profile = opscope.load(folder)
    count = profile.latency.count
    assert count >= 40
    assert {op.time.count for op in profile.operators if not op.parent} == {count}
    assert {op.time.count for op in profile.operators if op.name == "halved"} == {100 * count}
    assert sum(minute.latency.count for minute in profile.history) == count
    assert len(profile.runs) + profile.overwritten_runs == count


def recorded_in_memory(session, warnings_logged, cause):
    assert session.run(X)["y"].tolist() == Y.tolist()
    assert [model_nodes(run.events) for run in session.profile().runs] == [CHAIN]
    assert session.profile().capture == "native"
    (warning,) = warnings_logged
    assert "is recorded in memory only" in warning and cause in warning
    warnings_logged.clear()


def test_a_limit_on_the_size_of_files(backend, folder):
    program = """
    import resource
    backend.session()
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    session = backend.session(directory=folder)
    session.run(X)
    assert session.profile().latency.count == 1
    """
    assert "opscope" not in run_python(PRELUDE + program, backend.name, folder, 1 << 20).stderr
    assert "for lack of room in the folder" in opscope.load(folder).capture_reason
    shutil.rmtree(folder)
    warnings = run_python(PRELUDE + program, backend.name, folder, 1 << 16).stderr
    assert warnings.count("may not make files of over 64 KiB") == 1


@pytest.mark.parametrize("path", ["/proc/self/recordings", "/proc/self", "/dev/null", "nul\0"])
def test_a_folder_that_cannot_be_written(backend, warnings_logged, path):
    recorded_in_memory(backend.session(directory=path), warnings_logged, repr(path)[1:-1])


def test_a_folder_that_vanishes(backend, folder, warnings_logged):
    session = backend.session(directory=folder)
    shutil.rmtree(folder)
    recorded_in_memory(session, warnings_logged, "No such file")


def test_a_folder_on_a_disk_gets_one_notice(backend, tmp_path, warnings_logged):
    if subprocess.check_output(["stat", "-fc%T", tmp_path]).strip() in (b"tmpfs", b"ramfs"):
        pytest.skip("the temporary folder is not on a disk")
    folder = tmp_path / "recordings"
    for _ in range(2):
        backend.session(directory=folder).run(X)
    assert "a stall of the disk can stall a run" in warnings_logged.pop()
    assert opscope.load(folder).latency.count == 2
