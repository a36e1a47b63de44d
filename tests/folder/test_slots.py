"""Sessions that take over each other's files."""

import os
import shutil
import stat
import threading

import pytest

import opscope
from opscope._backends.tflite.runtime import preferred_module
from opscope._cli.main import main
from opscope._folder.reader import read_status
from tests.backends_under_test import ONNX, TFLITE, X, installed, loop_inputs
from tests.kept.reading import file_of_0_2_0
from tests.profiles import contents
from tests.support import run_python

PRELUDE = """
    import os, random, signal, sys, time
    import opscope
    from tests.backends_under_test import *
    backend, folder = BACKENDS[sys.argv[1]], sys.argv[2]
"""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can drop its privileges")


def work(backend, folder, runs=3, **recording):
    with backend.session(directory=folder, **recording) as session:
        for _ in range(runs):
            session.run(X)
        return session.profile()


def slots(folder):
    return sorted(folder.glob("**/*.opscope"))


def test_restarts_count_on_in_one_file(backend, folder):
    workers = [work(backend, folder, 20) for _ in range(25)]
    assert [path.suffix for path in folder.iterdir()] == [".opscope"]
    assert {(each.latency.count, each.runs[0].id) for each in workers} == {(20, 1)}
    assert len({each.runs[0].session_id for each in workers}) == 25

    read, expected = opscope.load(folder), opscope.merge(workers)
    assert read.latency == expected.latency == read_status(folder)[0].counters.latency
    assert (read.operators, read.history) == (expected.operators, expected.history)
    assert read.runs == expected.runs
    slowest = max(run.duration_ns for run in expected.runs)
    assert slowest in [run.duration_ns for run in read.slow_runs]


def test_a_dead_workers_stall_outlives_many_restarts(backend, folder):
    for worker in range(20):
        with backend.session("loop", directory=folder) as session:
            for run in range(30):
                with opscope.tag("stall" if (worker, run) == (1, 20) else "fine"):
                    session.run(loop_inputs(20_000 if (worker, run) == (1, 20) else 1))
    assert "stall" in [run.tag for run in opscope.load(folder).slow_runs]


def test_sessions_at_once_have_a_file_each_and_are_told_apart(backend, folder, capsys):
    sessions = [backend.session(directory=folder) for _ in range(2)]
    for number, session in enumerate(sessions):
        with opscope.tag(f"request-{number}"):
            session.run(X)
    assert (len(slots(folder)), read_status(folder)[0].live_workers) == (2, 1)
    first, second = opscope.load(folder).runs
    assert (first.host, first.pid, first.id) == (second.host, second.pid, second.id)
    assert first.session_id != second.session_id

    assert main(["explain", str(folder), "--run", "1", "--session", second.session_id[:8]]) == 0
    text = capsys.readouterr().out
    assert "request-1" in text and "request-0" not in text and second.session_id in text
    assert main(["explain", str(folder), "--session", "none"]) == 2
    assert "no run with session 'none'" in capsys.readouterr().err


@pytest.mark.parametrize(
    "other", [{"name": "other"}, {"sample_every": 2}, {"capture": "runs"}, {"slow_runs": 3}]
)
def test_other_settings_get_another_file(backend, folder, other):
    for recording in ({}, other, {}, other):
        work(backend, folder, **recording)
    assert len(slots(folder)) == 2
    assert sum(each.latency.count for each in opscope.load_all(folder)) == 12


def test_clear_and_the_collector_concern_this_session_alone(backend, folder):
    pytest.importorskip("prometheus_client")
    earlier = work(backend, folder, 5, name="cleared")
    collector = opscope.prometheus.Collector()
    with backend.session(directory=folder, name="cleared") as session:
        session.run(X)
        session.recorder.clear()
        assert opscope.load(folder).latency == earlier.latency
        assert opscope.load(folder).runs == earlier.runs
        counts = [
            sample.value
            for family in collector.collect()
            for sample in family.samples
            if sample.name.endswith("_count") and sample.labels["model"] == "cleared"
        ]
    assert counts == [1]


def test_a_reader_never_causes_a_new_file(backend, folder):
    work(backend, folder)
    is_done = threading.Event()

    def read():
        while not is_done.is_set():
            read_status(folder)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(40):
            work(backend, folder)
    finally:
        is_done.set()
        reader.join()
    assert len(slots(folder)) == 1


def test_a_file_of_another_format_is_left_as_it_is(backend, folder, warnings_logged):
    work(backend, folder)
    (file,) = slots(folder)
    content = file.read_bytes()
    file.write_bytes(newer := content[:8] + b"\x09" + content[9:])
    work(backend, folder)
    assert (file.read_bytes(), opscope.load(folder).latency.count) == (newer, 3)
    assert "format 9" in warnings_logged.pop()


def test_the_files_of_0_2_0_share_a_folder_with_new_ones(folder):
    folder.mkdir()
    old = {name: file_of_0_2_0(name) for name in ("killed.opscope", "folded.opscope-archive")}
    for name, content in old.items():
        (folder / name).write_bytes(content)
    before = opscope.load(folder)
    # The old files are larger than this budget, and do not count against it.
    recording = {"name": "loop", "directory": folder, "folder_bytes": 1 << 20}
    with installed(ONNX).session("loop", **recording) as session:
        session.run(loop_inputs(2))
    after = opscope.load(folder)
    assert after.latency.count == before.latency.count + 1
    assert [run.session_id is None for run in after.runs] == [True] * len(before.runs) + [False]
    assert {name: (folder / name).read_bytes() for name in old} == old


def test_a_lone_file_opens(backend, folder, tmp_path):
    expected = work(backend, folder)
    (file,) = slots(folder)
    shutil.copy(file, tmp_path / "copied")
    assert contents(opscope.load(file)) == contents(expected)
    assert opscope.load(tmp_path / "copied").latency == expected.latency
    (tmp_path / "old.opscope").write_bytes(file_of_0_2_0("many.opscope"))
    assert opscope.load(tmp_path / "old.opscope").latency.count == 20_000
    (tmp_path / "cut.opscope").write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(opscope.OpscopeError, match=r"cut\.opscope: .*no sound array"):
        opscope.load(tmp_path / "cut.opscope")


def test_a_run_that_hangs_is_shown_while_its_process_lives(backend, folder):
    program = """
    import subprocess, threading
    session = backend.session("loop", directory=folder)
    for _ in range(5):
        session.run(loop_inputs(2))

    def hang():
        with opscope.tag("stuck"):
            session.run(loop_inputs(10**12))

    threading.Thread(target=hang, daemon=True).start()
    time.sleep(0.3)
    for command in (["summary"], ["explain", "--tag", "stuck"], ["top", "--once"]):
        subprocess.run([sys.executable, "-m", "opscope", *command, folder], check=True)
        print("=====", flush=True)
    assert not any(run.error for run in opscope.load(folder).slow_runs)
    print(*(op.name for op in opscope.load(folder).operators), flush=True)
    os._exit(0)
    """
    done = run_python(PRELUDE + program, backend.name, folder)
    summary, explain, top, names = (" ".join(text.split()) for text in done.stdout.split("====="))
    for text in (summary, explain):
        assert 'A run (tag "stuck") of process' in text and "has been in flight for" in text
        assert any(f"It has reached operator {name}." in text for name in names.split())
    assert "Runs that have not ended" in top and " stuck " in top
    assert "in flight for" not in opscope.load(folder).summary()


def test_a_thousand_kills_keep_the_counts_exact_and_the_folder_flat(folder):
    """Each worker counts its runs in shared memory, just before and just after each."""
    program = """
    import glob, mmap
    from opscope._folder.reader import read_status
    session = backend.session("loop", directory=folder, buffer_events=4096)
    feed = loop_inputs(20)
    session.run(feed)
    counts = memoryview(mmap.mmap(-1, 2 * 8 * 1000)).cast("q")

    def start(worker):
        hear, tell = os.pipe()
        if (pid := os.fork()) == 0:
            os.write(tell, b".")
            while True:
                counts[2 * worker] += 1
                session.run(feed)
                counts[2 * worker + 1] += 1
        os.read(hear, 1), os.close(hear), os.close(tell)
        return pid

    last = read_status(folder)[0].counters
    for pair in range(500):
        for pid in (start(2 * pair), start(2 * pair + 1)):
            time.sleep(random.random() ** 2 / 400)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        now = read_status(folder)[0].counters
        assert now.since(last) is not None, "a counter went down"
        begun, ended = (sum(counts[4 * pair + at : 4 * pair + 4 : 2]) for at in (0, 1))
        assert ended <= now.latency.count - last.latency.count <= begun
        last = now
        sizes = [os.stat(path).st_size for path in glob.glob(folder + "/*.opscope")]
        assert len(sizes) <= 3 and len(set(sizes)) == 1  # The parent's, and two workers'.
    print(sum(counts[2 * worker + 1] == 0 for worker in range(1000)))
    """
    killed_in_first_run = int(run_python(PRELUDE + program, installed(ONNX).name, folder).stdout)
    assert 0 < killed_in_first_run < 1000  # That run takes the file over.
    profile = opscope.load(folder)
    count = profile.latency.count
    assert {op.time.count for op in profile.operators if not op.parent} == {count}
    assert {op.time.count for op in profile.operators if op.name == "halved"} == {20 * count}
    assert sum(minute.latency.count for minute in profile.history) == count
    assert len(profile.runs) + profile.overwritten_runs == count
    assert any("process died" in (run.error or "") for run in profile.slow_runs)
    assert len(list(folder.glob("*.opscope-new"))) <= 1


@needs_root
def test_workers_that_drop_their_privileges_are_recorded(backend, folder):
    program = """
    session = backend.session(directory=folder)
    session.run(X)
    for worker in range(3):
        if (pid := os.fork()) == 0:
            os.setgid(65534), os.setuid(65534)
            session.run(X), session.run(X)
            can_list = any(os.access(folder + place, os.R_OK) for place in ("", "/.workers"))
            os._exit(can_list)
        assert os.waitpid(pid, 0)[1] == 0
    """
    folder.parent.chmod(0o755)
    for _ in range(2):
        assert "recorded" not in run_python(PRELUDE + program, backend.name, folder).stderr
    assert opscope.load(folder).latency.count == 14
    owners = {(each.stat().st_uid, stat.S_IMODE(each.stat().st_mode)) for each in slots(folder)}
    assert (len(slots(folder)), owners) == (2, {(0, 0o600), (65534, 0o600)})


@needs_root
def test_roots_unused_slots_make_room_for_its_workers(backend, folder):
    program = """
    def start(name, budget):
        return backend.session(directory=folder, name=name, folder_bytes=budget)

    for version in range(3):
        start(f"old-{version}", 1 << 30).run(X)
    start("new", 1 << 30).run(X)
    session = start("new", 12 << 20)  # It takes a slot over, and so makes no room for itself.
    if (pid := os.fork()) == 0:
        os.setgid(65534), os.setuid(65534)
        session.run(X)
        os._exit(0)
    os.waitpid(pid, 0)
    """
    folder.parent.chmod(0o755)
    assert "recorded" not in run_python(PRELUDE + program, backend.name, folder).stderr
    assert [each.latency.count for each in opscope.load_all(folder)] == [2, 1, 1, 1]


@needs_root
@pytest.mark.parametrize(
    ("name", "mode", "is_opened"),
    [("a.opscope", 0o600, True), ("a.opscope", 0o644, False), ("a.opscope.bak", 0o600, False)],
)
def test_a_folder_is_opened_to_workers_only_if_that_lays_no_file_open(
    folder, name, mode, is_opened
):
    folder.mkdir(mode=0o700)
    (folder / name).touch()
    (folder / name).chmod(mode)
    program = "session = backend.session(directory=folder); os.fork() or os._exit(0)"
    run_python(PRELUDE + "    " + program, installed(ONNX).name, folder)
    assert stat.S_IMODE(folder.stat().st_mode) == (0o711 if is_opened else 0o700)


def test_a_part_of_the_workers_folder_that_cannot_be_listed_is_skipped(
    backend, folder, warnings_logged
):
    work(backend, folder)
    (folder / ".workers").mkdir(exist_ok=True)
    (folder / ".workers" / "stray").touch()
    (folder / ".workers" / "loop").symlink_to("loop")
    assert opscope.load(folder).latency.count == 3
    assert "loop' are skipped" in warnings_logged.pop() and not warnings_logged


def test_interpreters_with_other_graphs_get_other_files(folder):
    model, kinds = installed(TFLITE).models.chain(), preferred_module().OpResolverType
    recording = opscope.Recording(directory=folder)
    for resolver in (kinds.AUTO, kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES) * 2:
        options = {"op_resolver": resolver}
        with opscope.Session(model, options=options, recording=recording) as session:
            session.run(X)
        del session
    assert len(slots(folder)) == 2
    assert [each.latency.count for each in opscope.load_all(folder)] == [2, 2]


def test_a_process_that_only_records_imports_no_reading_code(backend, folder):
    program = """
    backend.session(directory=folder).run(X)
    print(*sys.modules)
    """
    imported = run_python(PRELUDE + program, backend.name, folder).stdout.split()
    reading = ("_analysis", "_api", "_block", "_folder", "_storage", "_text", "_importers")
    assert [
        name
        for name in imported
        if name.startswith(("msgspec", *(f"opscope.{each}" for each in reading)))
    ] == []
    assert "opscope._capture.capture" in imported
