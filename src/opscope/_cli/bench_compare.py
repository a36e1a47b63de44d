"""`opscope bench` with several arms: decides how long to measure, and prints the result."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

from opscope._capture.settings import Recording
from opscope._cli.bench_arms import RUNS_ONLY, Arm
from opscope._cli.bench_change import change_between
from opscope._cli.bench_peak import with_peak
from opscope._cli.bench_progress import progress_bar
from opscope._cli.bench_rounds import Length, Measured, measure_new_sessions
from opscope._cli.bench_shapes import warn_of_replaced_shapes
from opscope._cli.bench_table import Changes, comparison, name_of
from opscope._cli.diff import EXIT_REGRESSION
from opscope._profile.merge import merge
from opscope._text.layout import paragraph
from opscope._text.summary import summary

DEFAULT_SECONDS = 1.0
# The sessions of each arm. Noise is estimated from them, so comparing models needs more.
SWEEP_SESSIONS, COMPARISON_SESSIONS, MAX_SESSIONS = 3, 8, 32
_MIN_ROUNDS = 3


def compare(
    arms: Sequence[Arm], args: argparse.Namespace, recording: Callable[[Arm], Recording]
) -> int:
    """Measure the arms, print the result, and return the exit status."""
    wants_summaries, limit = args.brief or args.all, args.fail_above
    # Timing the operators costs more in a model that has more of them, so it is off by default.
    measured = _measure(arms, args, recording if wants_summaries else lambda _: RUNS_ONLY)
    warn_of_replaced_shapes([each.specs for each in measured], args.shape)
    if wants_summaries:
        for each in measured:
            print(paragraph(f"== {name_of(each)} =="), end="\n\n")
            print(summary(with_peak(merge(each.profiles)), args.brief), end="\n\n\n")
    changes = _changes(measured)
    print(comparison(measured, changes, limit))
    verdicts = [change.verdict(limit) for _, change in changes.values() if limit is not None]
    return EXIT_REGRESSION if "failed" in verdicts else 0


def _measure(
    arms: Sequence[Arm], args: argparse.Namespace, recording: Callable[[Arm], Recording]
) -> list[Measured]:
    measured = [Measured(arm) for arm in arms]
    lengths = _lengths(args)
    with progress_bar("Measuring") as show:
        for done, length in enumerate(lengths):
            progress = partial(show, done / len(lengths))
            measure_new_sessions(measured, length, args.warmup, recording, progress)
    if args.fail_above is None or args.runs or args.seconds:
        return measured
    with progress_bar("Measuring more, because of noise") as show:
        for done in range(len(lengths), MAX_SESSIONS):
            changes = _changes(measured).values()
            if all(change.is_clear_of(args.fail_above) for _, change in changes):
                break
            progress = partial(show, done / MAX_SESSIONS)
            measure_new_sessions(measured, lengths[0], args.warmup, recording, progress)
    return measured


def _lengths(args: argparse.Namespace) -> list[Length]:
    """Divide `--runs` or `--seconds` among an arm's sessions."""
    sessions = SWEEP_SESSIONS
    if args.others:
        # Longer sessions do not lessen the differences between sessions. More sessions do.
        factor = max((args.seconds or 0) / DEFAULT_SECONDS, 1)
        sessions = int(min(COMPARISON_SESSIONS * factor, MAX_SESSIONS))
    if args.runs:
        shares = ((args.runs + at) // sessions for at in range(sessions))
        return [Length(runs, 0, _MIN_ROUNDS) for runs in shares if runs]
    if args.seconds:
        return [Length(None, args.seconds / sessions, 1)] * sessions
    return [Length(None, DEFAULT_SECONDS / sessions, _MIN_ROUNDS)] * sessions


def _changes(measured: Sequence[Measured]) -> Changes:
    by_arm = {each.arm: each for each in measured}
    pairs = ((by_arm[each.arm.reference], each) for each in measured if each.arm.reference)
    return {each: (reference, change_between(reference, each)) for reference, each in pairs}
