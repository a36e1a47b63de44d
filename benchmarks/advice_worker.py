"""One arm of benchmarks/advice.py that needs a new process.

It prints, as JSON, the time of the measured runs and the rules of the advice.
"""

import json
import os
import sys
import time
from pathlib import Path

import onnxruntime

import opscope
from opscope._cli.bench_inputs import make_inputs

SIDES = (160, 256, 384, 512, 640)
PAUSE_S, RUNS = 0.03, 20


def _run(session: opscope.Session, *shape: int) -> int:
    feed = make_inputs(session.inputs, [(None, shape)], 0)
    started = time.perf_counter_ns()
    session.run(feed)
    return time.perf_counter_ns() - started


def faults_on_new_sizes(is_remedied: bool, model: str) -> tuple[int, opscope.Session]:
    """Both arms warm up with two runs. Only their size differs."""
    session = opscope.Session(model, threads=1)
    side = SIDES[-1] if is_remedied else SIDES[0]
    for _ in range(2):
        _run(session, 1, 3, side, side)
    return sum(_run(session, 1, 3, side, side) for side in SIDES[1:]), session


def spinning_under_quota(is_remedied: bool, model: str, cgroup: str) -> tuple[int, opscope.Session]:
    Path(cgroup, "cgroup.procs").write_text(str(os.getpid()))
    options = onnxruntime.SessionOptions()
    if is_remedied:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = opscope.Session(model, threads=2, options={"session_options": options})
    time.sleep(0.2)  # Loading has used up the quota of this period.
    total_ns = 0
    for _ in range(RUNS):
        time.sleep(PAUSE_S)
        total_ns += _run(session, 1, 16)
    return total_ns, session


if __name__ == "__main__":
    rule, arm, *arguments = sys.argv[1:]
    ns, session = globals()[rule](arm == "after", *arguments)
    print(json.dumps([ns, [each.rule for each in session.profile().advice()]]))
