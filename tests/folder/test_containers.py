"""Real file systems and namespaces, as a container has them."""

import functools
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import opscope
from opscope._folder.reader import read_status
from tests.backends_under_test import ONNX, installed
from tests.following import OPSCOPE, started
from tests.support import ROOT, fetched_model

UNSHARE = [
    "unshare",
    "--map-root-user",
    "--mount",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
]
TMPFS = "mount -t tmpfs -o size=64m tmpfs {0}"
OVERLAY = (
    "mount -t tmpfs tmpfs {0} && cd {0} && mkdir low up work && "
    "mount -t overlay -o lowerdir=low,upperdir=up,workdir=work overlay {0}"
)
PRELUDE = """
import os, signal, subprocess, sys, time
import numpy as np, onnxruntime, opscope
from opscope._folder.reader import read_status
from tests.backends_under_test import *
mounted, *arguments = sys.argv[1:]
folder = mounted + "/recording"

def in_child(work):
    if (pid := os.fork()) == 0:
        work()
        os._exit(0)
    return pid

def taken():
    return sum(each.stat().st_blocks * 512 for each in os.scandir(folder))
"""


@functools.cache
def refusal(script):
    try:
        done = subprocess.run([*UNSHARE, "sh", "-c", script], capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return done.stderr.strip() or "it failed" if done.returncode else None


def contained(*command, mount="true", place="/mnt"):
    """The command line that runs `command` as PID 1, after this mount."""
    installed(ONNX)
    if why := refusal(mount.format("/mnt")):
        pytest.skip(f"unshare is not allowed to do this here: {why}")
    script = f'{mount.format(place)} && cd {ROOT} && exec "$@"'
    return [*UNSHARE, "sh", "-c", script, "sh", *map(str, command)]


def run_on(mount, place, program, *arguments):
    python = sys.executable, "-c", PRELUDE + textwrap.dedent(program), place, *arguments
    command = contained(*python, mount=mount, place=place)
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


OCR = """
SHAPES = (1, 3, 64, 64), (1, 3, 48, 192), (1, 3, 48, 64)

def serve(model, shape, runs, name=None):
    recording = opscope.Recording(directory=folder, name=name)
    session = opscope.Session(model, threads=1, recording=recording)
    for _ in range(runs):
        session.run(np.zeros(shape, np.float32))
    return session
"""


def ocr_models():
    return [fetched_model(f"ocr_{name}.onnx") for name in ("detect", "turn", "read")]


def test_four_workers_of_three_real_models_leave_the_program_its_shared_memory(tmp_path):
    program = """
import mmap
(hear, tell), (wait, go) = os.pipe(), os.pipe()

def worker():
    sessions = [serve(model, shape, 10) for model, shape in zip(arguments, SHAPES)]
    os.write(tell, b".")
    os.read(wait, 1)

workers = [in_child(worker) for _ in range(4)]
assert [os.read(hear, 1) for _ in workers] == [b"."] * 4
with open(mounted + "/own", "w+b") as own:
    own.truncate(44 << 20)
    mmap.mmap(own.fileno(), 0).write(bytes(44 << 20))
assert [status.live_workers for status in read_status(folder)] == [4, 4, 4]
assert taken() <= 16 << 20
profiles = opscope.load_all(folder)
assert [{op.time.count for op in each.operators} for each in profiles] == [{40}] * 3
assert [each.latency.count for each in profiles] == [40] * 3
os.write(go, b"....")
"""
    assert "recorded" not in run_on(TMPFS, tmp_path, OCR + program, *ocr_models()).stderr


def test_after_a_hundred_redeploys_the_newest_is_still_recorded(tmp_path):
    program = """
import onnx
model = onnx.load(arguments[1])
others = [serve(arguments[at], SHAPES[at], 1) for at in (0, 2)]
for version in range(100):
    model.doc_string = "changed" * (version + 1)
    content = model.SerializeToString()
    assert os.waitpid(in_child(lambda: serve(content, SHAPES[1], 10, "turn")), 0)[1] == 0
    assert taken() <= 16 << 20
profiles = [each for each in opscope.load_all(folder) if each.model.name == "turn"]
assert [each.latency.count for each in profiles] == [10] * 100
(newest,) = [each for each in profiles if each.model.fingerprint.startswith(f"{len(content)}-")]
assert len(newest.runs) == 10 and all(each.slow_runs for each in profiles)
"""
    pytest.importorskip("onnx")
    assert "recorded" not in run_on(TMPFS, tmp_path, OCR + program, *ocr_models()).stderr


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        (
            "open(mounted + '/own', 'wb').write(bytes((64 << 20) - 8192))",
            "only 8 KiB are free",
        ),
        ("subprocess.run(['mount', '-o', 'remount,ro', mounted], check=True)", "Read-only"),
    ],
)
def test_a_file_system_that_takes_no_file_costs_one_warning(tmp_path, setup, cause):
    program = f"""
    {setup}
    session = ONNX.session(directory=folder)
    assert session.run(X)["y"].tolist() == Y.tolist() and session.profile().latency.count == 1
    """
    (warning,) = run_on(TMPFS, tmp_path, program).stderr.splitlines()
    assert "is recorded in memory only" in warning and cause in warning


def test_on_overlayfs_live_files_do_not_look_dead(tmp_path):
    program = """
    sessions = []
    for _ in range(3):
        sessions.append(ONNX.session(directory=folder))
        sessions[-1].run(X)
    for session in sessions:
        for _ in range(999):
            session.run(X)
    assert (opscope.load(folder).latency.count, len(os.listdir(folder))) == (3000, 3)
    del session, sessions
    assert read_status(folder)[0].live_workers == 0
    """
    run_on(OVERLAY, tmp_path, program)


@pytest.mark.parametrize("mount", [TMPFS, OVERLAY], ids=["tmpfs", "overlayfs"])
def test_a_descriptor_is_kept_only_where_it_is_needed_and_never_in_a_child(tmp_path, mount):
    program = """
    def kept():
        paths = (os.path.realpath(f"/proc/self/fd/{each}") for each in os.listdir("/proc/self/fd"))
        return sum(path.startswith(folder) for path in paths)

    session = ONNX.session(directory=folder)
    print(kept())
    assert os.waitpid(in_child(lambda: os._exit(kept())), 0)[1] == 0
    for _ in range(5):
        assert os.waitpid(in_child(lambda: session.run(X)), 0)[1] == 0
    assert opscope.load(folder).latency.count == 5
    assert len([name for name in os.listdir(folder) if name.endswith(".opscope")]) == 2
    """
    assert int(run_on(mount, tmp_path, program).stdout) <= (mount == OVERLAY)


def test_on_overlayfs_a_closed_standard_stream_stays_closed(tmp_path):
    """Otherwise, what the program prints would overwrite its recording."""
    program = """
    ONNX.session(directory=folder).run(X)
    os.closerange(0, 3)
    session = ONNX.session(directory=folder)
    session.run(X)
    files = [os.path.realpath(f"/proc/self/fd/{stream}") for stream in range(3)]
    assert not any(file.startswith(folder) for file in files)
    assert opscope.load(folder).latency.count == 2
    os._exit(0)
    """
    run_on(OVERLAY, tmp_path, program)


@pytest.mark.parametrize("is_taken", [False, True])
def test_on_overlayfs_a_program_may_close_our_descriptor(tmp_path, is_taken):
    program = """
    first = ONNX.session(directory=folder)
    first.run(X)
    os.closerange(3, 1000)
    own = [os.open(mounted + "/own", os.O_CREAT | os.O_RDWR) for _ in range(20)]
    second = ONNX.session(directory=folder) if arguments == ["True"] else first
    time.sleep(0 if second is not first else 0.2)
    for _ in range(10):
        first.run(X), second.run(X)
    (status,) = read_status(folder)
    assert (status.live_workers, status.counters.latency.count) == (1, 21)
    count = 21 if second is first else 11
    assert [run.id for run in first.profile().runs] == list(range(1, count + 1))
    assert first.profile().latency.count == count
    del first, second
    assert all(os.fstat(descriptor).st_size == 0 for descriptor in own)
    """
    run_on(OVERLAY, tmp_path, program, is_taken)


def test_on_overlayfs_a_copied_slot_keeps_its_id_and_pruning_loses_no_run(tmp_path):
    program = """
    from opscope._cli.main import main
    saves = mounted + "/saves"
    os.mkdir(saves)
    for name in "ab":
        session = ONNX.session(directory=folder)
        session.run(X)
        assert main(["save", folder, "-o", f"{saves}/{name}", "--prune"]) == 0
        assert len(os.listdir(folder)) == 1
        if name == "a":
            del session
    os.closerange(3, 1000)  # The session now looks dead.
    assert main(["save", folder, "-o", f"{saves}/c", "--prune"]) == 0
    assert not os.listdir(folder)
    session.run(X)
    assert (opscope.load(saves).latency.count, opscope.load(mounted).latency.count) == (2, 3)
    """
    run_on(OVERLAY, tmp_path, program)


def test_containers_with_one_host_name_and_one_pid_are_told_apart(folder):
    program = (
        "session = ONNX.session(directory=mounted); session.run(X); print(flush=True); input()"
    )
    command = contained(sys.executable, "-c", PRELUDE + program, folder)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    containers = [subprocess.Popen(command, **pipes) for _ in range(3)]
    try:
        assert [each.stdout.readline() for each in containers] == [b"\n"] * 3
        assert read_status(folder)[0].live_workers == 3
    finally:
        for each in containers:
            each.communicate(b"\n")
    runs = opscope.load(folder).runs
    assert len({(run.host, run.pid, run.id) for run in runs}) == 1
    assert len({run.session_id for run in runs}) == 3


@pytest.mark.parametrize("records", [False, True])
def test_as_pid_1_the_program_has_no_child_of_ours(folder, records):
    program = f"""
    import os, onnxruntime
    from tests.models.onnx_models import chain
    from tests.backends_under_test import X
    assert os.getpid() == 1
    if {records}:
        onnxruntime.InferenceSession(chain()).run(None, {{"x": X}})
    try:
        print(os.wait())
    except ChildProcessError:
        print("no child")
    """
    launcher = sys.executable, "-m", "opscope", "run", "-o", folder, "--"
    command = contained(*launcher, sys.executable, "-c", textwrap.dedent(program))
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == ("no child\n", 0), done.stderr
    assert ("nothing was recorded" in done.stderr) != records


def test_metrics_stops_at_sigterm_as_the_first_process(folder):
    pytest.importorskip("prometheus_client")
    with started(*contained(*OPSCOPE, "metrics", str(folder), "--port=0")) as unshare:
        assert "Serving" in unshare.stdout.readline()
        first = int(Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text())
        os.kill(first, signal.SIGTERM)
        assert unshare.wait(60) == 0
