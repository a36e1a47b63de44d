"""How time and memory grow with ten times the operators, the events or the workers."""

import ctypes
import gc
import re
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import Figure
from benchmarks.paired import Arm, Estimate, take_turns
from opscope._api.profile import data_of
from opscope._report.content import Shown
from opscope._report.page import page
from tests.models.onnx_models import long_chain

_LIMIT = 12
# Operators, events in a ring, and workers. With more operators the same runs have more events.
_SIZES = {
    "operators": ((200, 13_000, 2), (2000, 130_000, 2)),
    "events": ((200, 50_000, 2), (200, 500_000, 2)),
    "workers": ((200, 50_000, 2), (200, 50_000, 20)),
}


def scaling() -> Iterator[Figure]:
    for grown, sizes in _SIZES.items():
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            small, large = (_jobs(Path(scratch, str(at)), *size) for at, size in enumerate(sizes))
            for job in small:
                yield _growth(f"10 times the {grown}: {job}", small[job], large[job])


def _jobs(
    folder: Path, operators: int, events: int, workers: int
) -> dict[str, Callable[[], object]]:
    model, x = long_chain(operators), np.ones(4, np.float32)
    recording = opscope.Recording(buffer_events=events, directory=folder)
    sessions = [opscope.Session(model, threads=1, recording=recording) for _ in range(workers)]
    for session in sessions * (events // operators):
        session.run(x)
    profiles = [session.profile() for session in sessions]
    whole, file = opscope.merge(profiles), folder.with_suffix(".json")
    whole.save(file)
    return {
        "snapshot": lambda: [session.profile() for session in sessions],
        "save": lambda: whole.save(file),
        "load a file": lambda: opscope.load(file),
        "load a folder": lambda: opscope.load(folder),
        "merge": lambda: opscope.merge(profiles),
        "diff": lambda: str(opscope.diff(whole, whole)),
        "report": lambda: page([Shown(data_of(whole))]),
    }


def _growth(name: str, small: Callable[[], object], large: Callable[[], object]) -> Figure:
    arms = {"small": small, "large": large, "control": small}
    ns = take_turns({arm: Arm(job, gc.collect) for arm, job in arms.items()}, rounds=5, runs=1)
    time, control = (Estimate.of(ns[arm] / ns["small"]).value for arm in ("large", "control"))
    memory = _peak_bytes(large) / _peak_bytes(small)
    measured = f"{time:.1f} times the time, {memory:.1f} the memory"
    return Figure(name, measured, f"{control:.2f}", str(_LIMIT), max(time, memory) <= _LIMIT)


def _peak_bytes(job: Callable[[], object]) -> int:
    """Tracing misses what C++ allocates, and the resident size misses reused memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Brings the peak down to the present.
    before = _status_bytes("VmRSS")
    job()
    resident = _status_bytes("VmHWM") - before
    tracemalloc.start()
    try:
        job()
        return max(resident, tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()


def _status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024
