"""How often `opscope diff` fails an unchanged model and a slower one."""

import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import Figure, find_model, without_model
from benchmarks.neighbour import busy_neighbour
from tests.models.onnx_models import _model, _node, _value
from tests.models.stalling import waves

PAIRS, MAX_MISJUDGED, LIMIT = 20, 1, "10%"
ROWS, RUNS = 100_000, 100
# It also ends if its parent dies.
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


def unchanged(name: str) -> Iterator[Figure]:
    label = f"pairs of recordings of {name} that do not fail at {LIMIT}"
    path = find_model(name)
    if path is None:
        yield without_model(label, name)
        return
    diffs = _diffs(path, path)
    passed = sum(not each.regressed(LIMIT) for each in diffs)
    yield _figure(label, passed, diffs)


def slowed() -> Iterator[Figure]:
    """Without this, a diff that never failed would do well."""
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "before.onnx"), Path(folder, "after.onnx")
        before.write_bytes(waves(10))
        after.write_bytes(waves(12))
        diffs = _diffs(before, after, "--shape", "100000")
    failed = sum(each.regressed(LIMIT) for each in diffs)
    yield _figure(f"pairs with 20% more work that fail at {LIMIT}", failed, diffs)


def beside_a_neighbour() -> Iterator[Figure]:
    """A busy process shares the CPU. Each recording is of a new session in this process.

    "Larger operators" is the harder case, as no part of the run grows against the rest.
    """
    afters = {
        "no change": (10, ROWS),
        "20% more operators": (12, ROWS),
        "20% larger operators": (10, ROWS * 6 // 5),
    }
    diffs = {name: [] for name in afters}
    with busy_neighbour(SPIN):
        for _ in range(PAIRS):
            before = _record_chain(10, ROWS)
            for name, model in afters.items():
                diffs[name].append(opscope.diff(before, _record_chain(*model)))
    for name, found in diffs.items():
        wrong, allowed = ("failed", MAX_MISJUDGED) if name == "no change" else ("passed", 0)
        count = sum(each.verdict(LIMIT) == wrong for each in found)
        label = f"pairs with {name} beside a busy neighbour, at {LIMIT}"
        yield Figure(label, _described(found), "", f"{allowed} {wrong}", count <= allowed)


def _record_chain(steps: int, rows: int) -> opscope.Profile:
    """Record a chain of Sin nodes whose size is fixed in the model."""
    names = ["x", *(f"wave_{step}" for step in range(steps - 1)), "y"]
    nodes = [_node("Sin", [names[step]], names[step + 1]) for step in range(steps)]
    model = _model(nodes, [_value("x", [rows])], [_value("y", [rows])])
    x = np.ones(rows, np.float32)
    with opscope.Session(model, threads=1) as session:
        for _ in range(RUNS):
            session.run(x)
        return session.profile()


def _diffs(before: Path, after: Path, *options: str) -> list[opscope.Diff]:
    """Each recording is made by a process of its own, and is in one pair."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "profile.json")

        def record(model: Path) -> opscope.Profile:
            bench = ["bench", str(model), "--threads", "1", "-o", str(saved), *options]
            command = [sys.executable, "-m", "opscope", *bench]
            subprocess.run(command, check=True, capture_output=True)
            return opscope.load(saved)

        return [opscope.diff(record(before), record(after)) for _ in range(PAIRS)]


def _figure(label: str, right: int, diffs: list[opscope.Diff]) -> Figure:
    least = PAIRS - MAX_MISJUDGED
    return Figure(label, f"{right} of {PAIRS}: {_described(diffs)}", "", str(least), right >= least)


def _described(diffs: list[opscope.Diff]) -> str:
    verdicts = Counter(each.verdict(LIMIT) for each in diffs)
    changes = [each.run.change for each in diffs]
    noise = np.median([each.run.noise_ns / each.run.before_ns for each in diffs])
    rows = np.mean([row.verdict != "noise" for each in diffs for row in each.rows])
    return (
        ", ".join(f"{verdicts[each]} {each}" for each in ("passed", "failed", "inconclusive"))
        + f"; changes of {min(changes):+.1%} to {max(changes):+.1%}, "
        f"median noise {noise:.1%}, {rows:.1%} of rows beyond noise"
    )
