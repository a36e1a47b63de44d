"""`opscope bench` with several arms. The tests of its figures run on a fake machine."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import opscope
from opscope._cli import bench_arms, bench_rounds
from opscope._cli.bench_compare import COMPARISON_SESSIONS, MAX_SESSIONS
from opscope._cli.main import main
from tests.backends_under_test import ONNX, TFLITE, X, installed

MS = 1_000_000
GATE = ("old", "new", "--fail-above", "5%")


@dataclass
class Machine:
    """Clocks that move only when a model runs or the benchmark sleeps."""

    # By model, a function of (session, run) that gives the run's (wall time, CPU time).
    costs: dict = field(default_factory=dict)
    sleeps_in_a_run: int = 0
    spin_ns: int = 0  # How long the other threads of a session spin after its run.
    clock_step_ns: int = 1  # Of the thread's CPU clock.
    now: int = 0
    thread: int = 0
    others: int = 0
    spin_until: int = 0
    sleeps: int = 0
    sessions: Counter = field(default_factory=Counter)
    open_sessions: list = field(default_factory=list)
    most_open: int = 0
    log: list = field(default_factory=list)  # The model of each run.

    def wait(self, ns):
        self.others += max(min(self.spin_until - self.now, ns), 0)
        self.now += ns

    def run(self, session):
        wall_ns, cpu_ns = self.costs[session.name](session.number, len(self.log))
        self.log.append(session.name)
        if session.threads > 1:
            self.spin_until = self.now + round(wall_ns) + self.spin_ns
        self.wait(round(wall_ns))
        self.thread += round(cpu_ns)
        self.sleeps += self.sleeps_in_a_run


def steady(wall_ms, cpu_ms=None):
    return lambda session, run: (wall_ms * MS, (wall_ms if cpu_ms is None else cpu_ms) * MS)


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("old", "new", "third"):
        Path(name).write_bytes(installed(ONNX).models.chain())


@pytest.fixture
def machine(models, monkeypatch):
    fake = Machine({"old": steady(2), "new": steady(2)})

    class Session(opscope.Session):
        def __init__(self, model, *, threads, **arguments):
            super().__init__(model, threads=threads, **arguments)
            self.name, self.threads = Path(model).name, threads or 1
            self.number = fake.sessions[self.name]
            fake.sessions[self.name] += 1
            fake.open_sessions.append(self)
            fake.most_open = max(fake.most_open, len(fake.open_sessions))

        def run(self, feed):
            fake.run(self)

        def close(self):
            fake.open_sessions.remove(self)
            super().close()

    clocks = SimpleNamespace(
        perf_counter_ns=lambda: fake.now,
        thread_time_ns=lambda: fake.thread - fake.thread % fake.clock_step_ns,
        process_time_ns=lambda: fake.thread - fake.thread % fake.clock_step_ns + fake.others,
        sleep=lambda seconds: fake.wait(round(seconds * 1e9)),
    )
    usage = SimpleNamespace(getrusage=lambda _: SimpleNamespace(ru_nvcsw=fake.sleeps))
    monkeypatch.setattr(bench_arms, "Session", Session)
    monkeypatch.setattr(bench_rounds, "time", clocks)
    monkeypatch.setattr(bench_rounds, "resource", usage)
    return fake


@pytest.fixture
def bench(capsys):
    def run(*arguments):
        status = main(["bench", *arguments])
        out, err = capsys.readouterr()
        rows = [re.split(r"\s{2,}", line) for line in out.partition("\n\n")[0].splitlines()]
        return SimpleNamespace(
            status=status, out=out, err=err, rows=rows, text=" ".join(out.split())
        )

    return run


def test_the_table_has_latency_throughput_cpu_time_and_the_change(machine, bench):
    machine.costs = {"old": steady(4, 2), "new": steady(5, 3)}
    result = bench("old", "new", "--threads", "1", "--runs", "50")
    assert result.status == 0
    assert result.rows == [
        ["model", "threads", "p50", "p99", "runs/s", "CPU/run", "change", "noise"],
        ["old", "1", "4.00 ms", "4.00 ms", "250", "2.00 ms"],
        ["new", "1", "5.00 ms", "5.00 ms", "200", "3.00 ms", "+50.0%", "0.0%"],
    ]
    assert "Shapes x [1, 4] Measured 50 runs for each row, in 8 sessions" in result.text
    assert "The change is from old, in CPU time." in result.text


def test_arms_take_short_turns_in_every_order_and_have_several_sessions(machine, bench):
    machine.costs = {name: steady(10) for name in ("old", "new", "third")}
    bench("old", "new", "third", "--threads", "1", "--runs", "200", "--warmup", "0")
    rounds = [tuple(machine.log[at : at + 3]) for at in range(0, len(machine.log), 3)]
    assert len(rounds) == 200
    assert set(rounds) == set(itertools.permutations(machine.costs))
    assert machine.sessions == dict.fromkeys(machine.costs, COMPARISON_SESSIONS)
    assert (machine.most_open, machine.open_sessions) == (3, [])


@pytest.mark.parametrize("runs", [1, 7, 8, 101])
def test_each_arm_makes_exactly_the_runs_asked_for(machine, bench, runs):
    machine.costs = {"old": steady(0.01), "new": steady(3)}
    bench("old", "new", "--threads", "1", "--runs", str(runs), "--warmup", "0")
    assert Counter(machine.log) == {"old": runs, "new": runs}


def test_seconds_are_for_each_arm_and_buy_more_sessions(machine, bench):
    bench("old", "new", "--threads", "1", "--seconds", "2", "--warmup", "0")
    assert 4 <= machine.now / 1e9 < 4.5
    assert machine.sessions["new"] == 2 * COMPARISON_SESSIONS


@pytest.mark.parametrize(
    ("work", "status", "verdict"),
    [
        (1.1, 1, "FAILED: +10.0% in CPU time is above the limit of 5%."),
        (1.04, 0, "Passed: +4.0% in CPU time is within the limit of 5%."),
        (0.5, 0, "Passed: -50.0% in CPU time is within the limit of 5%."),
    ],
)
def test_waiting_for_the_cpu_does_not_change_the_verdict(machine, bench, work, status, verdict):
    random = np.random.default_rng(0)
    machine.costs = {
        "old": lambda *_: (2 * MS + random.integers(9) * MS, 2 * MS),
        "new": lambda *_: (2 * MS * work + random.integers(3) * MS, 2 * MS * work),
    }
    result = bench(*GATE)
    assert (result.status, result.out.splitlines()[-1]) == (status, verdict)
    assert result.rows[1][1] == "1"  # The gate's default.
    assert machine.sessions["new"] == COMPARISON_SESSIONS


def test_a_machine_that_slows_down_slows_both_arms_alike(machine, bench):
    machine.costs = dict.fromkeys(("old", "new"), lambda _, run: [MS * (1 + run / 2000)] * 2)
    assert bench(*GATE).out.splitlines()[-1].startswith("Passed: ")


def test_one_unlucky_session_does_not_fail_the_gate(machine, bench):
    machine.costs["new"] = lambda session, _: [(4 if session == 2 else 2) * MS] * 2
    assert "Passed: +0.0%" in bench(*GATE).out


@pytest.mark.parametrize(
    ("durations_ms", "doubt"),
    [
        ((1.6, 2.5), "is within the limit of 5%, but noise could hide a slowdown of"),
        ((1.7, 2.7), "is above the limit of 5%, but noise could explain that"),
    ],
)
def test_noise_that_hides_the_limit_is_inconclusive(machine, bench, durations_ms, doubt):
    machine.costs["new"] = lambda session, _: [durations_ms[session % 2] * MS] * 2
    result = bench(*GATE)
    assert (result.status, machine.sessions["new"]) == (0, MAX_SESSIONS)
    assert "INCONCLUSIVE: " in result.text and doubt in result.text
    assert "passed" not in result.text.lower()


def test_more_sessions_are_opened_until_the_verdict_is_clear(machine, bench):
    machine.costs["new"] = lambda session, _: [(1.9, 2.1)[session % 2] * MS] * 2
    assert "INCONCLUSIVE" in bench(*GATE, "--runs", "80").out
    machine.sessions.clear()
    assert "Passed" in bench(*GATE).out
    assert COMPARISON_SESSIONS < machine.sessions["new"] < MAX_SESSIONS


def test_too_few_runs_are_inconclusive(machine, bench):
    result = bench(*GATE, "--runs", "2")
    assert result.rows[2][-2:] == ["+0.0%", "unknown"]
    assert "INCONCLUSIVE" in result.text and "too few runs" in result.text


@pytest.mark.parametrize(
    ("arguments", "facts"),
    [(["--threads", "2"], {}), ([], {"sleeps_in_a_run": 1}), ([], {"clock_step_ns": 10 * MS})],
)
def test_wall_time_is_judged_where_cpu_time_says_too_little(machine, bench, arguments, facts):
    vars(machine).update(facts, costs={"old": steady(2, 1), "new": steady(3, 1)})
    result = bench(*GATE, *arguments)
    assert result.status == 1
    assert "in wall time" in result.text and "FAILED: +50.0% is above" in result.text


def test_cpu_time_counts_an_arms_own_threads_and_not_those_that_still_spin(machine, bench):
    machine.spin_ns = 35 * MS
    rows = bench("old", "--threads", "1,2", "--runs", "30").rows
    assert [(row[1], row[-1]) for row in rows[1:]] == [("1", "2.00 ms"), ("2", "4.00 ms")]
    assert machine.spin_until <= machine.now


def test_each_model_is_judged_against_the_first_and_one_failure_fails(machine, bench):
    machine.costs["third"] = steady(3)
    result = bench("old", "new", "third", "--fail-above", "5%", "--dim", "batch=2,3")
    assert result.status == 1
    assert re.findall(r"^(\w+): .*\((.*)\)", result.out, re.MULTILINE) == [
        (verdict, f"{model}, 1 thread, batch={batch}")
        for batch in (2, 3)
        for verdict, model in (("Passed", "new"), ("FAILED", "third"))
    ]


def test_a_sweep_runs_every_combination(models, bench):
    result = bench("old", "old", "--threads", "1,2,1", "--dim", "batch=2,16", "--runs", "2")
    assert [row[:3] for row in result.rows] == [["model", "threads", "batch"]] + [
        [model, threads, batch]
        for batch in ("2", "16")
        for threads in "12"
        for model in ("old", "old (2)")
    ]
    assert "Shapes batch=2: x [2, 4] Shapes batch=16: x [16, 4]" in result.text
    assert max(map(len, result.out.splitlines())) <= 100


def test_every_backend_can_be_compared(backend, tmp_path, bench):
    (path := tmp_path / "model").write_bytes(backend.models.chain())
    result = bench(str(path), str(path), "--backend", backend.name, "--runs", "3")
    assert (result.status, len(result.rows)) == (0, 3)
    assert "Shapes x [1, 4]" in result.text


def test_models_of_two_formats_share_a_dimension_by_its_position(models, bench):
    Path("lite").write_bytes(installed(TFLITE).models.chain())
    result = bench("old", "lite", "--dim", "x[0]=5", "--threads", "1", "--runs", "1")
    assert "Shapes x[0]=5: x [5, 4]" in result.text


def test_says_when_models_ran_on_different_shapes(models, bench):
    Path("new").write_bytes(ONNX.models.two_inputs())
    text = bench("old", "new", "--threads", "1", "--runs", "1").text
    assert "Shapes old: x [1, 4] Shapes new: a [2, 3], b [2, 3]" in text
    assert "Warning old and new ran on inputs of different shapes." in text


def test_all_arms_take_the_inputs_of_a_file(models, bench):
    np.savez("inputs.npz", x=X.repeat(6, 0))
    assert "x [6, 4]" in bench("old", "new", "--inputs", "inputs.npz", "--runs", "1").text


@pytest.mark.parametrize("flag", ["--brief", "--all"])
def test_summaries_come_before_the_table_on_request(models, bench, flag):
    arguments = "old", "new", "--threads", "1", "--runs", "3"
    assert "Abs" not in bench(*arguments).out
    _, old, new = re.split(r"== \w+, 1 thread ==", bench(*arguments, flag).out)
    assert "Abs" in old and "Abs" in new and "runs/s" in new


def test_a_path_stays_text(models, bench):
    Path("old").rename(name := "[red]\x1b[2J")
    out = bench(name, "new", "third", "--fail-above", "5%", "--runs", "1", "--brief").out
    assert "\x1b" not in out and "[red]\\x1b[2J" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fail-above", "5%"], "give the old one, and then the new one"),
        (["new", "--fail-above", "5"], "must be a percentage"),
        (["new", "-o", "out.json"], "-o saves one profile"),
        (["--threads", "1,2", "-o", "out.json"], "-o saves one profile"),
        (["--threads", "1,0"], "must be a whole number above 0"),
        (["--threads", "1,,2"], "must be a whole number above 0"),
        (["absent"], "cannot read the model 'absent'"),
        (["--dim", "16"], "must look like sequence_length=16,128"),
        (["--dim", "batch=-1"], "sizes from 0 up"),
        (["--dim", "length=2"], "no free dimension of old with 'length': use 'batch'"),
        (["--dim", "x[1]=2"], "no free dimension of old with 'x[1]'"),
        (["--dim", "batch=2", "--dim", "batch=3"], "names 'batch' twice"),
        (["--dim", "batch=2", "--dim", "x[0]=3"], "one dimension of old twice"),
        (["--dim", "batch=2", "--inputs", "x.npz"], "cannot go with --inputs"),
        (["--dim", "batch=1,99999999999"], "past the limit"),
        (["--dim", "batch=1,2", "--shape", "4"], "must have shape [?, 4], not [4]"),
    ],
)
def test_bad_arguments_get_one_line(models, bench, arguments, message):
    result = bench("old", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
