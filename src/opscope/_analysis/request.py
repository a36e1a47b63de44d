"""Puts the runs that share a tag or a trace in order of time, across models.

Start at `find_requests`. A model is given by its position in the list of profiles.
docs/requests.md has the rules.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low

import numpy as np

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.find_runs import each_run_once, matching_rows, trace_id_in
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run

NEW_REQUEST_PAUSE_NS = 10 * 10**9
"""If a tag's first model runs again after a pause this long, that starts another request."""
MAX_DIAGNOSED = 16
"""`lost_most` diagnoses at most this many runs from each list in `_shortlist`."""

_NOTABLE_SHARE = 0.02
# The excess of a larger input is work that was asked for. It counts this much as lost time, so that
# a prefill does not hide a stalled step.
_SIZE_WEIGHT = 0.1

Process = tuple[str | None, int]  # A host and a pid.


@dataclass(frozen=True, slots=True)
class RequestRun:
    """One run of a request. `run_of` gives the whole `Run`, which costs more to build."""

    model: int
    table: RunTable  # The model's slow table or its ring.
    row: int
    id: int
    start_ns: int  # From the start of the request.
    duration_ns: int
    gap_ns: int  # The time just before it in which no run of the request was in flight.
    has_failed: bool

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns

    @property
    def over_usual_ns(self) -> int:
        """As in `RunTable.over_usual_ns`."""
        return self.duration_ns - max(int(self.table.usual_ns[self.row]), 0)

    @property
    def process(self) -> Process:
        return self.table.host[self.row], int(self.table.pid[self.row])

    @property
    def thread(self) -> int:
        return int(self.table.thread[self.row])


@dataclass(frozen=True, eq=False)
class Request:
    """Runs with one tag, in the order in which they started.

    It lasts from the start of its first run to the end of its last. What the program did before
    and after that is not recorded.
    """

    tag: str  # Or a trace id.
    started_at_ns: int  # Since the Unix epoch.
    runs: tuple[RequestRun, ...]
    # The models whose rings have overwritten runs from this time, which may have had this tag.
    incomplete_models: tuple[int, ...]

    @cached_property
    def duration_ns(self) -> int:
        return max(run.end_ns for run in self.runs)

    @cached_property
    def outside_ns(self) -> int:
        return sum(run.gap_ns for run in self.runs)

    @property
    def inside_ns(self) -> int:
        """The time in which at least one run was in flight."""
        return self.duration_ns - self.outside_ns

    @property
    def runs_ns(self) -> int:
        """The sum of the runs' durations. It is more than `inside_ns` if runs overlapped."""
        return sum(run.duration_ns for run in self.runs)

    @cached_property
    def hosts(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(run.process[0] for run in self.runs))

    @property
    def may_be_several(self) -> bool:
        """Whether there is a sign that several requests used the tag.

        The signs are that its first model ran again on another thread, after another model, or
        after pauses that add up to more than the runs. One request can do all of that too.
        """
        first = self.runs[0]
        return not _is_one_trace(self.runs) and any(
            run.model == first.model
            and (
                before.model != first.model
                or (run.process, run.thread) != (first.process, first.thread)
                or self.outside_ns > self.inside_ns
            )
            for before, run in itertools.pairwise(self.runs)
        )


def run_of(profiles: Sequence[ProfileData], run: RequestRun) -> Run:
    return run.table.runs(profiles[run.model].operators)[run.row]


def find_requests(
    profiles: Sequence[ProfileData],
    tag: str | None = None,
    *,
    pid: int | None = None,
    session: str | None = None,
) -> list[Request]:
    """Return the requests with this tag or trace id, oldest first.

    If `tag` is None, return all requests. A run that has no tag then goes by its trace id. A tag
    that was used again after a long pause gives several requests.
    """
    trace_id = trace_id_in(tag)
    by_tag: dict[str, list[RequestRun]] = defaultdict(list)
    for model, profile in enumerate(profiles):
        tables = profile.slow_table, profile.run_table
        rows = (matching_rows(table, tag, None, pid, session) for table in tables)
        for table, row in each_run_once(profile, *rows):
            own_tag = table.tag[row]
            name = (own_tag or table.trace_id[row]) if tag in (None, own_tag) else trace_id
            if name is None:
                continue
            start_ns, duration_ns = int(table.started_at_ns[row]), int(table.duration_ns[row])
            has_failed = table.error[row] is not None
            by_tag[name].append(
                RequestRun(
                    model, table, row, int(table.id[row]), start_ns, duration_ns, 0, has_failed
                )
            )
    rings = [_RingStarts(profile) for profile in profiles]
    requests = [
        _request(name, runs, rings) for name, tagged in by_tag.items() for runs in _split(tagged)
    ]
    return sorted(requests, key=lambda request: request.started_at_ns)


def lost_most(
    profiles: Sequence[ProfileData],
    requests: Sequence[Request],
    baselines: Sequence[Baselines],
    run_id: int | None = None,
) -> tuple[RequestRun, Diagnosis]:
    """Return the run of `requests` that exceeds its baseline by most, and why.

    Give a `Baselines` for each model. Only a slow run that lost a notable share of a request's time
    counts. If there is none, the result is a failed run, or else the longest run. With `run_id`,
    only the runs of that id are looked at.
    """
    notable_ns = _NOTABLE_SHARE * median_low(request.inside_ns for request in requests)
    runs = [run for request in requests for run in request.runs if run_id in (None, run.id)]
    found = {
        run: diagnose(profiles[run.model], run_of(profiles, run), baselines[run.model])
        for run in _shortlist(runs)
    }

    def lost_ns(run: RequestRun) -> float:
        compared = found[run].comparison
        if compared is None or not compared.is_slow or compared.excess_ns < notable_ns:
            return 0
        return compared.excess_ns * (_SIZE_WEIGHT if found[run].cause == "larger_input" else 1)

    worst = max(found, key=lambda run: (lost_ns(run), run.duration_ns))
    if not lost_ns(worst) or found[worst].cause == "larger_input":
        worst = next((run for run in found if run.has_failed), worst)
    return worst, found[worst]


def _shortlist(runs: Sequence[RequestRun]) -> list[RequestRun]:
    """A diagnosis takes milliseconds. So first choose by the recorder's running median."""

    def usual_ns(run: RequestRun) -> int:
        return int(run.table.usual_ns[run.row])

    ranked = sorted(runs, key=lambda run: -run.over_usual_ns)
    groups = (
        [run for run in ranked if usual_ns(run) >= 0],
        [run for run in ranked if usual_ns(run) < 0],
        [run for run in ranked if run.has_failed],
        [max(runs, key=lambda run: run.duration_ns)],
    )
    return list(dict.fromkeys(run for group in groups for run in group[:MAX_DIAGNOSED]))


def _is_one_trace(runs: Sequence[RequestRun]) -> bool:
    """A trace id is never used again, so such runs are one request, whatever their pauses."""
    first = runs[0].table.trace_id[runs[0].row]
    return first is not None and all(run.table.trace_id[run.row] == first for run in runs)


def _split(tagged: list[RequestRun]) -> Iterator[list[RequestRun]]:
    """Yield the runs of each request. Their starts still count from the Unix epoch."""
    runs: list[RequestRun] = []
    end_ns = 0
    for run in sorted(tagged, key=lambda run: run.start_ns):
        is_late = run.start_ns - end_ns >= NEW_REQUEST_PAUSE_NS
        if runs and run.model == runs[0].model and is_late and not _is_one_trace([runs[-1], run]):
            yield runs
            runs = []
        runs.append(run)
        end_ns = max(end_ns, run.end_ns)
    yield runs


def _request(tag: str, dated: list[RequestRun], rings: Sequence["_RingStarts"]) -> Request:
    origin_ns = end_ns = dated[0].start_ns
    runs = []
    for run in dated:
        gap_ns = max(run.start_ns - end_ns, 0)
        runs.append(replace(run, start_ns=run.start_ns - origin_ns, gap_ns=gap_ns))
        end_ns = max(end_ns, run.end_ns)
    # An overwritten run of the request may have come about one step before the first that is left.
    since_ns = origin_ns - max(run.gap_ns + run.duration_ns for run in runs)
    incomplete = (at for at, ring in enumerate(rings) if ring.has_lost(since_ns, runs))
    return Request(tag, origin_ns, tuple(runs), tuple(incomplete))


class _RingStarts:
    """Knows how far back a model's rings reach. Each session has a ring of its own."""

    def __init__(self, profile: ProfileData) -> None:
        self._profile = profile

    def has_lost(self, since_ns: int, runs: Sequence[RequestRun]) -> bool:
        """Whether the processes of `runs` may have lost runs from `since_ns` or later."""
        if not self._profile.overwritten_runs:
            return False
        kept = {run.process for run in runs if run.table is self._profile.slow_table and run.id}
        if kept - {process for process, _ in self._oldest}:
            return True  # Only slow runs are left of a process.
        processes = {run.process for run in runs}
        own = [oldest for (process, _), oldest in self._oldest.items() if process in processes]
        if own:
            return any(run_id > 1 and start_ns >= since_ns for start_ns, run_id in own)
        # A later process may have taken over the ring, and overwritten all of their runs.
        return all(start_ns >= since_ns for start_ns, _ in self._oldest.values())

    @cached_property
    def _oldest(self) -> dict[tuple[Process, str | None], tuple[int, int]]:
        """The start and the id of each session's oldest run in the ring."""
        ring = self._profile.run_table
        sessions = list(
            zip(zip(ring.host, ring.pid.tolist(), strict=True), ring.session_id, strict=True)
        )
        rows = np.argsort(ring.started_at_ns, kind="stable")[::-1].tolist()
        oldest = {sessions[row]: row for row in rows}
        return {key: (int(ring.started_at_ns[at]), int(ring.id[at])) for key, at in oldest.items()}
