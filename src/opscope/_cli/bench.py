"""`opscope bench MODEL...`. One arm is measured here, and several in bench_compare.py."""

import argparse
import itertools
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from opscope._analysis.changes import fraction
from opscope._api.profile import data_of
from opscope._backends.modules import backend_module
from opscope._capture.levels import ASKED_FOR
from opscope._capture.settings import Recording
from opscope._cli.bench_arms import RUNS_ONLY, Arm, arms_of
from opscope._cli.bench_compare import DEFAULT_SECONDS, compare
from opscope._cli.bench_peak import with_peak
from opscope._cli.bench_progress import progress_bar
from opscope._cli.bench_rounds import shapes_of
from opscope._cli.bench_shapes import (
    described,
    parse_dimension,
    parse_shape,
    warn_of_replaced_shapes,
)
from opscope._cli.messages import print_message
from opscope._cli.numbers import number, whole_numbers
from opscope._cli.summary import add_length_options, is_brief
from opscope._cli.writing import check_output
from opscope._descriptors import BACKENDS
from opscope._errors import UsageError
from opscope._profile.data import ProfileData
from opscope._session import Session
from opscope._storage.json_writer import save
from opscope._text.summary import summary

HELP = "run a model and print its profile, or compare models, thread counts and sizes"
DEFAULT_RUNS = 100
DEVICE_SAMPLE_EVERY = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    count = number(int, 1, "a whole number above 0")
    count_or_zero = number(int, 0, "a whole number from 0 up")
    add = parser.add_argument
    add("model", metavar="MODEL", help="an .onnx, .ort, .tflite or .engine file")
    add("others", metavar="MODEL", nargs="*", default=[], help="more, to compare with the first")
    add("-o", "--output", metavar="FILE", help="also save the profile, as JSON")
    add("--backend", choices=list(BACKENDS), help="by default, told from the file's content")
    add("--signature", metavar="KEY", help="which of a TFLite model's signatures to run")
    add(
        "--threads",
        type=whole_numbers(1, "a whole number above 0, or a list such as 1,2,4"),
        metavar="N[,N...]",
        help="how many the runtime may use in a run; each count in a list is measured",
    )
    add(
        "--dim",
        type=parse_dimension,
        action="append",
        default=[],
        metavar="NAME=16[,128...]",
        help="the sizes to measure of a free dimension, by its name in the model or as "
        "INPUT[AXIS]; may be repeated",
    )
    add(
        "--fail-above",
        metavar="N%",
        type=number(fraction, 0, "a percentage such as 10%"),
        help="exit 1 if a model is slower than the first by more than this, and by more than "
        "noise; uses one thread unless --threads is given",
    )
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
    length(
        "--runs",
        type=count,
        metavar="N",
        help=f"how many to measure (default: {DEFAULT_RUNS}; in a table, {DEFAULT_SECONDS:g} "
        "second for each row)",
    )
    length("--seconds", type=number(float, 1e-9, "a number above 0"), help="or for how long")
    add_length_options(parser)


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
    with progress_bar(label) as show:
        for share in shares:
            show(share)
            run()


def _measure(arm: Arm, session: Session, args: argparse.Namespace) -> ProfileData:
    feed = arm.feed(session)
    warmup = (done / args.warmup for done in range(args.warmup))
    _repeat("Warming up", warmup, lambda: session.run(feed))
    session.recorder.clear()
    _repeat("Measuring", _progress_of_runs(args), lambda: session.run(feed))
    warn_of_replaced_shapes([session.inputs], args.shape)
    # Standard output is only the summary, as `opscope summary` prints it from the saved file.
    print_message(f"ran on {described(shapes_of(feed))}")
    return data_of(session.profile())


def _measure_with_own_profiler(arm: Arm, args: argparse.Namespace, reason: str) -> ProfileData:
    def benchmark(options: dict[str, Any]) -> ProfileData:
        with arm.open(RUNS_ONLY, options) as session:
            return replace(_measure(arm, session, args), capture_reason=reason)

    own_profiler = backend_module(arm.backend, "own_profiler")
    profile: ProfileData = own_profiler.measure(benchmark, args.warmup)
    return profile


def _recording(arm: Arm, runs: int | None) -> Recording:
    """Return the Recording for the benchmark, which samples more often than the backend's default.

    At the default rate, a short benchmark might time the operators of only one run, or of no run.
    """
    if arm.backend.default_sample_every > 1 and not os.environ.get("OPSCOPE_SAMPLE_EVERY"):
        return Recording(sample_every=min(DEVICE_SAMPLE_EVERY, runs or DEFAULT_RUNS))
    return Recording()


def _profile_of(arm: Arm, args: argparse.Namespace) -> ProfileData:
    with arm.open(_recording(arm, args.runs)) as session:
        profile = data_of(session.profile())
        lacks_hook = profile.capture == "runs" and profile.capture_reason != ASKED_FOR
        if not (lacks_hook and arm.backend.has_own_profiler):
            return _measure(arm, session, args)
    return _measure_with_own_profiler(arm, args, profile.capture_reason)


def _check(args: argparse.Namespace) -> None:
    if args.dim and args.inputs is not None:
        raise UsageError("--dim sets the sizes of made-up inputs, so it cannot go with --inputs")
    if args.fail_above is not None and not args.others:
        raise UsageError("--fail-above compares models: give the old one, and then the new one")
    if args.output is not None:
        lists = [args.threads or (), *(sizes for _, sizes in args.dim)]
        if args.others or any(len(values) > 1 for values in lists):
            raise UsageError(
                "-o saves one profile: give one model, one thread count and one size for each --dim"
            )
        check_output(args.output, [args.model, args.inputs])


def run(args: argparse.Namespace) -> int:
    _check(args)
    arms = arms_of(args)
    if len(arms) > 1:
        return compare(arms, args, partial(_recording, runs=args.runs))
    profile = with_peak(_profile_of(arms[0], args))
    if args.output is not None:
        save(profile, args.output)
    print(summary(profile, is_brief(args)))
    return 0
