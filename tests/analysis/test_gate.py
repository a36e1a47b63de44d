"""The verdict of a diff: by shape class, by CPU time, and when it cannot tell."""

from dataclasses import replace

import numpy as np
import pytest

import opscope
from opscope._profile.columns import frozen
from opscope._profile.runs import Novelty
from opscope._profile.shape_classes import OTHER, ClassRow
from tests.diffs import US, assert_adds_up, served, sized
from tests.models.stalling import waves
from tests.profiles import stats_of

FREE = {"x": (1, "length")}


def compared(before, after, **fields):
    diff = opscope.diff(
        *(served(each, **fields) if isinstance(each, list) else each for each in (before, after))
    )
    assert_adds_up(diff)
    return diff


def verdict(before, after, **fields):
    return compared(before, after, **fields).verdict("10%")


def words(diff):
    return " ".join(str(diff).split())


def chats(prefill_us, lengths):
    return [run for n in lengths for run in (*sized(n, prefill_us), *sized(1, 1000, 60))]


@pytest.mark.parametrize("lengths", [(12, 90, 30, 200, 60, 140), (100, 100, 100), (70, 80, 90)])
@pytest.mark.parametrize("threads", [1, 4])
def test_a_rare_prefill_that_triples_the_total_fails(lengths, threads):
    before, after = chats(5000, lengths), chats(135_000, lengths)
    diff = compared(before, after, threads=threads)
    assert diff.run.change == pytest.approx(2)
    assert (diff.verdict("10%"), diff.regressed("10%"), diff.rows[0].name) == ("failed", True, "a")
    assert verdict(after, before, threads=threads) != "failed"
    assert verdict(before, before, threads=threads) == "passed"


def test_a_class_counts_by_its_share_of_the_time():
    def traffic(rare_us):
        return sized(1, 1000, 980) + sized(64, rare_us, 20)

    diff = compared(traffic(1000), traffic(3000))
    assert diff.run.change == pytest.approx(0.04)
    assert diff.verdict("10%") == "passed"


@pytest.mark.parametrize(("slow", "expected"), [(8, "passed"), (16, "failed")])
def test_the_rule_about_half_of_the_runs_applies_within_a_class(slow, expected):
    steps = sized(1, 1000, 200)
    prefills = (sized(64, 10_000, 20 - slow) + sized(64, 40_000, slow)) * 5
    assert verdict(steps + sized(64, 10_000, 100), steps + prefills) == expected


def test_the_only_run_of_a_class_may_be_a_stall_unless_its_cpu_time_is_known():
    steps = sized(1, 1000, 100, cpu_us=1000)
    before = steps + sized(64, 5000, cpu_us=5000)
    assert verdict(before, steps + sized(64, 200_000), threads=4) == "inconclusive"
    assert verdict(before, steps + sized(64, 200_000, cpu_us=5000)) == "passed"
    assert verdict(before, steps + sized(64, 200_000, cpu_us=200_000)) == "failed"


def texts(seed, skew, pace=1.0):
    """Lengths from 4 to 256, where time grows with length. A high `skew` gives short texts."""
    random = np.random.default_rng(seed)
    lengths = (4 * 64 ** random.random(400) ** skew).astype(int).tolist()
    return [sized(n, pace * (300 + 100 * n) * random.uniform(1, 1.04))[0] for n in lengths]


@pytest.mark.parametrize("seed", range(4))
def test_another_mix_of_sizes_is_no_regression_and_hides_none(seed):
    short, long = texts(seed, 2), texts(seed + 9, 0.7)
    assert (verdict(short, long), verdict(long, short)) == ("passed", "passed")
    assert verdict(long, texts(seed + 20, 2, pace=1.2)) == "failed"
    assert not any("p90" in each for each in compared(short, long).warnings)


def test_another_mix_within_a_class_is_no_regression():
    def traffic(lengths, pace=1):
        return [sized(n, 100 * n * pace)[0] for n in lengths]

    short, long = [17, 18, 19, 20] * 9 + [31], [17] + [29, 30, 31, 32] * 9
    assert verdict(traffic(short), traffic(long)) == "passed"
    assert verdict(traffic(long), traffic(short, pace=1.3)) == "failed"
    # With one size a side, nothing shows how time grows with size.
    assert verdict(traffic([17] * 40), traffic([32] * 40)) == "inconclusive"
    assert verdict(traffic([32] * 40), traffic([17] * 40, pace=1.3)) == "inconclusive"


def test_sizes_that_only_one_side_ran_are_not_passed():
    small, large = sized(4, 1000, 50), sized(64, 9000, 50)
    for before, after in ((small, large), (large, small), (small, small + large)):
        assert verdict(before, after) == "inconclusive"
    assert "Not comparable: the sizes differ." in str(compared(small, large))
    assert "90% of the time after is in sizes that" in words(compared(small, small + large))
    assert verdict(small, small + large[:1]) == "passed"
    assert verdict(small, sized(4, 2000, 50) + large) == "failed"


def test_a_fixed_size_is_part_of_the_model():
    def model(length, us, **fields):
        return served(sized(length, us, 50), model=opscope.ModelInfo("m", f"1-{length}"), **fields)

    assert verdict(model(224, 1000), model(256, 1300)) == "failed"
    fixed = (model(n, us, dimensions={"x": (1, n)}) for n, us in ((224, 1000), (512, 1300)))
    assert verdict(*fixed) == "failed"
    free = (model(n, us, dimensions=FREE) for n, us in ((224, 1000), (512, 1300)))
    assert verdict(*free) == "inconclusive"


def test_classes_are_paired_when_inputs_or_dimensions_were_renamed():
    before = served(sized(4, 1000, 90) + sized(64, 9000, 10), dimensions={"x": (1, "n")})
    for name in ("x", "ids"):
        runs = sized(4, 1000, 50, name=name) + sized(64, 9000, 50, name=name)
        diff = compared(before, served(runs, dimensions={name: (1, "length")}))
        assert (diff.verdict("10%"), diff.run.change) == ("passed", pytest.approx(0))
        assert "length≤64 10 -> 50 9.00 ms 9.00 ms" in words(diff)


def test_inferred_dimensions_that_are_always_equal_are_named_once():
    runs = [
        replace(run, input_shapes={"ids": (1, n), "mask": (1, n)})
        for n in (4, 64)
        for run in sized(n, 1000, 10)
    ]
    assert "% ids[1]≤4 10 1.00 ms" in words(compared(runs, runs))


def test_a_class_that_has_left_the_ring_is_compared_by_its_totals():
    def service(prefill_us, label="length=1"):
        times = {label: [1000 * US] * 6000, "length≤64": [prefill_us * US] * 100}
        classes = tuple(
            ClassRow(name, stats_of(ns), len(ns), frozen([sum(ns) * 4 // 5, sum(ns) // 5]))
            for name, ns in times.items()
        )
        latency = classes[0].latency + classes[1].latency
        lifetime = {"classes": classes, "latency": latency, "overwritten_runs": 6050}
        return served(sized(1, 1000, 50), dimensions=FREE, **lifetime)

    for label in ("length=1", OTHER):
        diff = compared(service(5000), service(135_000, label))
        assert (diff.verdict("10%"), diff.run.change) == ("failed", pytest.approx(2))
        assert (diff.rows[0].name, diff.rows[0].change) == ("a", pytest.approx(2))
    assert verdict(service(5000), service(5000)) == "passed"


def test_a_warm_up_run_or_failed_runs_make_no_class():
    warm_up = replace(sized(512, 900_000)[0], novelty=Novelty.FIRST_RUN)
    failed = [replace(run, error="bad") for run in sized(999, 50_000, 20)]
    diff = compared(sized(4, 1000, 50), [warm_up, *failed, *sized(4, 1000, 50)])
    assert diff.verdict("10%") == "passed"
    assert "By size" not in str(diff)


def busy(cpu_us, paces=(1.1, 4, 2, 5, 3)):
    """As the recorder does, it leaves out the CPU time of some runs."""
    return [
        sized(8, cpu_us * pace + at, cpu_us=cpu_us if at % 3 == 0 else None)[0]
        for pace in paces
        for at in range(12)
    ]


def test_cpu_time_settles_what_is_noise_and_the_figures_stay_wall_time():
    diff = compared(busy(4000), busy(4800))
    assert (diff.verdict("10%"), diff.verdict("25%")) == ("failed", "passed")
    assert diff.run.before_ns > 8000 * US
    assert "it went from 4.00 ms to 4.80 ms (+20.0%)" in words(diff)

    quiet = busy(4000, [1] * 5)
    diff = compared(quiet, busy(4000, [3] * 5))
    assert (diff.verdict("10%"), diff.run.verdict) == ("passed", "noise")
    assert diff.run.change == pytest.approx(2, abs=0.01)
    assert verdict(busy(4000), busy(4800, [1] * 5)) == "failed"


@pytest.mark.parametrize("setup", [{"threads": 4}, {"placement": "CUDAExecutionProvider"}])
def test_cpu_time_counts_only_where_it_is_all_of_the_work(setup):
    for before in (served(busy(4000)), served(busy(4000), **setup)):
        diff = compared(before, served(busy(4800), **setup))
        assert diff.verdict("10%") == "inconclusive"
        assert "CPU time" not in words(diff)


def test_a_thread_that_only_waits_does_not_pass_a_slower_model():
    assert verdict(sized(8, 4000, 50, cpu_us=50), sized(8, 8000, 50, cpu_us=50)) == "failed"


def test_slow_runs_do_not_decide_because_their_cpu_time_is_measured_more_often():
    usual = sized(8, 4000, cpu_us=4000) + sized(8, 4000, 6)
    assert verdict(usual * 15, (usual + sized(8, 9000, 3, cpu_us=9000)) * 15) == "passed"


def test_a_busier_machine_before_does_not_pass_a_slower_model():
    before = sized(8, 1000, 2) + sized(8, 1250, 60)
    diff = compared(before, sized(8, 1250, 60))
    assert (diff.run.change, diff.verdict("10%")) == (pytest.approx(0), "inconclusive")


def test_too_few_runs_pass_only_with_much_room():
    verdicts = [verdict(sized(8, 1000, 2), sized(8, us, 2)) for us in (500, 1000, 1200)]
    assert verdicts == ["passed", "inconclusive", "failed"]


def test_a_recorded_model_is_compared_by_its_own_classes():
    def record(short, long):
        with opscope.Session(waves(2), threads=1) as session:
            for rows in [4] * short + [100] * long:
                session.run(np.ones(rows, np.float32))
            return session.profile()

    text = words(compared(record(31, 10), record(11, 30)))
    assert "rows≤4 30 -> 10" in text
    assert "rows≤128 10 -> 30" in text
