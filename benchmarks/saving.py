"""Saving a profile, against ONNX Runtime's `end_profiling` after the same runs."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import Figure, find_model, without_model
from benchmarks.paired import judged
from benchmarks.subjects import Onnx, stock_session

_RUNS, _ROUNDS = 300, 11  # The ring holds that many runs whole.
_NAME = f"saving {_RUNS} runs of MiniLM, over end_profiling"


def saving() -> Iterator[Figure]:
    path = find_model("minilm.onnx")
    if path is None:
        yield without_model(_NAME, "minilm.onnx")
        return
    subject, rounds = Onnx(path, (1, 16)), []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            subject.session.recorder.clear()
            stock = stock_session(path, Path(scratch, "theirs"))
            for _ in range(_RUNS):
                stock.run(None, subject.feed)
                subject.session.run(subject.feed)
            started = time.perf_counter()
            theirs = Path(stock.end_profiling())
            their_s, ours = time.perf_counter() - started, Path(scratch, "ours.json")
            our_s, again_s = _save(subject.session, ours), _save(subject.session, ours)
            assert len(opscope.load(ours).runs) == _RUNS
            rounds.append((our_s, again_s, their_s, ours.stat().st_size, theirs.stat().st_size))
    our_s, again_s, their_s, our_bytes, their_bytes = np.array(rounds).T
    name = f"{_NAME}: time ({np.median(our_s) * 1000:.0f} ms)"
    yield judged(name, our_s / their_s, (again_s - our_s) / their_s, ".3f", 0.1)
    share = float(np.median(our_bytes / their_bytes))
    name = f"  bytes ({np.median(our_bytes) / 1000:,.0f} kB)"
    yield Figure(name, f"{share:.3f}", "", "0.050", share <= 0.05)


def _save(session: opscope.Session, path: Path) -> float:
    """The snapshot is part of it."""
    started = time.perf_counter()
    session.profile().save(path)
    return time.perf_counter() - started
