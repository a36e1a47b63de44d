"""What recording to a folder takes of a small container: room, and time at each start."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import opscope
import opscope.onnxruntime
from benchmarks.figures import Figure, find_model, without_model
from benchmarks.paired import Arm, judged, take_turns
from benchmarks.subjects import stock_session
from tests.models import onnx_models, tflite_models

_MIB = 1 << 20
_FEED = {"x": np.ones(4, np.float32)}
_PROGRAM = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"x": numpy.ones(4, "float32")})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def footprint() -> Iterator[Figure]:
    minilm = find_model("minilm.onnx")
    for name, model, limit in (
        ("3 operators", onnx_models.chain(), 4),
        ("3 operators on TFLite", tflite_models.chain(), 4),
        ("MiniLM", minilm, 7),
        ("2,500 operators", onnx_models.long_chain(2500), 24),
    ):
        label = f"MiB of file and of address space: {name}"
        yield _size(label, model, limit) if model else without_model(label, "minilm.onnx")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        path = Path(name, "small.onnx")
        path.write_bytes(onnx_models.long_chain(10))
        yield from _further_session(path)
        yield _first_run_after_fork(path)
        yield from _launch(path)


def _size(label: str, model: Path | bytes, limit: int) -> Figure:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        recording = opscope.Recording(directory=folder, folder_bytes=1 << 30)
        with opscope.Session(model, recording=recording) as session:
            if "lack of room" in session.profile().capture_reason:
                return Figure(label, "not run: /dev/shm is too small")
            (file,) = Path(folder).glob("*.opscope")
            mib = file.stat().st_size / _MIB
    return Figure(label, f"{mib:.2f}", "", str(limit), mib <= limit)


def _recorded(path: Path, folder: Path) -> Callable[[], opscope.onnxruntime.InferenceSession]:
    options = stock_session(path).get_session_options()
    recording = opscope.Recording(directory=folder, folder_bytes=1 << 30)
    return partial(opscope.onnxruntime.InferenceSession, path, options, recording=recording)


def _further_session(path: Path) -> Iterator[Figure]:
    folder = path.with_name("sessions")
    made: list[object] = []

    def arm(make: Callable[[], object], *, is_emptied: bool = False) -> Arm:
        def prepare() -> None:
            made.clear()
            for file in folder.glob("*.opscope") if is_emptied else ():
                file.unlink()

        return Arm(lambda: made.append(make()), prepare)

    stock = arm(partial(stock_session, path))
    for how, is_emptied in (("takes a file over", False), ("makes a file", True)):
        recorded = arm(_recorded(path, folder), is_emptied=is_emptied)
        ns = take_turns({"recorded": recorded, "stock": stock, "control": stock}, 200, 1)
        more, control = ((ns[name] - ns["stock"]) / 1e6 for name in ("recorded", "control"))
        figure = judged(f"ms added to a further session that {how}", more, control, "+.2f", 2)
        # Most of a new file's time is the kernel's, for reserving its space. It has no limit.
        yield replace(figure, limit="", holds=None) if is_emptied else figure


def _first_run_after_fork(path: Path) -> Figure:
    def in_child(session: opscope.onnxruntime.InferenceSession) -> int:
        hear, tell = os.pipe()
        if (pid := os.fork()) == 0:
            started = time.perf_counter_ns()
            session.run(None, _FEED)
            os.write(tell, b"%d" % (time.perf_counter_ns() - started))
            os._exit(0)
        os.close(tell)
        with os.fdopen(hear) as answer:
            ns = int(answer.read())
        os.waitpid(pid, 0)
        return ns

    sessions = _recorded(path, path.with_name("forks"))(), stock_session(path), stock_session(path)
    for session in sessions:
        session.run(None, _FEED)
    recorded, stock, control = np.array([list(map(in_child, sessions)) for _ in range(200)]).T / 1e6
    name = "ms added to a forked child's first run"
    return judged(name, recorded - stock, control - stock, "+.2f", 2)


def _launch(path: Path) -> Iterator[Figure]:
    """The CPU time is that of every process, also of the watcher, which nobody else waits for."""

    # An installed package has its bytecode. Here the first round writes it.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(path.parent),
    }

    def cost(*prefix: str | Path) -> tuple[float, float]:
        output = subprocess.Popen(
            [*prefix, sys.executable, "-c", _PROGRAM, path], stdout=subprocess.PIPE, env=environment
        )
        assert output.stdout is not None
        kib, seconds = int(output.stdout.read()), 0.0
        while True:
            try:
                usage = os.wait4(-1, 0)[2]
            except ChildProcessError:
                output.poll()
                return 1000 * seconds, kib / 1024
            seconds += usage.ru_utime + usage.ru_stime

    become_subreaper, libc = 36, ctypes.CDLL(None)
    launcher = Path(sys.executable).with_name("opscope"), "run", "-o", path.with_name("run"), "--"
    libc.prctl(become_subreaper, 1, 0, 0, 0)
    rounds = np.array([[cost(*launcher), cost(), cost()] for _ in range(101)])[1:]
    libc.prctl(become_subreaper, 0, 0, 0, 0)
    for at, (unit, limit) in enumerate((("ms of CPU", 100), ("MiB of peak RSS", 10))):
        recorded, stock, control = rounds[:, :, at].T
        name = f"{unit} that `opscope run` adds to loading a model and running it once"
        name += f" ({np.median(stock):.0f} without it)"
        yield judged(name, recorded - stock, control - stock, "+.1f", limit)
