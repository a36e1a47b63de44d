"""Measures differences of well under one percent on a noisy machine.

The arms take turns in one process, in short rounds and a new order each round. A figure is the
median of the rounds' differences, so slow drift cancels and a disturbed round does not count.
"""

import gc
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.figures import Figure

Rounds = NDArray[np.float64]


@dataclass(frozen=True)
class Arm:
    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None  # Before each of its turns, and not timed.
    runs: int | None = None  # In a turn, if not the same as the others.


@dataclass(frozen=True)
class Estimate:
    """A value, with its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Rounds) -> "Estimate":
        """The median."""
        resampled = np.random.default_rng(0).choice(samples, (2000, len(samples)))
        low, high = np.percentile(np.median(resampled, axis=1), [2.5, 97.5])
        return cls(float(np.median(samples)), float(low), float(high))

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)

    def text(self, form: str) -> str:
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


def judged(name: str, measured: Rounds, control: Rounds, form: str, limit: float) -> Figure:
    """A figure counts only if its control, which should be zero, is within half of its limit."""
    estimate, noise = Estimate.of(measured), Estimate.of(control)
    holds = estimate.value <= limit and abs(noise.value) <= limit / 2
    return Figure(name, estimate.text(form), noise.text(form), f"{limit:{form}}", holds)


def take_turns(arms: Mapping[str, Arm], rounds: int, runs: int) -> dict[str, Rounds]:
    """For each arm, the mean nanoseconds of a run in each round."""
    results = {name: np.empty(rounds) for name in arms}
    for number, name, run, count in turns(arms, rounds, runs):
        start = time.perf_counter_ns()
        for _ in range(count):
            run()
        results[name][number] = (time.perf_counter_ns() - start) / count
    return results


def time_each_run(arms: Mapping[str, Arm], rounds: int, runs: int) -> dict[str, Rounds]:
    """For each arm, a row for each round with the nanoseconds of each of its runs."""
    results = {name: np.empty((rounds, runs)) for name in arms}
    clock, times = time.perf_counter_ns, [0] * runs
    for number, name, run, _ in turns(arms, rounds, runs):
        for at in range(runs):
            start = clock()
            run()
            times[at] = clock() - start
        results[name][number] = times
    return results


def warm_up_runs(runs: int) -> int:
    """How many go untimed before a turn of `runs`, until the caches hold its arm's data."""
    return max(1, runs // 4)


def turns(
    arms: Mapping[str, Arm], rounds: int, runs: int
) -> Iterator[tuple[int, str, Callable[[], object], int]]:
    """The round, arm, run and count of each turn, once its arm is ready to be timed."""
    order, chance = list(arms), random.Random(0)
    gc.disable()
    try:
        for number in range(rounds):
            chance.shuffle(order)
            for name in order:
                arm = arms[name]
                count = arm.runs or runs
                arm.prepare()
                for _ in range(warm_up_runs(count)):
                    arm.run()
                yield number, name, arm.run, count
    finally:
        gc.enable()
