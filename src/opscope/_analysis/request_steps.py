"""Groups the runs of a request into a few steps. A run that stands out is a step of its own."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low

from opscope._analysis.request import Request, RequestRun

_MIN_REPEATS = 3  # The fewest runs of one model that are grouped into one step.
# A run or a gap stands out if it is this many times the median of its kind, and if the difference
# is this share of the request.
_LONG_RUN = 3
_LONG_GAP = 5
_NOTABLE_SHARE = 0.03
_MAX_FAILURES_APART = 3
_MAX_SHAPES_COMPARED = 8


@dataclass(frozen=True, slots=True)
class Step:
    """One run, or repeated runs of one model."""

    runs: tuple[RequestRun, ...]
    # Whether its runs alternate with those of the steps next to it that are also marked.
    takes_turns: bool = False

    @property
    def model(self) -> int:
        return self.runs[0].model

    @property
    def start_ns(self) -> int:
        return self.runs[0].start_ns

    @property
    def runs_ns(self) -> int:
        return sum(run.duration_ns for run in self.runs)

    @property
    def median_ns(self) -> int:
        return median_low(run.duration_ns for run in self.runs)

    @property
    def mean_ns(self) -> float:
        return self.runs_ns / len(self.runs)

    @property
    def gaps_ns(self) -> int:
        """The gaps before its runs. Over all steps they add up to the time outside models."""
        return sum(run.gap_ns for run in self.runs)


def steps_of(request: Request, apart: Collection[RequestRun] = ()) -> list[Step]:
    """Return steps that hold each run once, in order of time. A run in `apart` stays alone."""
    alone = {*apart, *_unusual_runs(request)}
    steps: list[Step] = []
    for is_alone, group in itertools.groupby(request.runs, alone.__contains__):
        runs = list(group)
        steps += (Step((run,)) for run in runs) if is_alone else _steps_of_repeats(runs)
    return steps


def _unusual_runs(request: Request) -> Iterator[RequestRun]:
    notable_ns = _NOTABLE_SHARE * request.duration_ns
    for runs in _by_model(request.runs):
        usual_ns = median_low(run.duration_ns for run in runs)
        usual_gap_ns = median_low(run.gap_ns for run in runs)
        long_ns = max(_LONG_RUN * usual_ns, usual_ns + notable_ns)
        long_gap_ns = max(_LONG_GAP * usual_gap_ns, usual_gap_ns + notable_ns)
        yield from (run for run in runs if run.duration_ns > long_ns or run.gap_ns > long_gap_ns)
        yield from [run for run in runs if run.has_failed][:_MAX_FAILURES_APART]
        if _differs_from_the_next(runs):
            yield runs[0]


def _differs_from_the_next(runs: Sequence[RequestRun]) -> bool:
    """Whether the first run differs in a dimension that the next runs share, as a prefill does."""
    first, *others = (
        {
            (name, axis): size
            for name, shape in run.table.input_shapes[run.row].items()
            for axis, size in enumerate(shape)
        }
        for run in runs[: 1 + _MAX_SHAPES_COMPARED]
    )
    return len(others) >= _MIN_REPEATS and any(
        size != first.get(key) and all(other.get(key) == size for other in others)
        for key, size in others[0].items()
    )


def _steps_of_repeats(runs: Sequence[RequestRun]) -> Iterator[Step]:
    turns = [tuple(group) for _, group in itertools.groupby(runs, lambda run: run.model)]
    models = [turn[0].model for turn in turns]
    at = 0
    while at < len(turns):
        end = _end_of_loop(models, at)
        if end is not None:
            looped = [run for turn in turns[at:end] for run in turn]
            yield from (Step(tuple(own), takes_turns=True) for own in _by_model(looped))
        elif len(turns[at]) >= _MIN_REPEATS:
            yield Step(turns[at])
        else:
            yield from (Step((run,)) for run in turns[at])
        at = end or at + 1


def _end_of_loop(models: list[int], start: int) -> int | None:
    """If the models from `start` on take turns in a loop, return the position after the loop."""
    try:
        end = models.index(models[start], start + 1)
    except ValueError:
        return None
    members = set(models[start:end])
    while end < len(models) and models[end] in members:
        end += 1
    return end if models[start:end].count(models[start]) >= _MIN_REPEATS else None


def _by_model(runs: Sequence[RequestRun]) -> list[list[RequestRun]]:
    groups: dict[int, list[RequestRun]] = defaultdict(list)
    for run in runs:
        groups[run.model].append(run)
    return list(groups.values())
