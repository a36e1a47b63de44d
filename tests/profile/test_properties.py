"""Seeded random profiles, held against lists of samples. The ring's are in tests/native."""

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from opscope import ModelInfo, Stats, TensorSpec, merge
from opscope._api.profile import Profile, data_of
from opscope._profile.columns import ABSENT, frozen
from opscope._profile.stats import stats_of_durations, sum_stats
from opscope._profile.tensor_spec import dtype_named
from opscope._storage import json_reader
from tests.profiles import RunRow, changed, contents, make_profile, minute, operator, stats_of

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)

LAST_BUCKET_NS = 63 << 38
durations = st.builds(lambda ns, shift: ns >> shift, st.integers(0, 1 << 50), st.integers(0, 50))
samples = st.lists(durations, max_size=30)
texts = st.text(max_size=6)


def or_absent(values):
    return st.just(ABSENT) | values


@seeded
@given(st.lists(durations.map(lambda ns: ns % LAST_BUCKET_NS), min_size=1), st.integers(0, 1000))
def test_a_percentile_is_within_two_percent_of_the_sample_at_its_rank(values, per_mille):
    rank = max(math.ceil(Fraction(per_mille, 1000) * len(values)), 1)
    expected = sorted(values)[rank - 1]
    assert (
        abs(stats_of_durations(frozen(values)).percentile(per_mille / 10) - expected)
        <= expected / 50
    )


@seeded
@given(st.integers(1, 999), st.integers(1, 100))
@example(999, 41)
def test_a_percentile_that_falls_on_a_step_is_the_sample_below_it(per_mille, thousands):
    counts = frozen([per_mille * thousands, (1000 - per_mille) * thousands])
    stats = Stats(1000 * thousands, int(counts @ [1, 50]), 1, 50, frozen([1, 50]), counts)
    assert stats.percentile(per_mille / 10) == 1


@seeded
@given(st.lists(samples, min_size=1, max_size=5))
def test_statistics_add_up_to_those_of_all_the_samples(parts):
    whole = stats_of(ns for part in parts for ns in part)
    assert sum((stats_of_durations(frozen(part)) for part in parts), Stats()) == whole
    assert sum_stats([stats_of(part) for part in reversed(parts)]) == whole


# A model with a branch. A worker lists the operators that it has run, in the order that they did.
PARENTS = {"first": None, "if": None, "then": "if", "else": "if", "inner": "else"}
LISTINGS = [
    ["first", "if"],
    ["first", "if", "then"],
    ["first", "if", "else", "inner"],
    ["first", "if", "else", "inner", "then"],
    ["first", "if", "then", "else"],
]


@st.composite
def workers(draw):
    """Its operators' names, and its runs as (minute, duration, [(name, duration)])."""
    names = draw(st.sampled_from(LISTINGS))
    events = st.lists(st.tuples(st.sampled_from(names), durations), max_size=5)
    return names, draw(st.lists(st.tuples(st.integers(0, 3), durations, events), max_size=4))


def calls_of(name, runs):
    return [ns for _, _, events in runs for each, ns in events if each == name]


def profile_of(pid, names, runs):
    runs = sorted(runs)
    positions = {name: at for at, name in enumerate(names)}
    operators = [
        operator(name, samples_ns=calls_of(name, runs), parent=positions.get(PARENTS[name]))
        for name in names
    ]
    rows = [
        RunRow(ns, [(positions[name], None, each) for name, each in events], None, at, pid)
        for at, ns, events in runs
    ]
    minutes = []
    for at in sorted({run[0] for run in runs}):
        within = [run for run in runs if run[0] == at]
        calls = [calls_of(name, within) for name in names]
        latency = [ns for _, ns, _ in within]
        minutes.append(minute(at, latency, list(map(len, calls)), list(map(sum, calls))))
    return make_profile(operators, rows, rows[:1], overwritten_runs=pid, minutes=tuple(minutes))


@seeded
@given(st.lists(workers(), min_size=1, max_size=4), st.data())
def test_a_merge_in_any_order_and_grouping_is_the_profile_of_all_the_runs(given_workers, data):
    parts = [profile_of(pid, *worker) for pid, worker in enumerate(given_workers)]
    shuffled, cut = data.draw(st.permutations(parts)), data.draw(st.integers(1, len(parts)))
    merged = merge([*shuffled[cut:], merge(shuffled[:cut])])

    runs = [run for _, worker_runs in given_workers for run in worker_runs]
    names = {name for worker_names, _ in given_workers for name in worker_names}
    assert merged.latency == stats_of(ns for _, ns, _ in runs)
    assert merged.overwritten_runs == sum(range(len(parts)))
    assert sorted(each.name for each in merged.operators) == sorted(names)
    for each in merged.operators:
        children_ns = sum(sum(calls_of(name, runs)) for name in names if PARENTS[name] == each.name)
        assert each.time == stats_of(calls_of(each.name, runs))
        assert each.self_ns == each.time.total_ns - children_ns
        assert (each.parent and each.parent.name) == PARENTS[each.name]
    outermost_ns = sum(calls_of("first", runs) + calls_of("if", runs))
    assert merged.remainder_ns == merged.latency.total_ns - outermost_ns

    def seen(run):
        events = tuple((event.operator.name, event.duration_ns) for event in run.events)
        return run.pid, run.id, run.duration_ns, events

    for kind in ("runs", "slow_runs"):
        expected = Counter(seen(run) for part in parts for run in getattr(part, kind))
        assert Counter(map(seen, getattr(merged, kind))) == expected
    assert data_of(merged).run_table.started_at_ns.tolist() == sorted(at for at, _, _ in runs)

    for at, row in zip(sorted({run[0] for run in runs}), merged.history, strict=True):
        within = [run for run in runs if run[0] == at]
        calls = {name: found for name in names if (found := calls_of(name, within))}
        assert row.latency == stats_of(ns for _, ns, _ in within)
        assert row.operator_calls == {name: len(found) for name, found in calls.items()}
        assert row.operator_ns == {name: sum(found) for name, found in calls.items()}


shapes = st.lists(st.integers(0, 1 << 40), max_size=3).map(tuple)
tensors = st.builds(
    TensorSpec,
    texts,
    st.sampled_from(["float32", "int8", "string", "seq(map)"]).map(dtype_named),
    st.none() | shapes | st.just((None, 4)),
    st.none() | st.tuples(st.floats(allow_nan=False), st.integers(-128, 255)),
)


def run_rows(operator_count):
    events = st.tuples(st.integers(0, max(operator_count - 1, 0)), st.none() | durations, durations)
    row = st.builds(
        RunRow,
        duration_ns=durations,
        events=st.lists(events, max_size=4 if operator_count else 0),
        id=st.integers(0, 1 << 50),
        started_at_ns=st.integers(0, 1 << 62),
        pid=or_absent(st.integers(0, 2)),
        thread=or_absent(st.integers(0, 1 << 32)),
        idle_ns=or_absent(durations),
        concurrency=or_absent(st.integers(1, 3)),
        cpu_ns=or_absent(durations),
        sampled=st.booleans(),
        truncated=st.booleans(),
        novelty=st.integers(0, 2),
        usual_ns=or_absent(durations),
        host=st.none() | texts,
        tag=st.none() | texts,
        error=st.none() | texts,
        input_shapes=st.dictionaries(texts, shapes, max_size=2),
    )
    return st.lists(row, max_size=3)


@st.composite
def profiles(draw):
    names = draw(st.lists(texts, max_size=4, unique=True))
    operators = [
        operator(
            name,
            draw(st.none() | texts),
            draw(samples),
            index=draw(st.none() | st.integers(0, 1 << 31)),
            placement=draw(st.none() | texts),
            timed_on=draw(st.sampled_from(["host", "device"])),
            inputs=tuple(draw(st.lists(tensors, max_size=2))),
            sources=tuple(draw(st.lists(texts, max_size=2))),
            parent=draw(st.sampled_from([None, *range(at)])),
        )
        for at, name in enumerate(names)
    ]
    column = st.lists(durations, min_size=len(names), max_size=len(names))
    numbers = sorted(draw(st.sets(st.integers(0, 500), max_size=2)))
    setting = st.none() | texts | durations | st.floats(allow_nan=False, allow_infinity=False)
    profile = make_profile(
        operators,
        *(draw(run_rows(len(names))) for _ in range(3)),
        model=ModelInfo(draw(texts), draw(st.none() | texts)),
        environment=draw(st.dictionaries(texts, setting, max_size=3)),
        load_ns=draw(st.none() | durations),
        capture_reason=draw(texts),
        minutes=tuple(minute(at, draw(samples), draw(column), draw(column)) for at in numbers),
    )
    if draw(st.integers(0, 4)) == 4:
        profile = changed(profile, time_unit="ticks", latency=Stats(), minutes=())
    return changed(
        profile, run_table=replace(data_of(profile).run_table, is_dated=draw(st.booleans()))
    )


@seeded
@given(profiles())
def test_a_profile_comes_back_from_json_as_it_was(profile):
    text = profile.to_json()
    loaded = Profile(json_reader.decode(text.encode(), "saved.json"))
    assert contents(loaded) == contents(profile)
    assert loaded.to_json() == text
