"""Where the time that is added to a run of MiniLM goes.

The runtime's own call is timed too, and taken away. That leaves out the hooks, which are inside
it, but also the model's noise, so microseconds can be told apart.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.figures import Figure, find_model, without_model
from benchmarks.models import CASES
from benchmarks.paired import Arm, Estimate, Rounds, turns
from benchmarks.subjects import Onnx

_ROUNDS = 600
_RUNS_TO_FILL_THE_RING = 750  # Until then, most runs touch a page for the first time.
_STEPS = {
    "Session.run, while paused": ("paused", "unhooked"),
    "recording the run itself, with its CPU time": ("run", "paused"),
    "committing its operators": ("operators", "run"),
}


class _Timed:
    """Stands in for the runtime's session, and notes how long its latest call took."""

    def __init__(self, inner: Any) -> None:
        self._run = inner.run
        self.ns = 0

    def run(self, *arguments: Any) -> Any:
        started = time.perf_counter_ns()
        outputs = self._run(*arguments)
        self.ns = time.perf_counter_ns() - started
        return outputs


def parts() -> Iterator[Figure]:
    case = CASES["minilm"]
    path = find_model(case.file_name)
    if path is None:
        yield without_model(case.name, case.file_name)
        return
    subject = Onnx(path, case.shape)
    for _ in range(_RUNS_TO_FILL_THE_RING):
        subject.session.run(subject.feed)
    timed = subject.call_through(_Timed)
    arms = {
        "unhooked": subject.unhooked(),
        "control": subject.unhooked(),
        "paused": subject.recorded(paused=True),
        "run": subject.recorded(hooked=False),
        "operators": subject.recorded(),
    }
    us = _outside_us(arms, timed)
    control = Estimate.of(us["control"] - us["unhooked"]).text(".1f")
    for name, (more, less) in _STEPS.items():
        yield Figure(f"us for {name}", Estimate.of(us[more] - us[less]).text(".1f"), control)


def _outside_us(arms: dict[str, Arm], timed: _Timed) -> dict[str, Rounds]:
    outside_ns: dict[str, list[int]] = {name: [] for name in arms}
    for _, name, run, _ in turns(arms, _ROUNDS, 1):
        started = time.perf_counter_ns()
        run()
        outside_ns[name].append(time.perf_counter_ns() - started - timed.ns)
    return {name: np.array(each) / 1000 for name, each in outside_ns.items()}
