"""Each cause, planted in synthetic profiles. A usual run takes 7 ms."""

from dataclasses import replace

import numpy as np
import pytest

import opscope
from opscope._analysis.baseline import Baselines
from opscope._api.profile import data_of
from opscope._profile.columns import LazySequence
from opscope._profile.runs import Novelty
from tests.profiles import LAYERS, MS, RunRow, changed, make_profile, operator
from tests.profiles import layered_run as run

USUAL = [run()] * 20
BUSY = [run(cpu_ns=7 * MS)] * 20
LARGE = {"x": (10, 4)}
NEAR = {"x": (1, 3)}
NEW = Novelty.NEW_SHAPE


def explain(slow, ring=USUAL, operators=LAYERS, **fields):
    """The explanation of `slow`, which has outlived its place in the ring."""
    profile = make_profile(operators, ring, slow=[replace(slow, id=1000)], **fields)
    return profile.explain(1000)


def excess_ms(explanation):
    assert [each.name for each in explanation.operators] == list(explanation.excess_ns)
    return [(name, ns / MS) for name, ns in explanation.excess_ns.items()]


def test_one_operator():
    found = explain(run(stalls={"embed": 60, "conv": 3}, tag="a\n\x1b"))
    assert isinstance(found, opscope.Explanation)
    assert (found.cause, excess_ms(found)) == ("one_operator", [("embed", 60), ("conv", 3)])
    assert str(found) == (
        r'Run 1000 (tag "a\n\x1b") took 70.0 ms, 10x the usual 7.00 ms of 20 runs with the same '
        'input shapes. One operator was slow. The largest excess was in "embed" (Gather): 61.0 ms '
        "against the usual 1.00 ms. Its CPU time was not measured, so there is no telling whether "
        "the thread was working or was kept off the CPU."
    )


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("step", 'in "step" (Add), inside "repeat" (Loop):'),
        ("conv", 'in "conv" (Conv), inside "partition" (Delegate):'),
        ("partition", 'in "partition" (Delegate) itself, apart from the operators inside it:'),
    ],
)
def test_a_stall_belongs_to_the_innermost_operator_that_holds_it(name, place):
    found = explain(run(stalls={name: 50}, cpu_ns=57 * MS), BUSY)
    assert (found.cause, excess_ms(found)) == ("one_operator", [(name, 50)])
    assert place in str(found)
    assert "on the CPU for 57.0 ms" in str(found)


def test_time_outside_operators():
    found = explain(run(outside=30))
    assert (found.cause, found.operators) == ("outside_operators", ())
    assert "outside operators: 30.0 ms against the usual 1.00 ms" in str(found)


@pytest.mark.parametrize("usual_turns", [0, 2])
def test_more_turns_of_a_loop(usual_turns):
    found = explain(run(turns=40), [run(turns=usual_turns)] * 20)
    assert (found.cause, excess_ms(found)) == ("loop_turns", [("step", 40 - usual_turns)])
    assert f'"repeat" (Loop) turned 40 times, against the usual {usual_turns}.' in str(found)


def test_a_while_tests_its_condition_once_more_than_it_turns():
    operators = [replace(row, op_type="WHILE") if row.name == "repeat" else row for row in LAYERS]
    assert "turned 39 times, against the usual 1." in str(explain(run(turns=40), USUAL, operators))


def test_a_few_more_turns_do_not_hide_a_stall_in_one():
    found = explain(run(turns=6, stalls={"step": 50}))
    assert (found.cause, excess_ms(found)) == ("one_operator", [("step", 54)])
    assert "turned 6 times" in str(found)


def cut(whole, keep):
    return replace(whole, events=[whole.events[at] for at in keep], truncated=True)


@pytest.mark.parametrize("keep", [[*range(12), -2], [0, *range(2, 12)]], ids=["kept", "ring"])
def test_a_truncated_loop_turned_at_least_so_often(keep):
    found = explain(cut(run(turns=1000), keep))
    assert found.cause == "loop_turns"
    assert "turned at least 10 times, against the usual 2" in str(found)


def test_a_parent_is_not_blamed_for_children_whose_events_are_lost():
    found = explain(cut(run(stalls={"conv": 50}), range(5)))
    assert (found.cause, excess_ms(found)) == (None, [("partition", 50)])
    assert "or unrecorded operators inside it" in str(found)
    found = explain(cut(run(stalls={"embed": 50}), [0, 1, 4]))
    assert (found.cause, excess_ms(found)) == ("one_operator", [("embed", 50)])


def test_off_the_cpu_inside_an_operator():
    found = explain(run(stalls={"conv": 50}, cpu_ns=8 * MS, concurrency=3), BUSY)
    assert (found.cause, excess_ms(found)) == ("off_cpu", [("conv", 50)])
    assert "49.0 ms more than usual off the CPU" in str(found)
    assert "also had 2 other runs in flight" in str(found)


def test_off_the_cpu_though_half_of_the_usual_runs_were_too():
    preempted = run(stalls={"conv": 50}, cpu_ns=7 * MS)
    assert explain(preempted, [preempted, BUSY[0]]).cause == "off_cpu"


def test_a_thread_that_usually_waits_shows_nothing_by_waiting():
    found = explain(run(stalls={"conv": 50}, cpu_ns=MS), [run(cpu_ns=MS)] * 20)
    assert found.cause == "one_operator"
    assert "CPU time cannot tell" in str(found)
    longer = run(stalls={"conv": 63}, cpu_ns=36 * MS)
    assert explain(longer, [run(cpu_ns=3_600_000)] * 20).cause == "one_operator"


@pytest.mark.parametrize(("threads", "cause"), [(1, "off_cpu"), (4, "one_operator")])
def test_without_usual_cpu_times_only_a_lone_thread_is_judged(threads, cause):
    slow = run(stalls={"conv": 50}, cpu_ns=7 * MS)
    assert explain(slow, environment={"threads": threads}).cause == cause


def test_a_first_run():
    found = explain(run(stalls={"conv": 50}, novelty=Novelty.FIRST_RUN, cpu_ns=7 * MS), BUSY)
    assert (found.cause, excess_ms(found)) == ("first_run", [("conv", 50)])
    assert "off the CPU" in str(found)
    assert explain(run(novelty=Novelty.FIRST_RUN)).cause is None


def test_a_new_shape():
    turned = run(outside=30, novelty=NEW, input_shapes={"x": (4, 1)})
    assert explain(replace(turned, input_shapes={"x": (1, 4)})).cause == "new_shape"
    found = explain(turned)
    assert found.cause == "new_shape"
    assert "with inputs of any size" in str(found)
    assert "with inputs of about its size" in str(explain(replace(turned, input_shapes=NEAR)))
    assert explain(replace(turned, input_shapes={"x": (1,)})).cause == "new_shape"
    assert explain(replace(turned, cpu_ns=7 * MS), BUSY).cause == "off_cpu"


@pytest.mark.parametrize(("outside", "cause"), [(1, "one_operator"), (30, "new_shape")])
def test_a_new_shape_is_not_blamed_where_others_cost_nothing(outside, cause):
    others = [
        run(outside=outside, novelty=NEW, usual_ns=7 * MS, input_shapes={"x": (n,)})
        for n in range(100, 110)
    ]
    assert explain(run(stalls={"conv": 50}, novelty=NEW), USUAL + others).cause == cause


@pytest.mark.parametrize("peers", [0, 5])
@pytest.mark.parametrize("novelty", [Novelty.NONE, NEW])
def test_a_larger_input_even_when_its_shape_is_new(peers, novelty):
    large = run(10, input_shapes=LARGE)
    found = explain(replace(large, novelty=novelty), USUAL + [large] * peers)
    assert (found.cause, excess_ms(found)[0]) == ("larger_input", ("step", 18))
    assert "x[0] was 10 against the usual 1" in str(found)


def test_a_run_that_is_large_and_also_stalled():
    slow = run(10, stalls={"conv": 500}, input_shapes=LARGE)
    found = explain(slow, usual=[run(10, input_shapes=LARGE, id=999)])
    assert (found.cause, excess_ms(found)) == ("one_operator", [("conv", 500)])
    assert "also had a larger input than most" in str(found)
    alone = explain(slow)
    assert (alone.cause, alone.operators[0].name) == (None, "conv")
    assert "not enough evidence to tell its size from a stall" in str(alone)
    assert explain(replace(slow, cpu_ns=70 * MS), BUSY).cause == "off_cpu"
    assert explain(run(10, stalls={"conv": 5000}, input_shapes=LARGE)).cause == "one_operator"


@pytest.mark.parametrize(
    ("circumstance", "cause", "words"),
    [
        ({"concurrency": 4}, "concurrency", "slower with 3 other runs in flight"),
        ({"idle_ns": 5000 * MS}, "idle", "slower after 5.00 s of idling"),
    ],
)
def test_everything_slower(circumstance, cause, words):
    slow = run(3, **circumstance)
    found = explain(slow)
    assert (found.cause, len(found.operators)) == (cause, 5)
    assert words in str(found)
    # It is no cause where it is the rule, or where other runs in it did not suffer.
    assert explain(slow, [run(**circumstance)] * 20).cause is None
    assert explain(slow, USUAL + [run(**circumstance)] * 5).cause is None
    assert explain(run(stalls={"conv": 50}, **circumstance)).cause == "one_operator"
    # Without events, only a pattern among other runs is evidence.
    assert explain(replace(slow, events=())).cause is None
    assert explain(replace(slow, events=()), USUAL + [slow] * 5).cause == cause


def test_other_runs_in_flight_are_why_a_slowed_run_was_off_the_cpu():
    found = explain(run(3, concurrency=4, cpu_ns=7 * MS), BUSY)
    assert found.cause == "concurrency"
    assert "14.0 ms more than usual off the CPU" in str(found)


def test_the_costliest_operator_is_not_blamed_when_everything_was_slower():
    usual = run(stalls={"conv": 93})
    found = explain(run(3, stalls={"conv": 279}), [usual] * 20)
    assert (found.cause, excess_ms(found)[0]) == (None, ("conv", 188))
    assert "Everything was slower, but there is not enough evidence" in str(found)


@pytest.mark.parametrize(
    ("slow", "ring", "words"),
    [
        (run(1.4), USUAL, "it was not slow"),
        (run(1.9), USUAL[:4], "it was not slow"),
        (run(3), [run(0.5), run(1), run(2)] * 7, "it was not slow"),
        (run(stalls={"embed": 9, "conv": 9, "repeat": 9}), USUAL, "There is not enough"),
        (RunRow(70 * MS), USUAL, "Operators were not timed in it"),
        (run(10), [RunRow(7 * MS)], "Operators were not timed in the usual runs"),
        (run(0.001, outside=50), [run(0.001)] * 20, "An interrupt can cost the extra 49.0 us"),
        (run(), [], "no ordinary run to compare it with"),
        (run(10, usual_ns=7 * MS), [], "10x the usual 7.00 ms of earlier runs"),
    ],
)
def test_no_cause_without_evidence(slow, ring, words):
    found = explain(slow, ring)
    assert found.cause is None
    assert words in str(found)


def test_a_failed_run_says_so():
    found = explain(RunRow(50 * MS, [(0, 0, 50 * MS)], error="bad index in\nconv"))
    assert (found.cause, excess_ms(found)) == ("failed", [("embed", 49)])
    assert str(found).startswith(r"Run 1000 failed after 50.0 ms: bad index in\nconv. ")
    assert explain(RunRow(error="no"), []).cause == "failed"


def test_an_abandoned_run_is_compared_with_nothing():
    died = RunRow(50 * MS, [(0, 0, MS)], id=0, error="its process died", truncated=True)
    profile = make_profile(LAYERS, USUAL, slow=[died])
    found = profile.explain(0)
    assert (found.cause, found.operators) == ("failed", ())
    assert str(found) == "A run never ended: its process died. How long it had run is not known."
    assert "\nAbandoned  1 kept run in flight when a process died" in profile.summary()


def test_what_is_left_out_of_the_usual():
    slow = run(stalls={"conv": 63}, id=1000)
    others = [
        *[run(10, error="no"), run(10, novelty=Novelty.FIRST_RUN), run(10, novelty=NEW)] * 5,
        *[run(10, sampled=True), run(10, input_shapes={"x": (4, 1)})] * 5,
    ]
    usual = run(id=500)
    found = explain(slow, [*others, slow, usual], usual=[usual])
    assert "10x the usual 7.00 ms of 1 run with the same input shapes" in str(found)


def test_its_own_host_sets_the_usual():
    assert "the usual 7.00 ms of 5 runs" in str(explain(run(), [run(9, host="pi")] * 9 + USUAL[:5]))


def test_a_run_is_judged_by_its_own_time_when_all_have_slowed_since():
    slow = run(stalls={"conv": 63}, usual_ns=7 * MS)
    found = explain(slow, [slow] * 20, usual=[run(id=999)])
    assert (found.cause, excess_ms(found)) == ("one_operator", [("conv", 63)])


def test_a_steady_noisy_load_gets_no_cause():
    rng = np.random.default_rng(3)
    runs = [
        run(scale, concurrency=int(rng.integers(1, 4)), idle_ns=int(rng.exponential(200 * MS)))
        for scale in rng.lognormal(0, 0.1, 150)
    ]
    profile = make_profile(LAYERS, runs)
    assert {profile.explain(each).cause for each in profile.runs} == {None}


def test_only_a_sample_of_a_full_ring_is_decoded():
    profile = make_profile(LAYERS, USUAL * 250, slow=[run(10, id=0)])
    decoded = set()
    shapes = LazySequence(lambda at: decoded.add(at) or {"x": (1, 4)}, range(5000))
    profile = changed(profile, run_table=replace(data_of(profile).run_table, input_shapes=shapes))
    assert "of 101 runs" in str(profile.explain(0))
    assert len(decoded) == 101


def test_runs_are_found_by_id_or_refused():
    slow = run(stalls={"conv": 50}, id=21)
    profile = make_profile(LAYERS, [*USUAL, slow], slow=[cut(slow, [0]), run(pid=7, id=3)])
    assert profile.explain(np.int64(21)).cause == "one_operator"
    foreign = make_profile([operator("other")], [RunRow(10**9, [(0, 0, 5)])]).runs[0]
    refusals = {
        3: "2 runs have the id 3",
        10**30: "holds no run",
        "21": "a Run or a run's id, not '21'",
        foreign: "'other' that this profile lacks",
    }
    for given, words in refusals.items():
        with pytest.raises(opscope.OpscopeError, match=words):
            profile.explain(given)


@pytest.mark.parametrize(("backend", "compared"), [("tensorrt", 5), ("a-later-backend", 25)])
def test_the_backend_says_whether_timing_slows_a_run_and_the_clock_does_not(backend, compared):
    on_device = [replace(row, timed_on="device") for row in LAYERS]
    runs = [run(sampled=at < 6) for at in range(26)]
    data = data_of(make_profile(on_device, runs, backend=backend))
    assert len(Baselines(data).any_size(data.runs[0]).runs.id) == compared
