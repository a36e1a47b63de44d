"""Measures several arms, which take turns so that a busy machine slows them all alike.

In a round, each arm has one short turn, in a random order. Two sessions of one model can differ by
a few percent for as long as they live, because their memory is placed differently. So after some
rounds all the sessions are closed, and new ones are opened.
"""

import math
import random
import resource
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opscope._api.profile import data_of
from opscope._capture.settings import Recording
from opscope._cli.bench_arms import Arm
from opscope._cli.bench_shapes import Shape
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.tensor_spec import TensorSpec

_TURN_NS = 10_000_000
# A run that is longer than this refills the caches in a small part of its own time.
_LONG_RUN_NS = 50_000_000
# The kernel updates the CPU time of other threads at each tick, which is at most this long.
_TICK_SECONDS = 0.01
_MAX_TICKS_OF_SPINNING = 50
_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


class Turn(NamedTuple):
    """The runs that one arm made in one round."""

    wall_ns: Column
    thread_ns: Column  # Each run's CPU time on the calling thread.
    process_ns: int  # The CPU time of all threads, over the whole turn.
    sleeps: int  # How often the calling thread gave up its CPU to wait for something.


class Length(NamedTuple):
    """How long to measure one session: for exactly `runs` if that is given, or else `seconds`."""

    runs: int | None
    seconds: float
    min_rounds: int


@dataclass(eq=False)
class Measured:
    """All that has been measured of one arm. Each list has an entry for each of its sessions."""

    arm: Arm
    turns: list[list[Turn]] = field(default_factory=list)
    profiles: list[ProfileData] = field(default_factory=list)
    specs: Sequence[TensorSpec] = ()
    shapes: Mapping[str, Shape] = field(default_factory=dict)

    @property
    def all_turns(self) -> list[Turn]:
        return [turn for turns in self.turns for turn in turns]

    @property
    def runs(self) -> int:
        return sum(len(turn.wall_ns) for turn in self.all_turns)

    @property
    def threads(self) -> int | None:
        threads = self.profiles[0].threads
        return self.arm.threads if threads is None else threads


def shapes_of(feed: Mapping[str, Any]) -> dict[str, Shape]:
    return {name: np.shape(value) for name, value in feed.items()}


def measure_new_sessions(
    arms: Sequence[Measured],
    length: Length,
    warmup: int,
    recording: Callable[[Arm], Recording],
    after_round: Callable[[], None],
) -> None:
    """Open one more session for each arm, let the sessions take turns, and close them."""
    with ExitStack() as stack:
        sessions, runners = {}, {}
        for each in _shuffled(arms):
            session = sessions[each] = stack.enter_context(each.arm.open(recording(each.arm)))
            feed = each.arm.feed(session)
            each.specs, each.shapes = session.inputs, shapes_of(feed)
            each.profiles.append(data_of(session.profile()))
            each.turns.append([])
            runners[each] = partial(session.run, feed)
            for _ in range(warmup):
                session.run(feed)
            session.recorder.clear()
        _wait_for_other_threads()
        _take_turns(runners, length, warmup > 0, after_round)
        for each, session in sessions.items():
            each.profiles[-1] = data_of(session.profile())


def _shuffled(arms: Iterable[Measured]) -> list[Measured]:
    order = list(arms)
    random.shuffle(order)
    return order


def _take_turns(
    runners: Mapping[Measured, Callable[[], object]],
    length: Length,
    warms_up: bool,
    after_round: Callable[[], None],
) -> None:
    clock_cost_ns = _clock_cost_ns()
    end_ns = time.perf_counter_ns() + length.seconds * len(runners) * 1e9
    run_ns = dict.fromkeys(runners, _TURN_NS)  # The duration of each arm's latest run.
    rounds, runs_left = 0, length.runs

    def has_time_left() -> bool:
        return rounds < length.min_rounds or time.perf_counter_ns() < end_ns

    while runs_left or (runs_left is None and has_time_left()):
        runs = None
        if length.runs and runs_left:
            # Every arm makes as many runs as the slowest can, so that all end in the same round.
            most = min(runs_left, math.ceil(length.runs / length.min_rounds))
            runs = min(most, math.ceil(_TURN_NS / max(*run_ns.values(), 1)))
            runs_left -= runs
        for each in _shuffled(runners):
            if warms_up and run_ns[each] < _LONG_RUN_NS:
                runners[each]()  # The other arms have taken over the caches since the last turn.
            turn = _turn(runners[each], runs, clock_cost_ns)
            each.turns[-1].append(turn)
            run_ns[each] = int(turn.wall_ns[-1])
            if each.threads != 1 and each.arm.backend.timed_on == "host":
                _wait_for_other_threads()
        rounds += 1
        after_round()


def _turn(run: Callable[[], object], runs: int | None, clock_cost_ns: int) -> Turn:
    """Make `runs` runs. If that is None, run for the length of a turn, and at least once."""
    wall_clock, thread_clock = time.perf_counter_ns, time.thread_time_ns
    wall_ns, thread_ns = [], []
    sleeps, process_start = resource.getrusage(_THIS_THREAD).ru_nvcsw, time.process_time_ns()
    turn_end = wall_clock() + _TURN_NS
    while True:
        thread_start, start = thread_clock(), wall_clock()
        run()
        end, thread_end = wall_clock(), thread_clock()
        wall_ns.append(end - start)
        thread_ns.append(thread_end - thread_start)
        if len(wall_ns) == runs or (runs is None and end >= turn_end):
            break
    process_ns = time.process_time_ns() - process_start
    return Turn(
        np.array(wall_ns, np.int64),
        np.maximum(np.array(thread_ns, np.int64) - clock_cost_ns, 0),
        process_ns,
        resource.getrusage(_THIS_THREAD).ru_nvcsw - sleeps,
    )


def _clock_cost_ns() -> int:
    """Return how much reading the clocks adds to a run's CPU time, beyond its wall time."""
    empty = _turn(lambda: None, 50, 0)
    return max(int(np.median(empty.thread_ns - empty.wall_ns)), 0)


def _wait_for_other_threads() -> None:
    """Wait while other threads of this process use the CPU.

    A runtime's threads spin for a while after a run. They would slow the next arm, and their CPU
    time would be counted as that arm's.
    """
    for _ in range(_MAX_TICKS_OF_SPINNING):
        before_ns = time.process_time_ns() - time.thread_time_ns()
        time.sleep(_TICK_SECONDS)
        used_ns = time.process_time_ns() - time.thread_time_ns() - before_ns
        if used_ns < _TICK_SECONDS * 1e9 / 20:
            return
