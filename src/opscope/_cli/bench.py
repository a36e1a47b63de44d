"""`opscope bench MODEL`"""

import argparse
import itertools
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.progress import Progress

from opscope._api.profile import data_of
from opscope._backends.model_file import ModelFile, read_model
from opscope._backends.modules import backend_module
from opscope._capture.levels import ASKED_FOR
from opscope._capture.settings import Recording
from opscope._cli.bench_inputs import make_inputs, parse_shape, read_inputs, shapes_in
from opscope._cli.numbers import number
from opscope._cli.writing import check_output
from opscope._descriptors import BACKENDS, Backend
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
    """Yield once for each run to make. The value is the fraction of the benchmark that is done."""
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
    # Redraw between runs. With `auto_refresh`, rich's own thread would draw during the runs.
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


def _measure_with_own_profiler(
    backend: Backend, args: argparse.Namespace, reason: str
) -> ProfileData:
    def benchmark(options: dict[str, Any]) -> ProfileData:
        with _open_session(backend, args, options, Recording(capture="runs")) as session:
            return replace(_measure(session, args), capture_reason=reason)

    profile: ProfileData = backend_module(backend, "own_profiler").measure(benchmark, args.warmup)
    return profile


def _open_session(
    backend: Backend, args: argparse.Namespace, options: dict[str, Any], recording: Recording
) -> Session:
    return Session(
        args.model, backend=backend.name, threads=args.threads, options=options, recording=recording
    )


def _options(backend: Backend, model: ModelFile, args: argparse.Namespace) -> dict[str, Any]:
    options = {} if args.signature is None else {"signature": args.signature}
    if backend.builds_for_shapes and not (model.format and model.format.is_compiled):
        # Build the model for only the shapes that the benchmark will use.
        shapes = dict(args.shape) if args.inputs is None else shapes_in(args.inputs)
        options |= {"shapes": shapes, "free_dimensions": 1}
    return options


def _recording(backend: Backend, args: argparse.Namespace) -> Recording:
    """Return the Recording for the benchmark, which samples more often than the backend's default.

    At the default rate, a short benchmark might time the operators of only one run, or of no run.
    """
    if backend.default_sample_every > 1 and not os.environ.get("OPSCOPE_SAMPLE_EVERY"):
        return Recording(sample_every=min(DEVICE_SAMPLE_EVERY, args.runs or DEFAULT_RUNS))
    return Recording()


def run(args: argparse.Namespace) -> int:
    if args.output is not None:
        check_output(args.output, [args.model, args.inputs])
    model = read_model(args.model)
    backend = model.backend(args.backend)
    options, recording = _options(backend, model, args), _recording(backend, args)
    with _open_session(backend, args, options, recording) as session:
        profile = data_of(session.profile())
        lacks_hook = profile.capture == "runs" and profile.capture_reason != ASKED_FOR
        if lacks_hook and backend.has_own_profiler:
            session.close()
            profile = _measure_with_own_profiler(backend, args, profile.capture_reason)
        else:
            profile = _measure(session, args)
    if args.output is not None:
        save(profile, args.output)
    print(summary(profile))
    return 0
