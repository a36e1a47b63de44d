"""speedscope and pprof."""

from opscope._profile.model_info import ModelInfo
from opscope._words import printable
from tests.export.samples import (
    HOSTILE,
    device_profile,
    hostile_profile,
    parallel_profile,
    recorded_loop,
    whole_runs_profile,
)
from tests.export.viewers import pprof, pprof_top, speedscope
from tests.profiles import RunRow, loop_profile, make_profile, operator, ticks_profile


def test_speedscope_has_totals_and_then_timelines(export):
    totals, timeline = speedscope(export(loop_profile(), "speedscope"))
    own_ns = {("project",): 10_000, ("repeat",): 2000, ("repeat", "step"): 4000}
    assert totals["unit"] == timeline["unit"] == "nanoseconds"
    assert totals["stacks"] == {
        ("model.onnx", *stack): ns for stack, ns in (own_ns | {("(remainder)",): 4000}).items()
    }
    assert timeline["stacks"] == {
        ("run", *stack): ns for stack, ns in (own_ns | {(): 4000}).items()
    }
    assert [event["at"] for event in timeline["events"][:4]] == [0, 100, 4100, 4200]


def test_pprof_has_own_times_calls_and_labels(export):
    path = export(loop_profile(), "pprof")
    assert pprof_top(path) == {
        "model.onnx": (0, 20_000),
        "project": (10_000, 10_000),
        "repeat": (2000, 6000),
        "step": (4000, 4000),
        "(remainder)": (4000, 4000),
    }
    assert pprof_top(path, "-sample_index=calls")["step"] == (4, 4)
    assert pprof_top(path, "-tagfocus=op_type=Add")["repeat"] == (0, 4000)
    assert pprof_top(path, "-files")["MatMul"] == (10_000, 10_000)


def test_a_recorded_loop_adds_up(export, backend):
    profile = recorded_loop(backend)
    whole_ns = profile.latency.total_ns
    found = speedscope(export(profile, "speedscope"))
    assert [sum(each["stacks"].values()) for each in found] == [whole_ns, whole_ns]
    top = pprof_top(export(profile, "pprof"))
    assert top[profile.model.name] == (0, whole_ns)
    for op in profile.operators:
        assert top.get(op.name, (0, 0)) == (op.self_ns, op.time.total_ns)


def test_overlap_is_named_and_has_no_negative_width(export):
    note = "Operators overlap, so they add up to 3.00 us more than the runs."
    totals, *timelines = speedscope(export(parallel_profile(), "speedscope"))
    assert note in totals["name"] and sum(totals["stacks"].values()) == 13_000
    assert [sum(each["stacks"].values()) for each in timelines] == [10_000, 6000, 1000]
    path = export(parallel_profile(), "pprof")
    assert note in pprof(path, "-comments") and pprof_top(path)["model.onnx"] == (0, 13_000)


def test_a_sample_is_not_scaled_up(export):
    totals, _, device = speedscope(export(device_profile(), "speedscope"))
    assert "timed on 1 of 3 runs" in totals["name"] and sum(totals["stacks"].values()) == 9000
    assert device["name"].endswith("device (starts not measured)")
    path = export(device_profile(), "pprof")
    assert "timed on the device" in pprof(path, "-comments")
    assert pprof_top(path)["model.onnx"] == (0, 9000)


def test_whole_runs_alone(export):
    top = pprof_top(export(whole_runs_profile(), "pprof"))
    assert top == {"model.onnx": (0, 16_000), "(operators not timed)": (16_000, 16_000)}


def test_ticks_stay_ticks(export):
    totals, timeline = speedscope(export(ticks_profile(), "speedscope"))
    assert totals["unit"] == timeline["unit"] == "none" and "in ticks" in totals["name"]
    assert totals["weights"] == [12_000, 22]
    assert timeline["name"].endswith("(starts not measured)") and timeline["endValue"] == 12_022
    assert "time/ticks" in pprof(export(ticks_profile(), "pprof"), "-raw")


def test_names_stay_text(export):
    totals, timeline = speedscope(export(hostile_profile(), "speedscope"))
    assert [stack[-1] for stack in totals["stacks"]] == [*HOSTILE, "(remainder)"]
    assert all((f"run {text}", text) in timeline["stacks"] for text in HOSTILE)
    path = export(hostile_profile(), "pprof")
    top = pprof_top(path)
    assert [top[printable(text)][0] for text in HOSTILE] == [1000, 2000, 3000, 4000]
    assert "\x1b" not in pprof(path, "-raw")


def test_pprof_keeps_apart_names_that_look_alike(export):
    operators = [operator(name) for name in ("a\n", "a\\n", "model")]
    profile = make_profile(operators, [RunRow(300)], model=ModelInfo("model", "1-a"))
    assert sorted(pprof_top(export(profile, "pprof")).values()) == [(0, 300), *[(100, 100)] * 3]
