import errno
import fcntl
import os
import stat
import weakref

import pytest

import opscope
from opscope._api.profile import data_of
from opscope._folder import archives, folding, reader
from opscope._folder.reader import read_status
from tests.backends_under_test import X, loop_inputs
from tests.support import run_python


def work_and_die(backend, folder, runs=3):
    session = backend.session(directory=folder)
    for _ in range(runs):
        session.run(X)
    return session.profile()


def kinds(folder):
    return sorted(path.suffix for path in folder.iterdir() if not path.name.startswith(".lock"))


def test_restarts_keep_exact_totals_in_a_folder_that_stops_growing(backend, folder, monkeypatch):
    monkeypatch.setattr(archives, "MAX_RUNS", 50)
    monkeypatch.setattr(archives, "SLOW_RUNS_OF_A_KIND", 2)
    monkeypatch.setattr(folding, "_REMEMBERED_NAMES", 4)
    workers = [work_and_die(backend, folder, 20) for _ in range(25)]
    assert kinds(folder) == [".opscope", ".opscope-archive"]
    (path,) = folder.glob("*.opscope-archive")
    archive = archives.read_archive(path)
    assert (len(archive.profile.runs), len(archive.absorbed)) == (50, 4)
    assert 2 <= len(archive.profile.slow_runs) <= 8
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    read, expected = opscope.load(folder), opscope.merge(workers)
    assert read.latency == expected.latency == read_status(folder)[0].counters.latency
    assert (read.operators, read.history) == (expected.operators, expected.history)
    assert (read.runs, read.overwritten_runs) == (expected.runs[-70:], 430)
    slowest = max(run.duration_ns for run in expected.slow_runs)
    assert slowest in [run.duration_ns for run in read.slow_runs]


def test_a_dead_workers_stall_outlives_many_restarts(backend, folder):
    for worker in range(20):
        session = backend.session("loop", directory=folder)
        for run in range(30):
            with opscope.tag("stall" if (worker, run) == (1, 20) else "fine"):
                session.run(loop_inputs(20_000 if (worker, run) == (1, 20) else 1))
        del session
    assert "stall" in [run.tag for run in opscope.load(folder).slow_runs]


def test_live_files_are_never_folded(backend, folder):
    alive = backend.session(directory=folder)
    work_and_die(backend, folder)
    work_and_die(backend, folder)
    alive.run(X)
    assert kinds(folder) == [".opscope", ".opscope", ".opscope-archive"]
    assert opscope.load(folder).latency.count == 7


def test_a_fold_that_was_killed_before_its_delete_counts_once(backend, folder):
    work_and_die(backend, folder)
    (file,) = folder.glob("*.opscope")
    content = file.read_bytes()
    folding.fold_dead(folder)
    file.write_bytes(content)
    assert opscope.load(folder).latency.count == read_status(folder)[0].counters.latency.count == 3
    folding.fold_dead(folder)
    assert (kinds(folder), opscope.load(folder).latency.count) == ([".opscope-archive"], 3)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_fold_in_the_middle_of_a_reading_counts_once(backend, folder, monkeypatch, when):
    work_and_die(backend, folder)
    read_recording = reader.read_recording

    def read_around_a_fold(path):
        if when == "before":
            folding.fold_dead(folder)
        recorded = read_recording(path)
        folding.fold_dead(folder)
        return recorded

    monkeypatch.setattr(reader, "read_recording", read_around_a_fold)
    assert opscope.load(folder).latency.count == 3


def test_a_held_lock_stops_folding_and_not_the_application(backend, folder):
    work_and_die(backend, folder)
    with (folder / f".lock-{os.getuid()}").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        work_and_die(backend, folder)
    assert (kinds(folder), opscope.load(folder).latency.count) == ([".opscope"] * 2, 6)


def test_an_archive_that_cannot_be_written_loses_nothing(backend, folder, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    work_and_die(backend, folder)
    monkeypatch.setattr(os, "fsync", full)
    work_and_die(backend, folder)
    assert (kinds(folder), opscope.load(folder).latency.count) == ([".opscope"] * 2, 6)


def test_what_a_killed_process_left_unfinished_is_removed_in_time(folder):
    folder.mkdir()
    for name in ("old", "new"):
        (folder / f"{name}.opscope-new").touch()
    os.utime(folder / "old.opscope-new", (0, 0))
    folding.fold_dead(folder)
    assert [path.stem for path in folder.glob("*.opscope-new")] == ["new"]


def test_workers_that_start_and_die_together(backend, folder):
    program = """
    import os, sys
    from tests.backends_under_test import *
    session = BACKENDS[sys.argv[1]].session(directory=sys.argv[2])
    for generation in range(6):
        for worker in range(5):
            if os.fork() == 0:
                for _ in range(10):
                    session.run(X)
                os._exit(0)
        assert all(os.wait()[1] == 0 for worker in range(5))
    """
    run_python(program, backend.name, folder)
    assert opscope.load(folder).latency.count == 300
    assert len(kinds(folder)) <= 1 + 5 + 1  # The parent, the last generation, and the archive.


@pytest.mark.parametrize("unwritable", [False, True])
def test_workers_that_died_together_are_folded_in_one_writing(
    backend, folder, monkeypatch, unwritable
):
    sessions = [backend.session(directory=folder) for _ in range(4)]
    for number in range(4):
        with opscope.tag(str(number)):
            sessions[number].run(X)
    del sessions
    written = []

    def write_archive(path, archive):
        if unwritable and "2" in [run.tag for run in archive.profile.runs]:
            raise opscope.OpscopeError("it does not read back")
        written.append(archive.counters.latency.count)
        archives.write_archive(path, archive)

    monkeypatch.setattr(folding, "write_archive", write_archive)
    folding.fold_dead(folder)
    assert written == ([1, 2, 3] if unwritable else [4])
    assert kinds(folder) == [".opscope"] * unwritable + [".opscope-archive"]
    assert opscope.load(folder).latency.count == 4


def limit_space(monkeypatch, folder, most_bytes):
    allocate = os.posix_fallocate

    def limited(descriptor, start, size):
        if size + sum(path.stat().st_size for path in folder.iterdir()) > most_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        allocate(descriptor, start, size)

    monkeypatch.setattr(os, "posix_fallocate", limited)


def test_a_worker_that_finds_no_room_waits_for_anothers_fold(backend, folder, monkeypatch):
    work_and_die(backend, folder)
    (file,) = folder.glob("*.opscope")
    limit_space(monkeypatch, folder, 1.5 * file.stat().st_size)
    with (folder / f".lock-{os.getuid()}").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setattr(folding.time, "sleep", lambda seconds: lock.close())
        work_and_die(backend, folder)
    assert opscope.load(folder).latency.count == 6


def test_recordings_leave_room_for_their_archive(backend, folder, monkeypatch, warnings_logged):
    alive = backend.session(directory=folder)
    (file,) = folder.glob("*.opscope")
    limit_space(monkeypatch, folder, 2 * file.stat().st_size + 4096)
    work_and_die(backend, folder)
    assert "No space left" in warnings_logged.pop()
    assert kinds(folder) == [".opscope"]
    alive.close()


def test_a_reader_lets_go_of_an_archive_that_a_fold_has_replaced(backend, folder):
    seen = []
    for _ in range(3):
        backend.session(directory=folder, buffer_events=64).run(X)
        folding.fold_dead(folder)
        seen.append(weakref.ref(data_of(opscope.load(folder))))
    assert [each() is None for each in seen] == [True, True, False]
