import pickle
import re

import numpy as np
import pytest

import opscope
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Novelty
from tests.diffs import US, assert_adds_up, layer, run_of, timed
from tests.profiles import (
    ENVIRONMENT,
    LAYERS,
    MS,
    RunRow,
    changed,
    layered_run,
    loop_profile,
    make_profile,
    operator,
    stats_of,
    ticks_profile,
    totals_only_profile,
)

PAIR = [operator("a", "Conv"), operator("b", "Relu")]


def pair(runs, **fields):
    return make_profile(PAIR, runs, **fields)


def steady(a=800, b=190, runs=100, **fields):
    return [run_of([a, b], **fields)] * runs


def compared(before, after):
    diff = opscope.diff(
        *(pair(each) if isinstance(each, list) else each for each in (before, after))
    )
    assert_adds_up(diff)
    return diff


def changes(diff):
    return [(row.name, round(row.change_ns / US), row.verdict) for row in diff.rows]


def test_rows_are_ranked_by_time_and_not_by_ratio():
    before = timed(("big", "Conv", 1000), ("small", "Relu", 10), ("mid", "Add", 400))
    after = timed(("big", "Conv", 1500), ("small", "Relu", 50), ("mid", "Add", 200), outside=11)
    diff = compared(before, after)
    assert changes(diff) == [
        ("big", 500, "slower"),
        ("mid", -200, "faster"),
        ("small", 40, "slower"),
        ("(outside operators)", 1, "noise"),
    ]
    assert diff.run.change == pytest.approx(341 / 1420)
    assert [diff.regressed(limit) for limit in (0.24, "24%", 0.25, " 25 % ")] == [1, 1, 0, 0]
    assert not opscope.diff(after, before).regressed(0)
    assert str(pickle.loads(pickle.dumps(diff))) == str(diff)


@pytest.mark.parametrize("limit", [-0.1, "10", "ten%", "nan%", float("inf"), None, True])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(opscope.OpscopeError, match=r"0\.1 or '10%'"):
        compared(steady(), steady()).regressed(limit)


def test_a_childs_time_is_not_counted_again_in_its_parent():
    before = make_profile(LAYERS, [layered_run()] * 9)
    after = make_profile(LAYERS, [layered_run(turns=5, stalls={"conv": 4})] * 9)
    diff = compared(before, after)
    assert [
        (row.name, round(row.change_ns / MS)) for row in diff.rows if row.verdict != "noise"
    ] == [
        ("conv", 4),
        ("step", 3),
    ]
    assert diff.run.change_ns == pytest.approx(7 * MS)


def test_spikes_warm_up_and_failures_change_nothing():
    spoiled = [run_of([90_000, 190], novelty=Novelty.FIRST_RUN), *steady(2000, runs=10)]
    spoiled += [*steady(runs=4), run_of([800, 9000])] * 15 + steady(5, runs=30, error="bad")
    diff = compared(steady(), spoiled)
    assert diff.after.latency.mean_ns > 2 * diff.before.latency.mean_ns
    assert {change for _, change, _ in changes(diff)} == {0}
    assert "30 of the 116 runs after failed." in diff.warnings


def test_a_small_change_is_noise_however_many_runs_show_it():
    assert not compared(steady(runs=5000), steady(840, runs=5000)).regressed("1%")
    assert compared(steady(), steady(860)).regressed("1%")


def disturbed(a, b, by=1.6):
    """A neighbour slows all but two calls, which are in different runs."""
    return [run_of([a, b * by]), run_of([a * by, b]), *steady(a * by, b * by)]


def test_a_busy_machine_is_no_regression_and_hides_no_large_one():
    diff = compared(steady(), disturbed(800, 190))
    assert diff.run.change > 0.5
    assert diff.verdict("1%") == diff.verdict("50%") == "inconclusive"
    assert {verdict for _, _, verdict in changes(diff)} == {"noise"}
    assert "1.00 times as long as their fastest calls before, and 1.60" in diff.warnings[0]
    assert compared(steady(), disturbed(1000, 190)).regressed("10%")


def test_one_operator_that_is_nearly_always_slow_is_not_blamed_on_the_machine():
    rows = [operator(name) for name in "abc"]
    usual, slow = run_of([500, 200, 200]), run_of([800, 200, 200])
    diff = compared(make_profile(rows, [usual] * 50), make_profile(rows, [usual] * 2 + [slow] * 48))
    assert diff.regressed("30%")


def test_a_machine_whose_speed_wanders_widens_the_noise():
    wandering = [run for a in (1300, 900, 1100, 1500, 1000) for run in steady(a, runs=400)]
    diff = compared(steady(), wandering)
    assert diff.run.change > 0.1
    assert diff.verdict("10%") == "inconclusive"
    assert compared(steady(), steady(diff.run.after_ns / US - 200)).regressed("10%")


def test_an_operator_that_owes_its_time_to_one_stall_is_noise():
    def runs(stalled):
        return [
            run_of([4800 - 2000 * (at == stalled), 10 + 2000 * (at == stalled)]) for at in range(50)
        ]

    assert changes(compared(runs(None), runs(12)))[1][1:] in [(100, "noise"), (-100, "noise")]


def test_large_inputs_are_not_taken_for_spikes():
    def traffic(large_us):
        return [*steady(runs=3), run_of([large_us, 190], input_shapes={"x": (9, 4)})] * 20

    diff = compared(traffic(4000), traffic(8000))
    assert changes(diff)[0] == ("a", 1000, "slower")
    assert not [each for each in diff.warnings if "shapes" in each]


def test_more_large_inputs_are_no_regression():
    def traffic(large):
        return steady(runs=100 - large) + steady(9000, runs=large, input_shapes={"x": (9, 4)})

    diff = compared(traffic(20), traffic(28))
    assert diff.run.change == 0
    assert diff.verdict("10%") == "passed"


@pytest.mark.parametrize(("slow", "us", "growth"), [(1, 5000, 420), (2, 1100, 30)])
def test_a_slowdown_of_a_minority_of_runs_is_warned_of(slow, us, growth):
    diff = compared(steady(), [*steady(runs=5 - slow), *steady(us, runs=slow)] * 20)
    assert not diff.regressed("10%")
    (warning,) = diff.warnings
    stated = re.match(r"Slow runs changed for the worse: p90 grew by (\d+)%", warning)
    assert int(stated[1]) == pytest.approx(growth, rel=0.05)


def wandering_chain(*times_us, outside=10, pace=1, **fields):
    """On a machine whose speed changes from each stretch of a recording to the next."""
    paces = [pace * each for each in (1.3, 1, 1.6, 1.15, 1.45) for _ in range(20)]
    runs = [run_of([us * k for us in times_us], round(outside * k), **fields) for k in paces]
    return make_profile([operator(name) for name in "abcde"[: len(times_us)]], runs)


@pytest.mark.parametrize(
    ("after", "culprit"),
    [
        (wandering_chain(300, 450, 240, 200), "b"),
        (wandering_chain(300, 250, 240, 200, 200), "e"),
        (wandering_chain(300, 250, 240, 200, outside=210), "(outside operators)"),
    ],
    ids=range(3),
)
def test_growth_against_the_rest_of_the_run_fails_however_the_machine_wanders(after, culprit):
    diff = compared(wandering_chain(300, 250, 240, 200), after)
    assert [diff.regressed(limit) for limit in ("19%", "21%")] == [True, False]
    assert (diff.run.verdict, diff.rows[0].name) == ("slower", culprit)
    assert [row.name for row in diff.rows if row.verdict != "noise"] == [culprit]


def test_proportions_blame_neither_a_machine_nor_what_others_gained_nor_other_inputs():
    before = wandering_chain(300, 250, 240, 200)
    for after in (
        wandering_chain(300, 250, 240, 200, pace=1.3),
        wandering_chain(150, 250, 120, 100),
        wandering_chain(300, 450, 240, 200, input_shapes={"x": (2, 4)}),
    ):
        assert not compared(before, after).regressed("1%")
    both = compared(before, wandering_chain(300, 330, 240, 200, pace=1.2))
    assert [both.regressed(limit) for limit in ("7%", "9%")] == [True, False]


def test_when_all_operators_slow_a_little_the_rows_show_it():
    parts = [(name, "Conv", 100 + 10 * at) for at, name in enumerate("abcde")]
    diff = compared(timed(*parts), timed(*[(*part[:2], part[2] * 1.12) for part in parts]))
    assert diff.regressed("10%")
    assert [row.name for row in diff.rows if row.verdict == "slower"] == list("edcba")


def test_rounding_leaves_no_time_to_take_a_percentage_of():
    for runs in range(21, 31):
        before = [run_of([800.001 + at / 7, 190.003]) for at in range(runs)]
        sampled = [run_of([800, 190]), *[RunRow(1200 * US)] * 19] * 5
        (row,) = (row for row in compared(before, sampled).rows if "not timed" in row.name)
        assert (row.before_ns, row.change) == (0, None)


def test_a_number_that_may_be_meant_as_a_percentage_is_warned_of(warnings_logged):
    diff = compared(steady(), steady(2000))
    assert [diff.regressed(limit) for limit in (1, "110%", "500%")] == [True, True, False]
    assert not warnings_logged
    assert not diff.regressed(10)
    assert warnings_logged.pop() == (
        "regressed(10) allows a slowdown of 1000%; for 10%, give the text '10%'"
    )


def test_runs_that_a_devices_profiler_slowed_do_not_decide():
    def profile(usual_us):
        layers = timed(layer("Conv_0"), layer("Relu_1")).operators
        runs = [run_of([800, 190], sampled=True), *[RunRow(usual_us * US)] * 9] * 5
        return changed(pair(runs, timed_runs=5, sample_every=10), operators=layers)

    diff = compared(profile(500), profile(600))
    assert (diff.run.before_ns, diff.run.after_ns) == pytest.approx((500 * US, 600 * US))
    assert changes(diff)[0] == ("(not timed by operator)", 100, "slower")


def test_totals_stand_in_where_no_run_is_kept():
    full = timed(("a", "Conv", 800), ("b", "Relu", 190))
    spiked = [
        operator("a", "Conv", [1600 * US] * 19 + [10**9]),
        operator("b", "Relu", [190 * US] * 20),
    ]
    emptied = make_profile(spiked, [run_of([1600, 190])] * 19 + [run_of([10**6, 190])])
    diff = compared(full, changed(emptied, run_table=RunTable.empty()))
    assert diff.run.after_ns == pytest.approx(1800 * US, rel=0.02)
    assert diff.rows[0].name == "a"
    assert diff.rows[0].after_ns == pytest.approx(1600 * US, rel=0.02)
    parents = compared(loop_profile(), loop_profile(run_table=RunTable.empty()))
    assert any("times are means" in each for each in parents.warnings)


def test_a_ring_that_kept_few_of_many_runs_does_not_decide():
    latest = pair(steady(2000, runs=3), latency=stats_of([MS] * 1000), overwritten_runs=997)
    assert compared(steady(), latest).run.change == pytest.approx(0, abs=0.02)


def test_without_operators_whole_runs_are_compared():
    diff = compared(steady(), make_profile((), [RunRow(2 * MS)] * 9, capture="runs"))
    assert changes(diff) == [("(whole run)", 1000, "slower")]
    assert "No operators were timed after, so only whole runs are compared." in diff.warnings


def test_without_whole_runs_operators_are_compared_with_operators():
    recorded = timed(layer("Conv_0 + Relu_1", 3), layer("Gemm_2", 1), backend="tensorrt")
    diff = compared(totals_only_profile(), recorded)
    assert (diff.run.before_ns, diff.run.after_ns) == pytest.approx((3998, 4000))
    assert any("sum of its operators on both sides" in each for each in diff.warnings)


def test_ticks_compare_only_with_ticks():
    assert "3,010 ticks" in str(compared(ticks_profile(), ticks_profile()))
    with pytest.raises(opscope.OpscopeError, match="--tick-rate"):
        opscope.diff(loop_profile(), ticks_profile())


@pytest.mark.parametrize("empty", [make_profile(), pair(steady(error="bad")), "a.json"])
def test_nothing_to_compare_is_an_error_and_never_a_pass(empty):
    with pytest.raises(opscope.OpscopeError, match="after"):
        opscope.diff(loop_profile(), empty)


def test_a_different_setting_is_warned_of_and_an_unknown_one_is_not():
    other = ENVIRONMENT | {"cpu": "Other CPU", "threads": 1, "cpus_allowed": None}
    assert compared(
        steady(), pair(steady(input_shapes={"x": (2, 4)}), environment=other)
    ).warnings == (
        "The CPUs differ: Test CPU before, Other CPU after.",
        "The number of threads differs: 4 before, 1 after.",
        "The input shapes differ: x [1, 4] before; x [2, 4] after.",
    )
    assert compared(steady(), pair(steady(input_shapes={}), environment={})).warnings == ()


def test_shapes_that_mean_the_same_work_are_not_warned_of():
    onnx, tflite = {"input": (1, 3, 8, 8)}, {"image": (1, 8, 8, 3)}
    assert compared(steady(input_shapes=onnx), steady(input_shapes=tflite)).warnings == ()

    def traffic(seed, longest):
        lengths = np.random.default_rng(seed).integers(1, longest, 300).tolist()
        return [run_of([800, 190], input_shapes={"x": (1, length)}) for length in lengths]

    assert compared(traffic(1, 50), traffic(2, 50)).warnings == ()
    assert "input shapes differ" in compared(traffic(1, 50), traffic(2, 150)).warnings[0]
