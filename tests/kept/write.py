"""Writes this version's files into a new folder beside this one, for all later versions to open.

Run `unshare --uts --map-root-user python -m tests.kept.write` once for each release. It sets the
host name, so it needs a namespace of its own. A folder is never written again.
"""

import contextlib
import json
import lzma
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import numpy as np

import opscope
from opscope._cli.main import main as command
from tests.backends_under_test import ONNX, TFLITE, X, loop_inputs
from tests.kept import shipped
from tests.kept.reading import described, opened, opened_saves

SMALL = {"buffer_events": 48, "slow_runs": 4}


def run_loops(session, turns):
    for turn in range(turns):
        with opscope.tag(f"request-{turn}"):
            session.run(loop_inputs(turn % 4))


def copy_during_a_run(session, live, copy):
    """What a kill would leave of a session of the `loop` model. `copy` has a folder to itself."""
    running = threading.Thread(target=session.run, args=[loop_inputs(500_000)])
    running.start()
    try:
        while running.is_alive():
            shutil.copyfile(live, copy)
            if any(run.id == 0 and run.events for run in opscope.load(copy.parent).slow_runs):
                return
        raise AssertionError("the run ended before it was seen")
    finally:
        running.join()


def _save(path):
    with TFLITE.session("chain", name="chain", **SMALL) as session:
        for turn in range(30):
            with opscope.tag(f"größe-{turn}"):
                session.run(np.repeat(X, 1 + turn % 2, axis=0))
        session.profile().save(path)


def _record(work, target):
    """Two ended workers and a killed one of one model, and a live one of each of two others."""
    folder = work / "recording"
    for turns in (10, 6):
        run_loops(ONNX.session("loop", name="loop", directory=folder, **SMALL), turns)

    session = ONNX.session("loop", name="loop", directory=folder, **SMALL)
    run_loops(session, 3)
    session.recorder.clear()
    run_loops(session, 24)
    (live,), killed = folder.glob("*.opscope"), work / "killed" / "killed.opscope"
    killed.parent.mkdir()
    copy_during_a_run(session, live, killed)
    shutil.copyfile(killed, target / killed.name)

    session = TFLITE.session("lookup", name="lookup", directory=folder, **SMALL)
    for indices in ([0], [1, 2], [99], [3]):
        with contextlib.suppress(opscope.OpscopeError):
            session.run(np.int64(indices))
    (live,) = folder.glob("lookup.*.opscope")
    shutil.copyfile(live, target / "live.opscope")

    # Enough for buckets to outgrow their low bytes.
    session = ONNX.session("chain", name="many", directory=folder, **SMALL)
    for _ in range(20_000):
        session.run(X)
    (live,) = folder.glob("many.*.opscope")
    shutil.copyfile(live, target / "many.opscope")


def write_saves(work, kept):
    """Two saves of one slot, of which the second prunes it, and one of the slot that follows it."""
    folder, saves = work / "saved-recording", kept / "saves"
    saves.mkdir()
    for name, turns, options in [("a", 10, []), ("b", 6, ["--prune"]), ("c", 3, [])]:
        run_loops(ONNX.session("loop", name="loop", directory=folder, **SMALL), turns)
        assert not command(["save", str(folder), "-o", f"{saves / name}.opscope-save", *options])
    expected = json.dumps(list(map(described, opened_saves(kept))))
    (kept / "expected-saves.json.xz").write_bytes(lzma.compress(expected.encode()))


def main():
    if Path("/proc/self/uid_map").read_text().split()[2] != "1":
        raise SystemExit("run this under `unshare --uts --map-root-user`")
    socket.sethostname("example-host")
    kept = Path(__file__).with_name(opscope.__version__)
    kept.mkdir()
    shipped.write(kept / "shipped")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        work = Path(name)
        (plain := work / "plain").mkdir()
        _save(kept / "saved.json")
        _record(work, plain)
        write_saves(work, kept)
        for path in plain.iterdir():
            (kept / f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes()))
        expected = [described(profile) for profile in opened(kept, work / "again")]
    (kept / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


if __name__ == "__main__":
    main()
