"""`merge` of several snapshots of one session."""

import itertools

import pytest

import opscope
from tests.backends_under_test import ONNX, X


def snapshot(session, runs, **options):
    for _ in range(runs):
        session.run(X)
    return session.profile(**options)


@pytest.fixture(params=["in memory", "through JSON"])
def merge(request, tmp_path):
    def through_json(profile):
        profile.save(tmp_path / "profile.json")
        return opscope.load(tmp_path / "profile.json")

    convert = through_json if request.param == "through JSON" else lambda profile: profile
    return lambda *profiles: opscope.merge(map(convert, profiles))


def test_only_the_latest_snapshot_counts(merge):
    session = ONNX.session()
    snapshots = [snapshot(session, runs) for runs in (10, 10, 0)]
    for order in itertools.permutations(snapshots):
        merged = merge(*order)
        for name in ("latency", "operators", "runs", "history", "overwritten_runs"):
            assert getattr(merged, name) == getattr(snapshots[-1], name)
        assert merged.shape_classes == snapshots[-1].shape_classes


def test_a_snapshot_from_before_a_clear_counts_too(merge):
    session = ONNX.session()
    first, second = snapshot(session, 10), snapshot(session, 10)
    session.recorder.clear()
    merged = merge(first, snapshot(session, 3), second, snapshot(session, 30))
    assert (merged.latency.count, len(merged.runs)) == (53, 53)
    assert sum(minute.latency.count for minute in merged.history) == 53


def test_a_running_total_stays_right(merge):
    sessions = ONNX.session(), ONNX.session()
    total = snapshot(sessions[0], 1)
    for _ in range(3):
        total = merge(total, *(snapshot(session, 5) for session in sessions))
    assert (total.latency.count, len(total.runs)) == (31, 31)


def test_runs_that_only_the_earlier_snapshot_has_are_kept(merge):
    session = ONNX.session()
    merged = merge(snapshot(session, 10), snapshot(session, 10, since=10))
    assert (merged.latency.count, [run.id for run in merged.runs]) == (20, [*range(1, 21)])


def test_a_folder_has_the_snapshots_of_its_sessions(merge, folder):
    session = ONNX.session(directory=folder)
    own, earlier = snapshot(session, 4), opscope.load(folder)
    snapshot(session, 4)
    assert merge(own, opscope.load(folder), earlier).latency.count == 8


def test_a_sum_that_cannot_be_taken_apart_gets_a_warning(merge, warnings_logged):
    one, other = ONNX.session(), ONNX.session()
    merge(merge(snapshot(one, 1), snapshot(other, 1)), snapshot(one, 1))
    assert "counted twice" in warnings_logged.pop()
