"""The counters of this process's sessions, which outlast those sessions."""

import os
import threading
from collections import deque
from collections.abc import Callable

from opscope._block.snapshot import Snapshot
from opscope._capture.capture import Description
from opscope._capture.sessions import add_watch, live_captures
from opscope._native import Recorder
from opscope._profile.counters import Counters
from opscope._profile.model_info import ModelInfo


class _CounterWatch:
    """Sums counters by model. It keeps the counters of the sessions that end while it exists."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._ended: dict[tuple[ModelInfo, str], Counters] = {}
        # The garbage collector can call `retire` at any point, even while this thread holds a lock.
        # So `retire` must never wait for a lock. It appends to this deque, which needs no lock.
        self._just_ended: deque[tuple[Description, Counters]] = deque()
        self._summing = threading.Lock()

    def retire(self, recorder: Recorder, description: Description) -> None:
        self._reset_after_fork()
        self._just_ended.append((description, _counters_of(recorder, description)))
        if self._summing.acquire(blocking=False):
            try:
                self._sum_ended()
            finally:
                self._summing.release()

    def _reset_after_fork(self) -> None:
        if self._pid != os.getpid():
            self.__init__()  # type: ignore[misc]

    def _sum_ended(self) -> None:
        while self._just_ended:
            _add(self._ended, *self._just_ended.popleft())

    def __call__(self) -> list[tuple[ModelInfo, str, Counters]]:
        self._reset_after_fork()
        # These references keep the sessions alive, so that no session is also counted as ended.
        alive = live_captures()
        with self._summing:
            self._sum_ended()
            totals = dict(self._ended)
        for capture in alive:
            _add(totals, capture.description, _counters_of(capture.recorder, capture.description))
        return [(*key, counters) for key, counters in totals.items()]


def _add(
    totals: dict[tuple[ModelInfo, str], Counters], description: Description, counters: Counters
) -> None:
    key = description.model, description.backend
    totals[key] = totals[key] + counters if key in totals else counters


def _counters_of(recorder: Recorder, description: Description) -> Counters:
    copies = recorder.snapshots(status_only=True)
    first, *more = (Snapshot(copy).counters(description.dimensions) for copy in copies)
    return sum(more, first)


def watch_counters() -> Callable[[], list[tuple[ModelInfo, str, Counters]]]:
    """Return a function that sums counters by model and backend.

    The sums cover the sessions that are alive at each call, and the sessions that end from now on.
    """
    add_watch(watch := _CounterWatch())
    return watch
