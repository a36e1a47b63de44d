"""Each cause, planted in a real runtime.

A busy machine can add a real cause of its own to any one run, so most are planted a few times.
"""

import os
import signal
import statistics
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import opscope
from opscope._cli.main import main
from opscope._profile.runs import Novelty, novelty_of
from tests.backends_under_test import ONNX, installed, loop_inputs
from tests.models.decoder import decoder, decoder_inputs, stall_inputs, with_stall
from tests.models.stalling import padding, padding_inputs, waves
from tests.support import ROOT

WIDE = 1 << 23
TRIES = 4


def padding_session(backend, **recording):
    model = padding(backend.name)
    return opscope.Session(model, threads=1, recording=opscope.Recording(**recording))


def repeat(session, inputs, count=30):
    for _ in range(count):
        session.run(inputs)


def explanations(profile, tag="planted"):
    return [profile.explain(run) for run in profile.runs if run.tag == tag]


def planted(new_session, usual, odd, before=lambda: None):
    """Explanations of the run of `odd`, amid usual runs, each in a session of its own."""
    for _ in range(TRIES):
        with new_session() as session:
            repeat(session, usual)
            before()
            with opscope.tag("planted"):
                session.run(odd)
            repeat(session, usual)
            yield from explanations(session.profile())


def first_with(cause, found):
    others = []
    for explanation in found:
        if explanation.cause == cause:
            return explanation
        others.append(str(explanation))
    pytest.fail(f"none was put down to {cause}: {others}")


@pytest.mark.needs("resizing")
def test_one_stall_among_200_000_runs_is_found_by_its_tag(backend, tmp_path, capsys):
    usual = padding_inputs(backend.name)
    with padding_session(backend) as session:
        repeat(session, usual, 100_000)
        with opscope.tag("request-81"):
            session.run(padding_inputs(backend.name, 2 * WIDE))
        repeat(session, usual, 99_999)
        profile = session.profile()
    assert profile.latency.count == 200_000
    assert profile.runs[0].id > 100_001
    (stall,) = [run for run in profile.slow_runs if run.tag == "request-81"]
    explanation = profile.explain(stall)
    assert stall.id == 100_001
    assert_is_planted_stall(explanation, stall, "padded")

    profile.save(tmp_path / "saved.json")
    assert main(["explain", str(tmp_path / "saved.json"), "--tag", "request-81"]) == 0
    assert " ".join(capsys.readouterr().out.split()).startswith(str(explanation))


def test_a_stall_in_a_decoding_step_is_kept_though_prefills_take_longer():
    installed(ONNX)
    with opscope.Session(with_stall(decoder()), threads=1) as session:
        for prompt in (900, 1000, 1100):
            session.run(decoder_inputs(prompt, 0) | stall_inputs())
        for past in range(100, 160):  # Every step has a new shape.
            with opscope.tag("planted" if past == 150 else "step"):
                session.run(decoder_inputs(1, past) | stall_inputs(WIDE * (past == 150)))
        profile = session.profile()
    (stall,) = [run for run in profile.slow_runs if run.tag == "planted"]
    assert_is_planted_stall(profile.explain(stall), stall, "stall")
    assert profile.explain(2).cause in ("larger_input", "off_cpu")


@pytest.mark.needs("resizing")
def test_a_stall_on_a_short_input_is_kept_among_long_ones(backend):
    with padding_session(backend, slow_runs=16) as session:
        for turn in range(12):
            repeat(session, padding_inputs(backend.name, rows=4), 5)
            session.run(padding_inputs(backend.name, rows=1 << 23))
            if turn == 9:
                session.run(padding_inputs(backend.name, rows=4))
                with opscope.tag("planted"):
                    session.run(padding_inputs(backend.name, WIDE, rows=4))
        profile = session.profile()
    (stall,) = [run for run in profile.slow_runs if run.tag == "planted"]
    assert_is_planted_stall(profile.explain(stall), stall, "padded")


def assert_is_planted_stall(explanation, run, name):
    assert explanation.operators[0].name == name
    # A busy machine may keep the thread off the CPU for longer than the stall takes.
    was_preempted = run.cpu_ns is not None and run.cpu_ns < 0.6 * run.duration_ns
    assert explanation.cause in ("one_operator", "off_cpu" if was_preempted else "one_operator")


def test_the_first_run_after_resume_is_not_the_sessions_first(backend):
    with backend.session("loop") as session:
        session.recorder.pause()
        repeat(session, loop_inputs(3))
        session.recorder.resume()
        repeat(session, loop_inputs(3))
        profile = session.profile()
    assert novelty_of(profile.runs[0]) == Novelty.NONE
    assert "first" not in str(profile.explain(profile.runs[0]))


def test_a_strided_input():
    installed(ONNX)
    usual = padding_inputs(ONNX.name, rows=1 << 20)
    strided = usual | {"x": np.ones((1 << 20, 16), np.float32)[:, 0]}
    found = planted(lambda: padding_session(ONNX), usual, strided)
    assert "before the first operator" in str(first_with("outside_operators", found))


def test_more_turns_of_a_loop(backend):
    found = planted(lambda: backend.session("loop"), loop_inputs(3), loop_inputs(1000))
    assert "turned 1,000 times, against the usual 3." in str(first_with("loop_turns", found))


def test_more_turns_than_there_is_room_for(backend):
    with backend.session("loop", buffer_events=1024) as session:
        repeat(session, loop_inputs(3))
        with opscope.tag("planted"):
            session.run(loop_inputs(100_000))
        repeat(session, loop_inputs(3))
        profile = session.profile()
    (run,) = [run for run in profile.slow_runs if run.tag == "planted"]
    assert run.truncated
    assert "turned at least" in str(first_with("loop_turns", [profile.explain(run)]))


@pytest.mark.needs("resizing")
def test_a_first_run(backend):
    with padding_session(backend) as session:
        repeat(session, padding_inputs(backend.name))
        assert session.profile().explain(1).cause == "first_run"


@pytest.mark.needs("resizing")
def test_a_new_shape(backend):
    def found():
        # Smaller than the usual input, so that only its novelty can slow it.
        for _ in range(TRIES):
            with padding_session(backend) as session:
                repeat(session, padding_inputs(backend.name, rows=8))
                with opscope.tag("planted"):
                    session.run(padding_inputs(backend.name, rows=7))
                repeat(session, padding_inputs(backend.name, rows=7))
                yield from explanations(session.profile())

    assert "first run with these input shapes" in str(first_with("new_shape", found()))


@pytest.mark.needs("resizing")
def test_a_larger_input(backend):
    usual, large = (padding_inputs(backend.name, rows=rows) for rows in (4, 1 << 20))
    found = planted(lambda: padding_session(backend), usual, large)
    assert "was 1,048,576 against the usual 4" in str(first_with("larger_input", found))


@pytest.mark.needs("strings")
def test_time_outside_operators(backend):
    # The runtime is handed a copy of the long word, which no operator reads.
    usual, odd = ({"words": np.array(["a", "b" * size], object)} for size in (1, 1 << 24))
    first_with("outside_operators", planted(lambda: backend.session("strings"), usual, odd))


@pytest.mark.needs("resizing")
def test_everything_slower_after_a_long_idle(backend):
    def idle():
        np.ones(1 << 23).sum()  # Other work takes over the caches meanwhile.
        time.sleep(0.15)

    usual = padding_inputs(backend.name)
    first_with("idle", planted(lambda: padding_session(backend), usual, usual, idle))


def test_everything_slower_with_other_runs_in_flight():
    installed(ONNX)  # TFLite's runs take turns.
    inputs, count = np.ones(1 << 21, np.float32), 6
    barrier = threading.Barrier(count)

    def crowd():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Of this thread alone.
        barrier.wait()
        with opscope.tag("planted"):
            session.run(inputs)

    with opscope.Session(waves(), threads=1) as session:
        repeat(session, inputs, 10)
        threads = [threading.Thread(target=crowd) for _ in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        found = explanations(session.profile())
    assert "other runs in flight" in str(first_with("concurrency", found))


WORKER = """
import sys, time
import opscope
from tests.models.stalling import padding, padding_inputs

backend, path, wanted = sys.argv[1:]
session = opscope.Session(padding(backend), threads=1)
inputs = padding_inputs(backend, 7 << 20)
for _ in range(20):
    session.run(inputs)
print(flush=True)
# On a busy machine, most stops find it preempted between two runs, and those do not count.
stalls = 0
while stalls < int(wanted):
    started = time.monotonic()
    session.run(inputs)
    if time.monotonic() - started > 0.19:
        events = session.profile().runs[-1].events
        took = {event.operator.name: event.duration_ns for event in events}
        stalls += took["padded"] > 190_000_000
session.profile().save(path)
"""


@pytest.mark.needs("resizing")
def test_off_the_cpu_inside_an_operator(backend, tmp_path):
    path = tmp_path / "worker.json"
    command = [sys.executable, "-c", WORKER, backend.name, str(path), str(TRIES)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            for _ in range(50 * TRIES):
                time.sleep(0.03)
                if child.poll() is not None:
                    break
                child.send_signal(signal.SIGSTOP)
                time.sleep(0.2)
                child.send_signal(signal.SIGCONT)
        finally:
            child.kill()
    profile = opscope.load(path)
    stopped = [profile.explain(run) for run in profile.runs if run.duration_ns > 190_000_000]
    first_with("off_cpu", (each for each in stopped if "padded" in list(each.excess_ns)[:1]))


@pytest.mark.parametrize("width", [0, 7 << 20], ids=["brief", "long"])
@pytest.mark.needs("resizing")
def test_a_steady_load_is_given_no_cause_that_is_not_there(backend, width):
    with padding_session(backend) as session:
        repeat(session, padding_inputs(backend.name, width), 300 if width else 20_000)
        profile = session.profile()
    by_duration = sorted(profile.runs, key=lambda run: run.duration_ns)
    usual_ns = statistics.median(run.duration_ns for run in by_duration)
    for run in by_duration[: len(by_duration) // 2 : len(by_duration) // 40]:
        if profile.explain(run).cause is not None:  # The machine may be busy all the time.
            assert profile.explain(run).cause == "off_cpu"
            assert run.duration_ns - run.cpu_ns >= run.duration_ns / 6

    for run in [*profile.slow_runs, *by_duration[-20:]]:
        explanation = profile.explain(run)
        excess_ns = run.duration_ns - usual_ns
        outside_ns = run.duration_ns - sum(
            event.duration_ns for event in run.events if event.operator.parent is None
        )
        borne_out = {
            None: True,
            "first_run": run.id == 1 and novelty_of(run) == Novelty.FIRST_RUN,
            "off_cpu": run.cpu_ns is not None and run.duration_ns - run.cpu_ns > excess_ns / 4,
            "one_operator": max(event.duration_ns for event in run.events) > excess_ns / 4,
            "outside_operators": outside_ns > excess_ns / 4,
            "idle": (run.idle_ns or 0) >= 100_000_000,
        }
        assert borne_out.get(explanation.cause), str(explanation)
        if explanation.cause in ("one_operator", "outside_operators") and run.cpu_ns is None:
            assert "no telling" in str(explanation)
