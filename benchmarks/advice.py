"""For each remedy of `opscope advise`: that it is advised, and that following it helps.

A figure is the time after the remedy, divided by the time before it. It holds if the whole of its
confidence interval is below 1, and the advice was given before the remedy and not after it.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import OpResolverType
from onnxruntime.quantization import quant_pre_process

import opscope
from benchmarks.figures import Figure, find_model, without_model
from benchmarks.paired import Arm, Estimate, Rounds, take_turns
from opscope._capture.machine import cpus_allowed
from opscope._cli.bench_inputs import Shape, make_inputs
from tests.models import products
from tests.support import ROOT

Open = Callable[[], opscope.Session]

SESSIONS, ROUNDS, RUNS = 3, 3, 2  # Fresh sessions for each arm; their rounds; runs in a turn.
QUOTA = 0.25
TOKENS, IMAGE, LINE = (1, 128), (1, 3, 320, 320), (1, 3, 48, 320)


def advice() -> Iterator[Figure]:
    logging.getLogger().setLevel(logging.ERROR)  # The quantiser warns about each tensor.
    cases = (
        (_threads, "minilm.onnx"),
        (_spinning, "minilm.onnx"),
        (_optimization, "ocr_detect.onnx"),
        (_xnnpack, "face_detection.tflite"),
        (_warm_up, "ocr_detect.onnx"),
        (_dynamic, "minilm.onnx"),
        (_static, "ocr_read.onnx"),
    )
    with tempfile.TemporaryDirectory() as folder:
        for case, name in cases:
            if path := find_model(name):
                yield from case(path, Path(folder))
            else:
                yield without_model(f"advice:{case.__name__.replace('_', ' ')}", name)
        before, after = (_open(products.tflite_dense(each)) for each in (np.float32, np.int8))
        yield _paired("float_products", "three dense TFLite layers in int8", before, after)


def _open(model: Path | bytes, threads: int = 1, **options: object) -> Open:
    return partial(opscope.Session, model, threads=threads, options=options)


def _threads(path: Path, folder: Path) -> Iterator[Figure]:
    cpus = max(int(cpus_allowed()), 1)
    what = f"MiniLM, from {4 * cpus} threads to {cpus}"
    arms = _open(path, 4 * cpus), _open(path, cpus)
    # The pause lets the last arm's threads stop spinning.
    yield _paired("too_many_threads", what, *arms, (1, 16), partial(time.sleep, 0.1))


def _optimization(path: Path, folder: Path) -> Iterator[Figure]:
    for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED"):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
        before = _open(path, session_options=options)
        yield _paired("optimization_off", f"detector, from {level}", before, _open(path), IMAGE)


def _xnnpack(path: Path, folder: Path) -> Iterator[Figure]:
    before = _open(path, op_resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    yield _paired("xnnpack_off", "face_detection", before, _open(path))


def _dynamic(path: Path, folder: Path) -> Iterator[Figure]:
    after = _open(products.quantize_dynamic(path, folder / "dynamic.onnx"))
    yield _paired("float_products", "MiniLM, dynamic int8", _open(path), after, TOKENS)


def _static(path: Path, folder: Path) -> Iterator[Figure]:
    source = folder / "prepared.onnx"
    quant_pre_process(path, source, skip_symbolic_shape=True)
    feed = {"x": np.random.default_rng(0).random(LINE, np.float32)}
    signed, unsigned = (
        _open(products.quantize_static(source, folder / f"{name}.onnx", feed, name))
        for name in ("QInt8", "QUInt8")
    )
    yield _paired("float_products", "text reader, static uint8", _open(path), unsigned, LINE)
    yield _paired("float_in_quantized", "text reader, from int8 to uint8", signed, unsigned, LINE)


def _paired(
    rule: str,
    what: str,
    before: Open,
    after: Open,
    shape: Shape | None = None,
    prepare: Callable[[], object] = lambda: None,
) -> Figure:
    shapes = [(None, shape)] if shape else []
    ratios, controls, advised = [], [], []
    for _ in range(SESSIONS):
        with before() as old, before() as twin, after() as new:
            sessions = {"before": old, "control": twin, "after": new}
            arms = {
                name: Arm(partial(each.run, make_inputs(each.inputs, shapes, 0)), prepare)
                for name, each in sessions.items()
            }
            ns = take_turns(arms, ROUNDS, RUNS)
            advised.append((_is_advised(rule, old), _is_advised(rule, new)))
        ratios.append(ns["after"] / ns["before"])
        controls.append(ns["control"] / ns["before"])
    return _figure(rule, what, np.concatenate(ratios), np.concatenate(controls), advised)


def _is_advised(rule: str, session: opscope.Session) -> bool:
    return rule in {each.rule for each in session.profile().advice()}


def _figure(
    rule: str, what: str, ratios: Rounds, controls: Rounds, advised: list[tuple[bool, bool]]
) -> Figure:
    ratio, (before, after) = Estimate.of(ratios), np.sum(advised, axis=0)
    return Figure(
        f"{rule}: {what}",
        f"{ratio.text('.2f')}; advised in {before} of {len(advised)}, and in {after} afterwards",
        Estimate.of(controls).text(".2f"),
        "below 1, and advised only before",
        bool(ratio.high < 1 and before == len(advised) and after == 0),
    )


def _in_processes(rule: str, what: str, rounds: int, *arguments: object) -> Figure:
    """Each arm has a new process in each round, and the arms' order rotates."""
    ratios, controls, advised = [], [], []
    order = ["before", "after", "control"]
    for _ in range(rounds):
        order, ns, rules = [*order[1:], order[0]], {}, {}
        for arm in order:
            command = [sys.executable, "-m", "benchmarks.advice_worker", rule, arm, *arguments]
            printed = subprocess.check_output(list(map(str, command)), cwd=ROOT)
            ns[arm], rules[arm] = json.loads(printed)
        ratios.append(ns["after"] / ns["before"])
        controls.append(ns["control"] / ns["before"])
        advised.append((rule in rules["before"], rule in rules["after"]))
    return _figure(rule, what, np.array(ratios), np.array(controls), advised)


def _warm_up(path: Path, folder: Path) -> Iterator[Figure]:
    yield _in_processes("faults_on_new_sizes", "detector, the first run of larger sizes", 21, path)


def _spinning(path: Path, folder: Path) -> Iterator[Figure]:
    rule, what = "spinning_under_quota", f"MiniLM, 2 threads on {QUOTA} CPU, 30 ms between runs"
    try:
        with _limited_cgroup() as cgroup:
            yield _in_processes(rule, what, 3, path, cgroup)
    except OSError as error:
        yield Figure(f"{rule}: {what}", f"not run: cannot create a cgroup with a quota ({error})")


@contextmanager
def _limited_cgroup() -> Iterator[Path]:
    """Create a cgroup inside this process's own. Only the workers join it."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {name: group.lstrip("/") for _, names, group in lines for name in names.split(",")}
    quota_us = round(QUOTA * 100_000)  # The kernel's default period is 100 ms.
    if "cpu" in own:
        parent, file = Path("/sys/fs/cgroup/cpu", own["cpu"]), "cpu.cfs_quota_us"
    else:
        parent, file = Path("/sys/fs/cgroup", own.get("", "")), "cpu.max"
    cgroup = parent / f"opscope-benchmark-{os.getpid()}"
    cgroup.mkdir()
    try:
        with (cgroup / file).open("r+") as setting:
            setting.write(str(quota_us))
        yield cgroup
    finally:
        cgroup.rmdir()
