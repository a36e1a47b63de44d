from dataclasses import FrozenInstanceError
from datetime import datetime, timezone

import pytest

from opscope._api.profile import data_of
from opscope._profile import run_table
from tests.profiles import RunRow, loop_profile, make_profile, operator


def test_own_times_and_the_remainder_add_up_to_the_runs():
    profile = loop_profile()
    assert [each.self_ns for each in profile.operators] == [10000, 2000, 4000]
    assert profile.remainder_ns == 4000
    assert profile.latency.total_ns == 20000
    assert profile.operators[2].parent is profile.operators[1]


def test_the_remainder_is_of_the_timed_runs_alone():
    profile = make_profile([operator("a", samples_ns=[700])], [RunRow(1000)] * 5, timed_ns=1000)
    assert profile.remainder_ns == 300


def test_each_run_has_its_own_events():
    events = loop_profile().runs[-1].events
    assert [(each.operator.name, each.start_ns, each.duration_ns) for each in events] == [
        ("project", 100, 6000),
        ("repeat", 6200, 3000),
        ("step", 6300, 1000),
        ("step", 7400, 1000),
    ]


def test_what_was_not_measured_is_none():
    (run,) = make_profile([operator("a")], [RunRow(events=[(0, None, 5)])]).runs
    assert (run.idle_ns, run.cpu_ns, run.events[0].start_ns) == (None, None, None)
    assert run.started_at == datetime(2026, 1, 1, 0, 0, 0, 123456, timezone.utc)


def test_runs_index_and_slice_like_a_list():
    kept = make_profile(runs=[RunRow()] * 5).runs
    assert [run.id for run in kept[::-2]] == [5, 3, 1]
    assert kept[1:3] == [kept[1], kept[2]]
    with pytest.raises(IndexError):
        kept[5]


def test_runs_and_events_are_built_only_when_asked_for(monkeypatch):
    built = []
    monkeypatch.setattr(run_table, "Event", lambda **fields: built.append("event"))
    monkeypatch.setattr(run_table, "Run", lambda **fields: built.append("run") or fields)
    profile = loop_profile()
    profile.summary()
    profile.to_json()
    assert len(profile.runs[:1]) == 1
    assert built == []
    events = profile.runs[1]["events"]
    assert (len(events), built) == (4, ["run"])
    events[2]
    assert built == ["run", "event"]


def test_nothing_can_be_assigned():
    profile = loop_profile()
    for value, name in [
        (profile, "load_ns"),
        (profile.model, "name"),
        (profile.latency, "count"),
        (profile.operators[0], "self_ns"),
        (profile.runs[0], "tag"),
        (profile.runs[0].events[0], "duration_ns"),
    ]:
        with pytest.raises(FrozenInstanceError):
            setattr(value, name, 0)
    with pytest.raises(ValueError, match="read-only"):
        data_of(profile).run_table.duration_ns[0] = 0


def test_changing_the_shapes_of_a_run_leaves_the_profile_alone():
    profile = loop_profile()
    profile.runs[0].input_shapes.clear()
    assert profile.runs[0].input_shapes == {"x": (1, 4)}
