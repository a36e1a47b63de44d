"""A slot that lives through hours in no time, and whose runs a test knows."""

import argparse
from dataclasses import dataclass, replace
from itertools import groupby

from opscope._api.profile import data_of
from opscope._cli.reading import add_source, read_source
from opscope._profile.history import MINUTE_NS, MinuteRow, Subsets
from opscope._profile.origins import Origin
from opscope._profile.runs import utc_time
from opscope._profile.window import Reach
from opscope._saves import writer
from opscope._saves.parts import ProfilePart
from tests.profiles import RunRow, frozen, make_profile, operator, stats_of

START = 29_453_760  # The minute of 2026-01-01T00:00Z.
NAMES = ("first", "second")


def at(minute):
    """A minute after START, as a command takes it."""
    return f"{utc_time((START + minute) * MINUTE_NS):%Y-%m-%dT%H:%M}"


@dataclass(frozen=True)
class Made:
    id: int
    minute: int
    ns: int
    has_failed: bool

    @property
    def operator_ns(self):
        return self.ns // 2, self.ns // 4


class Slot:
    def __init__(self, name, history=10, ring=5, order=(0, 1)):
        self.name, self.history, self.ring, self.order = name, history, ring, order
        self.made, self.cleared = [], 0

    def run(self, minute, ns=4000, has_failed=False):
        self.made.append(Made(len(self.made) + 1, minute, ns, has_failed))

    def clear(self):
        self.cleared = len(self.made)

    def profile(self):
        """Its slow runs are the two longest of the latest ten."""
        made = self.made[self.cleared :]
        minutes = [self._minute(list(runs)) for _, runs in groupby(made, lambda run: run.minute)]
        minutes = minutes[-self.history :]
        slow = sorted(sorted(made[-10:], key=lambda run: run.ns)[-2:], key=lambda run: run.id)
        latency = stats_of(run.ns for run in made)
        return make_profile(
            [operator(NAMES[k], samples_ns=[r.operator_ns[k] for r in made]) for k in self.order],
            list(map(self._row, made[-self.ring :])),
            list(map(self._row, slow)),
            latency=latency,
            overwritten_runs=max(len(made) - self.ring, 0),
            failed_runs=sum(run.has_failed for run in made),
            timed_runs=latency.count,
            timed_ns=latency.total_ns,
            minutes=tuple(minutes),
            origins=(Origin(self.name, None, len(self.made), self.cleared),),
            reach=Reach(START + self.made[0].minute, minutes[0].number - 1),
        )

    def _row(self, run):
        return RunRow(
            run.ns,
            [(place, None, run.operator_ns[k]) for place, k in enumerate(self.order)],
            id=run.id,
            started_at_ns=(START + run.minute) * MINUTE_NS + run.id * 10**6,
            tag=f"{self.name}-{run.id}",
            session_id=self.name,
            error="failed" if run.has_failed else None,
            usual_ns=1000,
        )

    def _minute(self, runs):
        latency, failed = stats_of(run.ns for run in runs), sum(run.has_failed for run in runs)
        return MinuteRow(
            START + runs[0].minute,
            latency,
            frozen([len(runs)] * 2),
            frozen([sum(run.operator_ns[k] for run in runs) for k in self.order]),
            subsets=Subsets(failed, len(runs), 0, 0, latency.total_ns),
        )


def saved(*profiles):
    return b"".join(writer.encode((ProfilePart(data_of(each)), False) for each in profiles))


def save(path, *slots):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(saved(*(each.profile() for each in slots)))
    return path


def read(path, *options):
    """The one model that a command would read."""
    parser = argparse.ArgumentParser()
    add_source(parser)
    (profile,) = read_source(parser.parse_args([str(path), *options]))
    return profile


def as_of_0_2_0(profile):
    data = data_of(profile)
    minutes = tuple(replace(row, subsets=None) for row in data.minutes)
    return type(profile)(replace(data, minutes=minutes, origins=(), reach=None))
