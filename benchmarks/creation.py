"""The time added to creating a session, once the process has made one."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import opscope
from benchmarks.figures import Figure, find_model, without_model
from benchmarks.paired import Arm, judged, take_turns
from benchmarks.subjects import stock_interpreter, stock_session

_ROUNDS = {"minilm.onnx": 100, "magika.onnx": 60, "face_detection.tflite": 100}
_LIMIT_SHARE, _LIMIT_MS = 0.05, 5


def creation() -> Iterator[Figure]:
    for file_name, rounds in _ROUNDS.items():
        name = f"ms added to creating a session, {file_name}"
        path = find_model(file_name)
        if path is None:
            yield without_model(name, file_name)
            continue
        stock = _making(
            partial(stock_session if path.suffix == ".onnx" else stock_interpreter, path)
        )
        recorded = _making(partial(opscope.Session, path, threads=1))
        ns = take_turns({"recorded": recorded, "stock": stock, "control": stock}, rounds, 1)
        more, control = ((ns[arm] - ns["stock"]) / 1e6 for arm in ("recorded", "control"))
        stock_ms = float(np.median(ns["stock"])) / 1e6
        limit = max(_LIMIT_SHARE * stock_ms, _LIMIT_MS)
        yield judged(f"{name} ({stock_ms:,.1f} ms)", more, control, "+.1f", limit)


def _making(make: "partial[object]") -> Arm:
    """What it makes is freed between turns, which is no part of the figure."""
    made: list[object] = []
    return Arm(lambda: made.append(make()), made.clear)
