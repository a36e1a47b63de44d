"""How often `opscope diff` fails an unchanged model and a slower one."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import Figure, find_model, without_model
from tests.models.stalling import waves

PAIRS, MAX_MISJUDGED, LIMIT = 20, 1, "10%"


def unchanged(name: str) -> Iterator[Figure]:
    label = f"pairs of recordings of {name} that pass at {LIMIT}"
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
    changes = [each.run.change for each in diffs]
    noise = np.median([each.run.noise_ns / each.run.before_ns for each in diffs])
    rows = np.mean([row.verdict != "noise" for each in diffs for row in each.rows])
    measured = (
        f"{right} of {PAIRS}; changes of {min(changes):+.1%} to {max(changes):+.1%}, "
        f"median noise {noise:.1%}, {rows:.1%} of rows beyond noise"
    )
    least = PAIRS - MAX_MISJUDGED
    return Figure(label, measured, "", str(least), right >= least)
