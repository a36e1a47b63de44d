"""Follows one slot: decides when to read it, and spools what is new in it."""

import time
from collections import Counter

from msgspec.structs import replace

from opscope._folder.pruning import pruning
from opscope._folder.recordings import RecordingContent
from opscope._profile.history import MINUTE_NS
from opscope._ship.minutes import minute_rows
from opscope._ship.progress import Progress
from opscope._ship.runs import KnownShapes, run_rows
from opscope._ship.slot_files import SlotFile
from opscope._ship.slow_runs import keys_of, slow_rows
from opscope._ship.spool import Spool
from opscope._ship.tables import Rows

# A read has a fixed cost. So new runs are read once they fill _FAST_SHARE of the ring, or after
# _WAIT_S. If the rest of the ring will last for at least _MARGIN_S, they may fill _SLOW_SHARE.
_FAST_SHARE, _SLOW_SHARE, _MARGIN_S, _WAIT_S = 0.4, 0.75, 2, 10
# The rest of the spool is for minutes and slow runs, which matter more and take far less.
SPOOL_SHARE_OF_RUNS = 7 / 8
_BASELINE_RUNS = 256  # A slow run is compared with the slot's latest runs.
_NO_RUNS = 1 << 62  # A position that no ring reaches.


class _NotStoredError(Exception):
    """The slot has more than what was stored."""


class Follower:
    def __init__(self, file: SlotFile, spool: Spool, missed: Counter[str]) -> None:
        """Missed runs are added to `missed`, by the name of their model."""
        self.file, self._spool, self._missed = file, spool, missed
        self.slot_id = file.read(_NO_RUNS, status_only=True).slot_id
        self._position = spool.progress(self.slot_id).position
        self._shapes: KnownShapes = {}
        self._runs_read_at = time.monotonic()
        self._minute: int | None = None  # The minute in which `spool_minutes` was last called.
        self._is_idle = False  # Whether that call spooled everything, and no run was read since.
        self.slow_runs_read_at = time.monotonic()

    def poll(self, spool_share: float) -> None:
        """Spool the runs and the minutes that are due. This is cheap if none are."""
        runs, ring_share = self.file.backlog(self._position)
        waited_s = time.monotonic() - self._runs_read_at
        is_fast = waited_s * (1 - ring_share) < _MARGIN_S * ring_share
        is_due = ring_share >= (_FAST_SHARE if is_fast else _SLOW_SHARE) or waited_s >= _WAIT_S
        minute = time.time_ns() // MINUTE_NS
        if minute != self._minute and self._is_idle and not runs:
            self._minute = minute
        elif minute != self._minute:
            self.spool_minutes(with_open=False)
        elif runs and is_due and spool_share < SPOOL_SHARE_OF_RUNS:
            self._spool_runs()

    def _spool_runs(self) -> None:
        progress = self._progress()
        content = self.file.read(progress.position, status_only=True)
        self._add(content, progress, *self._new_runs(content, progress))
        self._is_idle = False

    def spool_minutes(self, *, with_open: bool, is_last: bool = False) -> bool:
        """Spool the new runs and minutes. Return whether nothing was left behind.

        With `is_last`, the runs for which the spool has no room count as missed.
        """
        spool_share = self._spool.share_used()
        if spool_share >= 1:
            return False
        now_ns, before = time.time_ns(), self._progress()
        has_room = spool_share < SPOOL_SHARE_OF_RUNS
        content = self.file.read(before.position if has_room else _NO_RUNS, status_only=False)
        written = content.snapshot.runs_written
        after, runs = self._new_runs(content, before) if has_room or is_last else (before, [])
        missed = after.missed - before.missed
        after, minutes = minute_rows(content, after, now_ns, with_open=with_open)
        self._add(content, before, after, [*runs, *minutes], missed)
        self._minute = after.minute
        self._is_idle = after.counted_runs == after.position == written
        return self._is_idle

    def spool_slow_runs(self) -> bool:
        """Return whether the spool had room."""
        self.slow_runs_read_at = time.monotonic()
        if self._spool.share_used() >= 1:
            return False
        before, content = self._progress(), self.file.read(_NO_RUNS, status_only=True)
        if _has_new_slow_runs(content, before):
            since = max(content.snapshot.runs_written - _BASELINE_RUNS, 0)
            content = self.file.read(since, status_only=False, records_only=False)
            keys, rows = slow_rows(content, before.slow_runs)
            self._add(content, before, replace(before, slow_runs=keys), list(rows))
        return True

    def is_ended(self) -> bool:
        return not self.file.read(_NO_RUNS, status_only=True).is_alive

    def _progress(self) -> Progress:
        progress = self._spool.progress(self.slot_id)
        # An idle slot had no new run at the last look, so its new runs are from `_minute` or later.
        if self._is_idle:
            return replace(progress, minute=self._minute)
        return progress

    def _new_runs(
        self, content: RecordingContent, progress: Progress
    ) -> tuple[Progress, list[Rows]]:
        self._runs_read_at = time.monotonic()
        position = max(content.snapshot.runs_written, progress.position)
        count, rows = run_rows(content, self._shapes)
        missed = progress.missed + position - progress.position - count
        return replace(progress, position=position, missed=missed), list(rows)

    def _add(
        self,
        content: RecordingContent,
        before: Progress,
        after: Progress,
        rows: list[Rows],
        missed: int | None = None,
    ) -> None:
        # An older copy of a slot has the same id, and nothing new.
        if content.snapshot.runs_written >= before.position:
            self._spool.add(self.slot_id, after, rows)
            missed = after.missed - before.missed if missed is None else missed
            self._missed[content.metadata.model.name] += missed
        self._position = after.position

    def prune(self, stored: Progress) -> None:
        """Delete the slot if nobody holds it, and the store has all that is in it."""
        try:
            with pruning(self.file.path) as content:
                if content is not None and (
                    content.slot_id != self.slot_id
                    or content.snapshot.runs_written != stored.counted_runs
                    or _has_new_slow_runs(content, stored)
                ):
                    raise _NotStoredError
        except _NotStoredError:
            pass


def _has_new_slow_runs(content: RecordingContent, progress: Progress) -> bool:
    slow, _ = content.snapshot.kept_runs(content.metadata)
    return not set(keys_of(slow)) <= set(progress.slow_runs)
