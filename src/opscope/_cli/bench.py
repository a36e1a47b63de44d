"""`opscope bench MODEL`"""

import argparse
import importlib
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from opscope._api.profile import data_of
from opscope._backends import BACKENDS
from opscope._backends.model_file import ENGINE, read_model
from opscope._capture.levels import ASKED_FOR
from opscope._capture.settings import Recording
from opscope._cli.bench_inputs import make_inputs, parse_shape, read_inputs, shapes_in
from opscope._cli.numbers import number
from opscope._cli.writing import check_output
from opscope._importers import onnxruntime
from opscope._importers.building import slowest
from opscope._loading import opened
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._session import Session
from opscope._storage.json_writer import save
from opscope._text.summary import summary

HELP = "run a model and print its profile"
DEFAULT_RUNS = 100
DEVICE_SAMPLE_EVERY = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    count = number(int, 1, "a whole number above 0")
    count_or_zero = number(int, 0, "a whole number from 0 up")
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx, .ort, .tflite or .engine file")
    add("-o", "--output", metavar="FILE", help="also save the profile, as JSON")
    add("--backend", choices=list(BACKENDS), help="by default, told from the file's content")
    add("--signature", metavar="KEY", help="which of a TFLite model's signatures to run")
    add("--threads", type=count, metavar="N", help="how many the runtime may use in a run")
    add("--warmup", type=count_or_zero, default=5, metavar="N", help="runs left out (default: 5)")
    add("--seed", type=count_or_zero, default=0, metavar="N", help="of made-up inputs (default: 0)")

    inputs = parser.add_mutually_exclusive_group().add_argument
    inputs("--inputs", metavar="FILE", help="an .npz file with an array for each input")
    inputs(
        "--shape",
        type=parse_shape,
        action="append",
        default=[],
        metavar="[NAME=]1,16",
        help="an input's shape, or without a name every input's that has a free dimension; "
        "may be repeated (by default, a free dimension is 1)",
    )

    length = parser.add_mutually_exclusive_group().add_argument
    length("--runs", type=count, metavar="N", help=f"how many to measure (default: {DEFAULT_RUNS})")
    length("--seconds", type=number(float, 1e-9, "a number above 0"), help="or for how long")


def _progress_of_runs(args: argparse.Namespace) -> Iterator[float]:
    """Yields the share that is done, once for each run to make."""
    if args.seconds is None:
        runs = args.runs or DEFAULT_RUNS
        yield from (done / runs for done in range(runs))
        return
    start = time.monotonic()
    yield 0
    shares = ((time.monotonic() - start) / args.seconds for _ in itertools.count())
    yield from itertools.takewhile(lambda share: share < 1, shares)


def _repeat(label: str, shares: Iterator[float], run: Callable[[], object]) -> None:
    console = Console(stderr=True)
    # Redrawn between runs, since a thread of its own would draw during them.
    with Progress(
        console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(label, total=1)
        redraw_at = 0.0
        for share in shares:
            if time.monotonic() >= redraw_at:
                progress.update(task, completed=share, refresh=True)
                redraw_at = time.monotonic() + 0.2
            run()


def _measure(session: Session, args: argparse.Namespace) -> ProfileData:
    if args.inputs is None:
        feed = make_inputs(session.inputs, args.shape, args.seed)
    else:
        feed = read_inputs(args.inputs, session.inputs)
    warmup = (done / args.warmup for done in range(args.warmup))
    _repeat("Warming up", warmup, lambda: session.run(feed))
    session.recorder.clear()
    _repeat("Measuring", _progress_of_runs(args), lambda: session.run(feed))
    return data_of(session.profile())


def _measure_with_its_profiler(args: argparse.Namespace, reason: str) -> ProfileData:
    """ONNX Runtime's own profiler cannot serve a live session, but this one is ours."""
    session_options = importlib.import_module("onnxruntime").SessionOptions()
    session_options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        session_options.profile_file_prefix = str(Path(folder, "profile"))
        with Session(
            args.model,
            backend="onnxruntime",
            threads=args.threads,
            options={"session_options": session_options},
            recording=Recording(capture="runs"),
        ) as session:
            recorded = replace(_measure(session, args), capture_reason=reason)
        (trace,) = Path(folder).iterdir()  # Written as the session closed.
        with opened(trace) as source:
            return _joined(recorded, onnxruntime.read_profile(source, args.warmup), args.warmup)


def _joined(recorded: ProfileData, traced: ProfileData, warmup: int) -> ProfileData:
    """The runtime stops at a million events, so its trace may hold only the earlier runs."""
    ours, theirs = recorded.run_table, traced.run_table
    # The trace's clock starts with the session, so the last run that we recorded anchors it.
    origin_ns = ours.started_at_ns[-1] - theirs.started_at_ns[-1]
    runs = replace(
        theirs,
        id=frozen(theirs.id + warmup),
        started_at_ns=frozen(theirs.started_at_ns + origin_ns),
        is_dated=True,
        host=(ours.host[-1],) * len(theirs.id),
        input_shapes=(ours.input_shapes[-1],) * len(theirs.id),
    )
    return replace(
        traced,
        model=recorded.model,
        environment=recorded.environment,
        load_ns=recorded.load_ns,
        capture_reason=f"from ONNX Runtime's own profiler, as {recorded.capture_reason}",
        first_run_ns=recorded.first_run_ns,
        run_table=runs,
        slow_table=slowest(runs),
    )


def _options(args: argparse.Namespace) -> dict[str, Any]:
    options = {} if args.signature is None else {"signature": args.signature}
    if args.backend == "tensorrt" and read_model(args.model).format != ENGINE:
        # The engine is built for just the shapes that it will be given.
        shapes = dict(args.shape) if args.inputs is None else shapes_in(args.inputs)
        options |= {"shapes": shapes, "free_dimensions": 1}
    return options


def _recording(args: argparse.Namespace) -> Recording:
    """At TensorRT's own rate, a short benchmark would have the layers of one run, or of none."""
    is_tensorrt = read_model(args.model).backend(args.backend) == "tensorrt"
    if is_tensorrt and not os.environ.get("OPSCOPE_SAMPLE_EVERY"):
        return Recording(sample_every=min(DEVICE_SAMPLE_EVERY, args.runs or DEFAULT_RUNS))
    return Recording()


def run(args: argparse.Namespace) -> int:
    if args.output is not None:
        check_output(args.output, [args.model, args.inputs])
    with Session(
        args.model,
        backend=args.backend,
        threads=args.threads,
        options=_options(args),
        recording=_recording(args),
    ) as session:
        profile = data_of(session.profile())
        lacks_hook = (profile.backend, profile.capture) == ("onnxruntime", "runs")
        if lacks_hook and profile.capture_reason != ASKED_FOR:
            session.close()
            profile = _measure_with_its_profiler(args, profile.capture_reason)
        else:
            profile = _measure(session, args)
    if args.output is not None:
        save(profile, args.output)
    print(summary(profile))
    return 0
