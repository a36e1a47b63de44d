"""Lays out the kept runs as spans on tracks, for the formats that show a timeline.

Trace viewers need the spans of one track to nest properly. So a span that partly overlaps another
span is moved to an extra track.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from opscope._export.kept import KeptRun, KeptTables, kept_runs
from opscope._export.models import Models, labelled
from opscope._profile.operator import Operator
from opscope._profile.runs import Run, is_abandoned

UNMEASURED = "starts not measured"
_PAST_REAL_IDS = 2**22  # Linux's limit for process and thread ids. Invented ids are above it.


@dataclass(slots=True)
class Span:
    """One bar of a timeline: an event, or a whole run if `operator` is None.

    `start_ns` has the same origin as `KeptRun.started_ns`. It does not count from the run's start.
    """

    kept: KeptRun
    operator: Operator | None
    start_ns: int
    duration_ns: int
    is_start_measured: bool
    children: list["Span"] = field(default_factory=list)

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns

    @property
    def name(self) -> str:
        if self.operator is not None:
            return self.operator.name
        run = self.kept.run
        kinds = {
            "abandoned run": is_abandoned(run),
            "failed run": run.error is not None,
            "slow run": self.kept.is_slow,
        }
        kind = next((kind for kind, holds in kinds.items() if holds), "run")
        return labelled(self.kept.model, kind if run.tag is None else f"{kind} {run.tag}")

    def try_add_child(self, span: "Span") -> bool:
        """Add `span` as a child if it fits after the last child. Return whether it was added."""
        free_from_ns = self.children[-1].end_ns if self.children else self.start_ns
        if fits := free_from_ns <= span.start_ns and span.end_ns <= self.end_ns:
            self.children.append(span)
        return fits


@dataclass
class Track:
    """One row of a timeline, with spans of one thread or of that thread's device.

    A thread's main track has `overlap_level` 0. Spans that do not fit there go to tracks with
    higher levels.
    """

    host: str | None
    pid: int | None
    thread: int | None
    is_device: bool
    overlap_level: int
    spans: list[Span] = field(default_factory=list)
    has_unmeasured_starts: bool = False

    @property
    def process_name(self) -> str:
        process = "unknown process" if self.pid is None else f"process {self.pid}"
        return process if self.host is None else f"{process} on {self.host}"

    @property
    def name(self) -> str:
        name = "unknown thread" if self.thread is None else f"thread {self.thread}"
        if self.is_device:
            name += ", device"
        if self.overlap_level:
            name += f", overlapping {self.overlap_level}"
        return f"{name} ({UNMEASURED})" if self.has_unmeasured_starts else name


def lay_out(models: Models, tables: KeptTables, notes: list[str]) -> list[Track]:
    """Return the tracks. The models that one thread ran share that thread's tracks."""
    layout = _Layout()
    for kept in kept_runs(models, tables):
        layout.add(kept)
    tracks = list(itertools.chain(*layout.tracks.values()))
    if not all(profile.run_table.is_dated for profile, _ in tables):
        notes.append("The source does not tell the wall clock, so times count from its own origin.")
    if any(track.has_unmeasured_starts for track in tracks):
        notes.append("What has a duration but no measured start is laid end to end, in order.")
    if any(track.overlap_level for track in tracks):
        notes.append("What overlaps is on further tracks of its run's thread, wherever it ran.")
    return tracks


def numbered(tracks: list[Track]) -> Iterator[tuple[int, int, Track]]:
    """Yield each track as (pid, tid, track).

    The real ids are used where possible. An id that is unknown or already taken is replaced by an
    invented id.
    """
    pids = _distinct_ids(((each.host, each.pid), each.pid) for each in tracks)
    tids = _distinct_ids(enumerate(each.thread for each in tracks))
    for at, track in enumerate(tracks):
        yield pids[track.host, track.pid], tids[at], track


def _distinct_ids(preferred_ids: Iterable[tuple[Hashable, int | None]]) -> dict[Hashable, int]:
    wanted = dict(preferred_ids)
    free = set(filter(None, wanted.values()))
    spare = itertools.count(max([_PAST_REAL_IDS, *free]) + 1)
    ids = {}
    for key, preferred in wanted.items():
        ids[key] = preferred if preferred in free else next(spare)
        free.discard(ids[key])
    return ids


class _Layout:
    def __init__(self) -> None:
        self.tracks: dict[Hashable, list[Track]] = defaultdict(list)
        # For each owner in `tracks`, a heap of (end time, overlap level) for its extra tracks.
        self._ends: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._end_ns = 0

    def add(self, kept: KeptRun) -> None:
        run, is_measured = kept.run, kept.started_ns is not None
        origin_ns = self._end_ns if kept.started_ns is None else kept.started_ns
        whole = Span(kept, None, origin_ns, run.duration_ns, is_measured)
        self._end_ns = whole.end_ns
        placed = [(whole, self._place(run, whole, is_device=False))]
        # For each span in `placed`, the start to give to its next child that has no measured start.
        next_ns = [origin_ns]
        for event in kept.events:
            at = 0 if event.parent is None else event.parent + 1
            parent, track = placed[at]
            start_ns = next_ns[at] if event.start_ns is None else origin_ns + event.start_ns
            span = Span(
                kept, event.operator, start_ns, event.duration_ns, event.start_ns is not None
            )
            is_device = event.operator.timed_on == "device"
            if is_device == track.is_device and parent.try_add_child(span):
                track.has_unmeasured_starts |= not span.is_start_measured
            else:
                track = self._place(run, span, is_device)
            placed.append((span, track))
            next_ns[at] = span.end_ns
            next_ns.append(start_ns)

    def _place(self, run: Run, span: Span, is_device: bool) -> Track:
        """Put a span on a track of the run's thread that is free by then, or on a new track."""
        owner = run.host, run.pid, run.thread, is_device
        tracks, ends = self.tracks[owner], self._ends[owner]
        if tracks and tracks[0].spans[-1].end_ns <= span.start_ns:
            track = tracks[0]
        elif ends and ends[0][0] <= span.start_ns:
            track = tracks[heapq.heappop(ends)[1]]
        else:
            tracks.append(track := Track(*owner, overlap_level=len(tracks)))
        if track.overlap_level:
            heapq.heappush(ends, (span.end_ns, track.overlap_level))
        track.spans.append(span)
        track.has_unmeasured_starts |= not span.is_start_measured
        return track
