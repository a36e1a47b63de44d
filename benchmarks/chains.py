"""The time added to an operator, on chains of ONNX nodes that do next to nothing."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.figures import ROOT, Figure
from benchmarks.paired import Arm, Estimate, judged, take_turns
from benchmarks.subjects import Onnx
from tests.models.onnx_models import long_chain

NODES = 200
_ROUNDS = 400
_OPERATORS_A_TURN = 20_000
_PROFILED_OPERATORS_A_TURN = 600  # Few, as ONNX Runtime stops recording at a million events.
_PAUSED_LIMIT_NS = 5


def chains() -> Iterator[Figure]:
    yield from chain(NODES, fraction=200)
    yield from chain(NODES, fraction=150, two_threads=True)
    yield from chain(10 * NODES, fraction=100)
    yield _paused()


def chain(
    nodes: int, fraction: int, two_threads: bool = False, directory: Path | None = None
) -> Iterator[Figure]:
    """The limit is one `fraction` of what ONNX Runtime's profiler adds in the same rounds."""
    subject = Onnx(long_chain(nodes), directory=directory)
    runs = _OPERATORS_A_TURN // nodes
    rounds = _ROUNDS if nodes <= NODES and not two_threads else _ROUNDS // 2
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as other_thread:
        profiled, stock = subject.own_profiler(Path(scratch))
        arms = {
            "recorded": subject.recorded(),
            "unhooked": subject.unhooked(),
            "control": subject.unhooked(),
            "stock": stock,
            "profiled": replace(profiled, runs=max(1, _PROFILED_OPERATORS_A_TURN // nodes)),
        }
        if two_threads:
            counts = {name: arm.runs or runs for name, arm in arms.items()}
            arms = {name: _on_both(arms[name], counts[name], other_thread) for name in arms}
            ns = {name: each / counts[name] for name, each in take_turns(arms, rounds, 1).items()}
        else:
            ns = take_turns(arms, rounds, runs)
        del arms, profiled  # It writes its file as it ends.
    ours, control = ((ns[arm] - ns["unhooked"]) / nodes for arm in ("recorded", "control"))
    theirs = Estimate.of((ns["profiled"] - ns["stock"]) / nodes)
    name = f"ns added to an operator, chain of {nodes:,}" + ", two threads" * two_threads
    figure = judged(name, ours, control, ".1f", theirs.value / fraction)
    yield replace(figure, limit=f"{figure.limit} (1/{fraction})")
    yield Figure("  by ONNX Runtime's profiler", theirs.text(",.0f"))


def _on_both(arm: Arm, runs: int, other_thread: ThreadPoolExecutor) -> Arm:
    def repeat() -> None:
        for _ in range(runs):
            arm.run()

    def both() -> None:
        other = other_thread.submit(repeat)
        repeat()
        other.result()

    return Arm(both, arm.prepare)


def _paused() -> Figure:
    subject = Onnx(long_chain(NODES))
    arms = {"paused": subject.recorded(paused=True), "unhooked": subject.unhooked()}
    ns = take_turns(arms | {"control": subject.unhooked()}, _ROUNDS, _OPERATORS_A_TURN // NODES)
    ours, control = ((ns[arm] - ns["unhooked"]) / NODES for arm in ("paused", "control"))
    return judged("ns added to an operator while paused", ours, control, ".1f", _PAUSED_LIMIT_NS)


def folder_cost() -> Iterator[Figure]:
    """One instance writes to each kind of block in turn."""
    model = long_chain(NODES)
    subject = Onnx(model)
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as in_memory,
        tempfile.TemporaryDirectory(dir=ROOT / "build") as on_disk,
    ):
        folders = {
            "memory": None,
            "control": None,
            "tmpfs": Path(in_memory),
            "a disk": Path(on_disk),
        }
        arms = {
            name: subject.recorded_by(Onnx(model, directory=folder))
            for name, folder in folders.items()
        }
        ns = take_turns(arms | {"unhooked": subject.unhooked()}, rounds=600, runs=100)
    our_cost = np.median(ns["memory"] - ns["unhooked"])
    added = {name: Estimate.of((ns[name] - ns["memory"]) / our_cost) for name in folders}
    control = added["control"].text("+.1%")
    name = "our own cost, with a folder on"
    tmpfs = added["tmpfs"]
    yield Figure(f"{name} tmpfs", tmpfs.text("+.1%"), control, "+10%", tmpfs.value <= 0.1)
    yield Figure(f"{name} a disk", added["a disk"].text("+.1%"), control)
