"""Time off the CPU, the signs of why time was lost, and idling. A usual run takes 7 ms."""

import lzma
from dataclasses import replace

import pytest

import opscope
from opscope._profile.runs import Novelty
from tests.profiles import ENVIRONMENT, LAYERS, MS, RunRow, make_profile, operator
from tests.profiles import layered_run as run
from tests.support import BESIDE

USUAL = [run(cpu_ns=7 * MS)] * 20
ALONE = {"threads": 1, "cpus_allowed": 1}


def explain(slow, ring=USUAL, operators=LAYERS, environment=(), **evidence):
    profile = make_profile(
        operators, ring, slow=[replace(slow, id=1000)], environment=ENVIRONMENT | dict(environment)
    )
    private = {f"_{name}": value for name, value in evidence.items()}
    return profile.explain(replace(profile.slow_runs[0], **private))


def placed(before=0, after=0, **fields):
    """A run of one operator that takes 7 ms, with these milliseconds before and after it."""
    return RunRow((before + 7 + after) * MS, [(0, before * MS, 7 * MS)], **fields)


def explain_placed(slow, usual=None, **fields):
    return explain(slow, [usual or placed(cpu_ns=7 * MS)] * 20, [operator("only")], **fields)


@pytest.mark.parametrize(
    ("placement", "cause"),
    [("CPUExecutionProvider", "off_cpu"), ("CUDAExecutionProvider", "one_operator")],
)
def test_a_stop_of_a_short_model_whose_usual_runs_have_no_cpu_time(placement, cause):
    operators = [replace(row, placement=placement) for row in LAYERS]
    stopped = run(0.02, stalls={"conv": 200}, cpu_ns=5 * MS, usual_ns=140_000)
    found = explain(stopped, [run(0.02)] * 20, operators)
    assert found.cause == cause
    assert "on the CPU for at most 5.00 ms" in str(found)


@pytest.mark.parametrize(
    "circumstance",
    [{}, {"idle_ns": 900 * MS}, {"novelty": Novelty.NEW_SHAPE}, {"input_shapes": {"x": (9, 4)}}],
    ids=["plain", "idle", "new shape", "larger"],
)
@pytest.mark.parametrize("scale", [10, 25])
def test_starvation_that_lasts(scale, circumstance):
    starved = [run(10, cpu_ns=7 * MS)] * 20
    found = explain(run(scale, cpu_ns=7 * MS, **circumstance), starved, environment=ALONE)
    assert found.cause == "off_cpu"
    assert f"kept off the CPU for {7 * scale - 7}" in str(found)
    assert "The usual runs are off the CPU too, for 90% of their time." in str(found)


def test_milder_starvation_that_lasts_is_told_but_is_no_cause():
    halved = run(2, cpu_ns=7 * MS)
    found = explain(halved, [halved] * 20, environment=ALONE)
    assert found.cause is None
    assert "it was not slow. Its thread was kept off the CPU for 7.00 ms." in str(found)


def test_a_thread_pool_is_starved_only_if_its_caller_waited_for_a_cpu():
    waiting = run(10, cpu_ns=7 * MS)
    assert explain(waiting, [waiting] * 20).cause is None
    found = explain(waiting, [waiting] * 20, environment={"cpus_allowed": 0.5}, waiting_ns=60 * MS)
    assert found.cause == "off_cpu"
    assert "more threads than CPUs: 4 threads, and 0.5 allowed" in str(found)


def test_an_operator_that_worked_longer_is_blamed_on_a_starved_machine_too():
    slow = run(4, stalls={"conv": 400}, cpu_ns=107 * MS)
    assert explain(slow, [run(4, cpu_ns=7 * MS)] * 20, environment=ALONE).cause == "one_operator"


@pytest.mark.parametrize(
    ("cpu_ms", "usual_ms", "cause"),
    [(25, 7, "one_operator"), (25, 1, "off_cpu"), (20, 7, "off_cpu")],
)
def test_a_stall_that_a_busy_neighbour_doubled(cpu_ms, usual_ms, cause):
    # Where the recorder took runs to be short, up to 8 ms of the CPU time may be from before.
    found = explain(run(stalls={"conv": 50}, cpu_ns=cpu_ms * MS, usual_ns=usual_ms * MS))
    assert found.cause == cause
    assert f"{57 - cpu_ms}.0 ms more than usual off the CPU" in str(found)


def test_an_operator_is_not_blamed_for_the_time_that_it_was_preempted():
    usual, stalls = run(10, cpu_ns=70 * MS), {"conv": 27, "embed": 7, "partition": 6}
    assert explain(run(10, stalls=stalls, cpu_ns=110 * MS), [usual] * 20).cause == "one_operator"
    assert explain(run(10, stalls=stalls, cpu_ns=92 * MS), [usual] * 20).cause is None


@pytest.mark.parametrize(("cpu_ms", "cause"), [(7, None), (57, "one_operator")])
def test_a_stall_without_cpu_time_is_judged_by_stalls_like_it(cpu_ms, cause):
    like_it = [run(stalls={"embed": 50}, cpu_ns=cpu_ms * MS, usual_ns=7 * MS)] * 5
    found = explain(run(stalls={"conv": 40}), USUAL + like_it)
    assert found.cause == cause
    assert ("Most other runs that lost about as much time" in str(found)) == (cause is None)


@pytest.mark.parametrize(
    ("waiting_ms", "throttled_ms", "said"),
    [
        (48, 0, "It spent at least 48.0 ms waiting for a CPU."),
        (48, 45, "Its cgroup's CPU limit throttled it for at least 45.0 ms."),
    ],
)
def test_why_the_thread_was_off_the_cpu(waiting_ms, throttled_ms, said):
    slow = run(stalls={"conv": 50}, cpu_ns=7 * MS)
    found = explain(slow, waiting_ns=waiting_ms * MS, throttled_ns=throttled_ms * MS)
    assert found.cause == "off_cpu"
    assert f"50.0 ms more than usual off the CPU. {said} The largest" in str(found)
    assert "at least" not in str(explain(slow, waiting_ns=MS, throttled_ns=MS))


def test_page_faults_are_told_if_they_can_cost_that_much():
    slow = run(stalls={"conv": 50}, cpu_ns=57 * MS)
    assert "It had 20,000 page faults" in str(explain(slow, page_faults=20_000))
    assert "at least 65,534 page faults" in str(explain(slow, page_faults=65_534))
    assert "page fault" not in str(explain(slow, page_faults=200))


def test_waiting_for_the_gil():
    waited, words = placed(after=15, cpu_ns=7 * MS), "most likely waiting for the GIL"
    found = explain_placed(waited)
    assert found.cause == "off_cpu"
    assert f"15.0 ms passed after its last operator, {words}" in str(found)
    assert words in str(explain_placed(waited, waited, environment=ALONE))
    assert "copies the outputs and waits for the GIL" in str(explain_placed(placed(after=15)))
    for other in (
        explain_placed(placed(after=15, cpu_ns=22 * MS)),
        explain_placed(placed(before=15, cpu_ns=7 * MS)),
        explain_placed(waited, waiting_ns=15 * MS),
        explain_placed(waited, environment={"python": None}),
    ):
        assert "GIL" not in str(other)


def test_copying_a_strided_input():
    slow = placed(before=15, cpu_ns=22 * MS)
    found = explain_placed(slow, strided_input=True)
    assert found.cause == "outside_operators"
    assert "copied: 15.0 ms more than usual passed before the first operator." in str(found)
    assert "strided" not in str(explain_placed(slow))


@pytest.mark.parametrize(
    "slow", [run(cpu_ns=7 * MS), run(cpu_ns=7 * MS, error="no"), run(3, cpu_ns=7 * MS)]
)
@pytest.mark.parametrize("ring", [USUAL, []], ids=["compared", "alone"])
def test_cpu_time_is_always_shown(slow, ring):
    assert "on the CPU for 7.00 ms of the run" in str(explain(slow, ring))


@pytest.mark.parametrize("cold", [{"stalls": {"embed": 6}}, {"outside": 7}])
def test_after_a_pause_one_part_may_hold_the_excess(cold):
    slow = run(**cold, idle_ns=300 * MS)
    assert explain(slow).cause == "idle"
    assert explain(slow, [run(idle_ns=50 * MS)] * 20).cause == "idle"
    assert explain(slow, USUAL + [run(1.1, idle_ns=300 * MS)] * 5).cause == "idle"
    assert explain(replace(slow, idle_ns=MS)).cause != "idle"


def test_a_long_stall_after_a_pause_is_put_down_to_it_if_that_is_the_pattern():
    slow = run(stalls={"conv": 50}, idle_ns=300 * MS)
    assert explain(slow).cause == "one_operator"
    assert explain(slow, USUAL + [slow] * 5).cause == "idle"


def recorded(name, tmp_path):
    packed = BESIDE.parent / "cases" / "traffic" / f"{name}.json.xz"
    if not packed.exists():
        pytest.skip(f"needs {packed}")
    (tmp_path / "saved.json").write_bytes(lzma.decompress(packed.read_bytes()))
    return opscope.load(tmp_path / "saved.json")


def test_a_recording_of_a_starved_service(tmp_path):
    profile = recorded("minilm_starved_service", tmp_path)
    for run_id, cpu_time in ((33, "79.7 ms"), (40, "234 ms")):
        assert profile.explain(run_id).cause == "off_cpu"
        assert f"on the CPU for {cpu_time}" in str(profile.explain(run_id))


def test_a_recording_of_chats(tmp_path):
    profile = recorded("distilgpt2_chats", tmp_path)
    assert {profile.explain(at).cause for at in (41, 101, 151, 201, 261)} == {"larger_input"}
