"""The time that `Session` adds to a run of a real model, on one instance in one process."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure, find_model, without_model
from benchmarks.paired import Arm, Estimate, Rounds, judged, take_turns, time_each_run, warm_up_runs
from benchmarks.subjects import Onnx, Tflite

_STRANGERS = 3  # Instances that were never hooked, to hold the unhooked one against.
_TURN_NS = 3_000_000
_RUNS_FOR_A_P99 = 200


@dataclass(frozen=True)
class Case:
    name: str
    file_name: str
    limit: float = 0.005
    tail_limit: float | None = 0.02
    shape: tuple[int, ...] | None = None
    seconds: float = 100


CASES = {
    "minilm": Case("MiniLM, 16 tokens", "minilm.onnx", shape=(1, 16), seconds=200),
    "minilm-128": Case("MiniLM, 128 tokens", "minilm.onnx", shape=(1, 128), seconds=200),
    "magika": Case("magika", "magika.onnx"),
    "face_detection": Case("face_detection", "face_detection.tflite", seconds=40),
    "hand_landmark": Case("hand_landmark", "hand_landmark.tflite"),
    "mobilenet_v2": Case("mobilenet_v2", "mobilenet_v2_int8.tflite"),
    "person_detect": Case("person_detect", "person_detect.tflite", 0.01, None, seconds=15),
}


def model(case: Case, directory: Path | None = None) -> Iterator[Figure]:
    """With a directory, only the figures that have a limit."""
    path = find_model(case.file_name)
    if path is None:
        yield without_model(case.name, case.file_name)
        return
    subject = (
        Onnx(path, case.shape, directory) if path.suffix == ".onnx" else Tflite(path, directory)
    )
    yield from added(case, subject)
    if isinstance(subject, Tflite):
        yield named_share(subject)
    if directory is not None:
        return
    yield against_stock(subject)
    if isinstance(subject, Onnx):
        name = "  against InferenceSession.run"
        yield _pair(name, subject.recorded(), subject.as_stock(), case.seconds / 4)


def added(case: Case, subject: Onnx | Tflite) -> Iterator[Figure]:
    arms = {"recorded": subject.recorded(), "unhooked": subject.unhooked()}
    arms["control"] = subject.unhooked()
    ns = time_each_run(arms, *_plan(arms, case.seconds))
    name = f"{case.name} ({np.median(ns['unhooked']) / 1000:,.0f} us)"
    means = {arm: each.mean(axis=1) for arm, each in ns.items()}
    yield judged(name, *_against_unhooked(means), "+.2%", case.limit)
    if case.tail_limit is not None:
        batches = max(1, ns["unhooked"].size // _RUNS_FOR_A_P99)
        tails = {
            arm: np.array([np.percentile(part, 99) for part in np.array_split(each, batches)])
            for arm, each in ns.items()
        }
        yield judged("  at p99", *_against_unhooked(tails), "+.2%", case.tail_limit)


def _against_unhooked(ns: dict[str, Rounds]) -> tuple[Rounds, Rounds]:
    return ns["recorded"] / ns["unhooked"] - 1, ns["control"] / ns["unhooked"] - 1


def _plan(arms: dict[str, Arm], seconds: float) -> tuple[int, int]:
    """How many rounds, and runs in a turn, take about this long."""
    arm, times = next(iter(arms.values())), []
    arm.prepare()
    for _ in range(5):
        started = time.perf_counter_ns()
        arm.run()
        times.append(time.perf_counter_ns() - started)
    runs = max(1, _TURN_NS // min(times))
    round_ns = (runs + warm_up_runs(runs)) * len(arms) * min(times)
    return max(10, int(seconds * 1e9 / round_ns)), runs


def against_stock(subject: Onnx | Tflite) -> Figure:
    strangers = {f"stranger {number}": subject.never_hooked() for number in range(_STRANGERS)}
    arms = strangers | {"unhooked": subject.unhooked()}
    ns = take_turns(arms, *_plan(arms, 3))
    gaps = (f"{np.median(ns['unhooked'] / ns[stranger] - 1):+.1%}" for stranger in strangers)
    return Figure("  unhooked, against stock instances", ", ".join(gaps))


def _pair(name: str, on: Arm, off: Arm, seconds: float) -> Figure:
    arms = {"recorded": on, "unhooked": off, "control": off}
    more, control = map(Estimate.of, _against_unhooked(take_turns(arms, *_plan(arms, seconds))))
    return Figure(name, more.text("+.2%"), control.text("+.2%"))


def named_share(subject: Tflite, least: float = 0.95, runs: int = 500) -> Figure:
    arm = subject.recorded()
    arm.prepare()
    subject.session.recorder.clear()
    for _ in range(runs):
        arm.run()
    profile = subject.session.profile()
    named_ns = sum(
        op.self_ns for op in profile.operators if op.sources == (op.name, *op.sources[1:])
    )
    share = named_ns / profile.latency.total_ns
    return Figure(
        "  share inside named operators",
        f"{share:.1%}",
        "",
        f"at least {least:.0%}",
        share >= least,
    )
