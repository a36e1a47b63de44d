"""What the soak does to one runtime, and the counts that must come of it."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import opscope
from opscope._folder.reader import read_status
from tests.backends_under_test import CHAIN, X, Y, loop_inputs, model_nodes, operator_named
from tests.support import assert_sound

_TRIPS = (1, 4, 9)  # A thread for each, on each of the two lasting sessions.
_BODY = ["halved", "raised"]
_PAUSE_S, _BURST = 0.1, 20


def _check_snapshot(profile):
    """Whatever was going on when it was taken, it stands at the end of one run."""
    assert profile.capture == "native", profile.capture_reason
    assert_sound(profile)
    count, ids = profile.latency.count, [run.id for run in profile.runs]
    assert len(ids) + profile.overwritten_runs == count
    assert all(later == earlier + 1 for earlier, later in itertools.pairwise(ids))
    assert {op.time.count for op in profile.operators if not op.parent} <= {count}
    # The ring here is so small that the slow runs' spare events can run out.
    for run in (*profile.runs, *(run for run in profile.slow_runs if not run.truncated)):
        body = [name for name in model_nodes(run.events) if name in _BODY]
        assert body == _BODY * int(run.tag), run


class Workload:
    """One session is never cleared, one is cleared as it runs, and others come and go."""

    def __init__(self, backend, folder):
        self.backend, self.counts = backend, Counter()
        self._folder, self._lock = folder / backend.name, threading.Lock()
        self._steady = self._session("steady", "loop", directory=self._folder)
        self._cleared = self._session("cleared", "loop")

    def jobs(self):
        """Each takes the event that ends the round, and has a thread to itself."""
        for name, session in (("steady", self._steady), ("cleared", self._cleared)):
            for trips in _TRIPS:
                yield lambda stop, each=(name, session, trips): self._run(stop, *each)
        yield from (self._take_snapshots, self._clear, self._come_and_go)

    def check_at_rest(self):
        counts = self.counts
        folder = {each.model.name: each for each in opscope.load_all(self._folder)}
        for steady in (self._steady.profile(), folder["steady"]):
            _check_snapshot(steady)
            assert steady.latency.count == steady.runs[-1].id == counts["steady"]
            assert operator_named(steady, "halved").time.count == counts["steady trips"]
            assert steady.latency._bucket_counts.sum() == counts["steady"]
        assert folder["passing"].latency.count == counts["passing in the folder"]
        (passing,) = [each for each in read_status(self._folder) if each.model.name == "passing"]
        assert passing.counters.failed_runs == counts["failed in the folder"]

        self._cleared.recorder.clear()
        self._one_run("cleared", self._cleared, 2)
        cleared = self._cleared.profile()
        assert (cleared.latency.count, cleared.runs[0].id) == (1, counts["cleared"])
        assert operator_named(cleared, "halved").time.count == 2

    def _session(self, name, model, **recording):
        return self.backend.session(model, name=name, buffer_events=2048, **recording)

    def _count(self, amounts):
        with self._lock:
            self.counts.update(amounts)

    def _one_run(self, name, session, trips):
        with opscope.tag(str(trips)):
            assert session.run(loop_inputs(trips))["y"][0] == 2 - 2 ** (1 - trips)
        self._count({"runs": 1, name: 1, f"{name} trips": trips})

    def _run(self, stop, name, session, trips):
        # In bursts, or these threads would leave the other jobs little time.
        while not stop.wait(_PAUSE_S / trips):
            for _ in range(_BURST):
                self._one_run(name, session, trips)

    def _take_snapshots(self, stop):
        while not stop.wait(_PAUSE_S):
            least = self.counts["steady"]
            steady = self._steady.profile()
            (seen,) = [each for each in read_status(self._folder) if each.model.name == "steady"]
            most = self.counts["steady"] + len(_TRIPS)
            assert least <= steady.latency.count <= seen.counters.latency.count <= most
            _check_snapshot(steady)
            _check_snapshot(self._cleared.profile())
            assert steady.summary() and steady.to_json()
            self._count({"snapshots": 3})

    def _clear(self, stop):
        while not stop.wait(_PAUSE_S):
            self._cleared.recorder.clear()
            self._count({"clears": 1})

    def _come_and_go(self, stop):
        while True:
            self._pass_with_failures()
            self._pass_with_threads()
            self._count({"sessions": 2})
            if stop.is_set():
                return

    def _pass_with_failures(self):
        """It is closed, and a later one takes its file over."""
        with self._session("passing", "lookup", directory=self._folder) as session:
            for _ in range(3):
                session.run(np.int64([0, 3]))
            try:
                session.run(np.int64([99]))
            except opscope.OpscopeError:
                self._count({"failed in the folder": 1})
            assert [run.error is None for run in session.profile().runs] == [True] * 3 + [False]
        self._count({"runs": 4, "passing in the folder": 4})

    def _pass_with_threads(self):
        """It meets several shapes on threads that then end, and is dropped without being closed."""
        session = self._session("dropped", "chain")

        def run(rows):
            assert (session.run(np.repeat(X, rows, axis=0))["y"] == Y).all()

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, range(1, 9)))
        profile = session.profile()
        assert [model_nodes(run.events) for run in profile.runs] == [CHAIN] * 8
        self._count({"runs": 8})
