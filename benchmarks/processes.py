"""What a user pays: programs under `opscope run`, against programs that never import opscope.

Processes of one program differ by about 0.5% through where their memory lies. So a figure needs
many of them. They are started in batches, and each batch has a new recording folder.
"""

import functools
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import ROOT, Figure, find_model, without_model
from benchmarks.paired import Estimate, Rounds, warm_up_runs
from tests.embedded.onnxruntime_host import build_host, installed_library
from tests.models.onnx_models import long_chain

_TURN_NS = 3_000_000
_ROUNDS = 40
_COMPARED = {"recorded": 10, "stock": 10, "control": 10}  # Processes in a batch.
_PROFILER = {"profiler on": 3, "profiler off": 3}
_BATCHES_WITH_PROFILER = 3
_CHAIN_NODES, _CHAIN_FRACTION = 200, 300


@dataclass(frozen=True)
class Case:
    name: str
    model: str | int  # A file's name, or the length of a chain of ONNX nodes.
    limit: float | None  # The chain's limit is a fraction of what the runtime's profiler adds.
    batches: int
    quick_batches: int = 1
    shape: tuple[int, ...] | None = None
    has_profiler: bool = True  # litert.py cannot run a model that has a dynamic shape.
    is_from_c: bool = False  # The program is tests/embedded/onnxruntime_host.c, and not worker.py.


CASES = {
    "minilm": Case("MiniLM, 16 tokens", "minilm.onnx", 0.0025, 16, shape=(1, 16)),
    "cls": Case("rapidocr's cls", "ocr_turn.onnx", 0.005, 12, 2, shape=(1, 3, 48, 192)),
    "face_detection": Case("face_detection", "face_detection.tflite", 0.006, 12, 2),
    "person_detect": Case("person_detect", "person_detect.tflite", 0.01, 12, 2),
    "one-node": Case("one ONNX node", 1, 0, 2),
    "hello_world": Case("hello_world", "hello_world_float.tflite", 0, 2, has_profiler=False),
    "chain": Case(f"chain of {_CHAIN_NODES} ONNX nodes", _CHAIN_NODES, None, 6, 2),
}
FROM_C = Case(
    "MiniLM from C, 16 tokens",
    "minilm.onnx",
    0.0075,
    10,
    shape=(1, 16),
    has_profiler=False,
    is_from_c=True,
)


@functools.cache
def _c_program() -> Path:
    (ROOT / "build").mkdir(exist_ok=True)
    return build_host(ROOT / "build")


def _command(arm: str, path: Path, case: Case) -> list[str]:
    if case.is_from_c:
        assert case.shape
        session = ["open", installed_library(), "threads", 1, "create", "file", path]
        return list(map(str, [_c_program(), *session, "size", case.shape[-1], "take-turns"]))
    profiler = arm.removeprefix("profiler ") if arm in _PROFILER else ""
    return [sys.executable, "-m", "benchmarks.worker", str(path), json.dumps(case.shape), profiler]


class _Worker:
    def __init__(self, arm: str, path: Path, case: Case, scratch: Path) -> None:
        self.arm, self.runs, self.runs_a_turn = arm, 0, 1
        command = _command(arm, path, case)
        if arm == "recorded":
            options = ["--embedded"] * case.is_from_c + ["-o", str(scratch / "folder")]
            command[:0] = sys.executable, "-m", "opscope", "run", *options, "--"
        self.process = subprocess.Popen(
            command,
            cwd=scratch,
            env=os.environ | {"PYTHONPATH": str(ROOT), "OPSCOPE_FOLDER_BYTES": str(1 << 30)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=1,
            text=True,
        )

    def answer(self) -> str:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        assert line, f"{self.process.args} has ended. Run it to see why"
        return line.strip()

    def turn(self) -> list[float]:
        """The nanoseconds of a run, and the page faults of the turn."""
        untimed = warm_up_runs(self.runs_a_turn)
        self.runs += untimed + self.runs_a_turn
        print(untimed, self.runs_a_turn, file=self.process.stdin)
        return list(map(float, self.answer().split()))


@contextmanager
def _on_one_core(workers: list[_Worker]) -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    for pid in (0, *(worker.process.pid for worker in workers)):
        os.sched_setaffinity(pid, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _batch(case: Case, path: Path, arms: dict[str, int]) -> tuple[list[tuple[str, float]], float]:
    """Each process's arm and time, as a multiple of the usual time; and the usual time in ns."""
    order = [arm for arm, count in arms.items() for _ in range(count)]
    random.shuffle(order)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, ExitStack() as running:
        workers = []
        for arm in order:
            workers.append(worker := _Worker(arm, path, case, Path(scratch)))
            running.enter_context(worker.process)
            running.callback(worker.process.kill)
        for worker in workers:
            assert worker.answer() == str(worker.arm == "recorded"), "who has imported opscope?"
        with _on_one_core(workers):
            ns, faults = _take_turns(workers).transpose(2, 0, 1)
        _require_whole_recording(Path(scratch, "folder"), workers)
    usual = np.median(ns[:, [arm in _COMPARED for arm in order]], axis=1, keepdims=True)
    times = map(_typical, (ns / usual).T, faults.T)
    return list(zip(order, times, strict=True)), float(np.median(usual))


def _typical(times: Rounds, faults: Rounds) -> float:
    """A median would drop the few turns in which the ring maps a batch of pages. So the turns with
    and without page faults each have a median, and count by their number."""
    groups = (times[faults > 0], times[faults == 0])
    return sum(len(each) * np.median(each) for each in groups if len(each)) / len(times)


def _take_turns(workers: list[_Worker]) -> Rounds:
    """A row for each round, with each process's turn."""
    slowed = [worker for worker in workers if worker.arm == "profiler on"]
    for group in filter(None, (slowed, [worker for worker in workers if worker not in slowed])):
        for _ in range(3):  # Each estimate makes the next turn longer, and so the next one better.
            run_ns = np.median([worker.turn()[0] for worker in group])
            for worker in group:
                worker.runs_a_turn = max(1, int(_TURN_NS / run_ns))
    ns = np.empty((_ROUNDS, len(workers), 2))
    for row in ns:
        for at in random.sample(range(len(workers)), len(workers)):
            row[at] = workers[at].turn()
    return ns


def _require_whole_recording(folder: Path, workers: list[_Worker]) -> None:
    (profile,) = opscope.load_all(folder)
    runs = sum(worker.runs for worker in workers if worker.arm == "recorded")
    assert (profile.capture, profile.latency.count) == ("native", runs)
    assert "lack of room" not in profile.capture_reason
    assert profile.operators and min(op.time.count for op in profile.operators) >= runs


def _added(times: Rounds, baseline: Rounds) -> Estimate:
    """The difference of two arms' means as a share of the baseline, with Welch's 95% interval."""
    error = np.sqrt(sum(arm.var(ddof=1) / len(arm) for arm in (times, baseline))) / baseline.mean()
    freedom = min(len(times), len(baseline)) - 1
    margin = (1.96 + 2.4 / freedom + 4.6 / freedom**2) * error  # Close to Student's t.
    share = times.mean() / baseline.mean() - 1
    return Estimate(share, share - margin, share + margin)


def between_processes(case: Case, *, is_quick: bool = False) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(case.model, int):
            path = Path(scratch, "chain.onnx")
            path.write_bytes(long_chain(case.model))
        elif not (path := find_model(case.model)):
            yield without_model(case.name, case.model)
            return
        profiler = _PROFILER if case.has_profiler else {}
        batches = [
            _batch(case, path, _COMPARED | (profiler if number < _BATCHES_WITH_PROFILER else {}))
            for number in range(case.quick_batches if is_quick else case.batches)
        ]
    times = {
        arm: np.array([time for batch, _ in batches for each, time in batch if each == arm])
        for arm in _COMPARED | _PROFILER
    }
    ours, control = (_added(times[arm], times["stock"]) for arm in ("recorded", "control"))
    theirs = _added(times["profiler on"], times["profiler off"]) if profiler else Estimate(0, 0, 0)
    usual_ns, limit, form = np.median([ns for _, ns in batches]), case.limit, "+.2%"
    name = f"{case.name} ({usual_ns / 1000:,.1f} us, {len(times['recorded'])} processes)"
    if limit is None:
        stock_ns = usual_ns * times["stock"].mean() / _CHAIN_NODES
        ours, control, theirs = (each.times(stock_ns) for each in (ours, control, theirs))
        name, limit, form = f"ns an operator, {name}", theirs.value / _CHAIN_FRACTION, "+,.1f"
    holds = True if ours.high <= limit else False if ours.low > limit else None
    if not control.low <= 0 <= control.high and abs(control.value) > abs(ours.value - limit):
        holds = None  # Two like arms differ by more than the figure differs from its limit.
    verdict = ", inconclusive" if holds is None else ""
    yield Figure(name, ours.text(form), control.text(form), f"{limit:{form}}{verdict}", holds)
    if profiler:
        runtime = "ONNX Runtime" if path.suffix == ".onnx" else "LiteRT"
        yield Figure(f"  by {runtime}'s profiler", theirs.text(form))
