"""ONNX Runtime's profiles of a GPU. tests/providers reads one that a real provider wrote."""

import json
import random

import pytest

import opscope
from opscope._profile.operator import host_ns_of
from tests.importers.checks import assert_behaves, load_text, totals
from tests.importers.test_onnxruntime import event

GPU, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def kernel(node, ts, dur, pid=-1):
    args = {"parent_name": f"{node}_kernel_time", "stream": "7"}
    fields = {"cat": "Kernel", "pid": pid, "tid": pid, "ph": "X", "name": "some_kernel"}
    return fields | {"ts": ts, "dur": dur, "args": args}


def program(node, ts, dur):
    """As WebGPU writes it."""
    return kernel(node, ts, dur) | {"cat": "Api", "name": f"{node}&Type&Program", "args": {}}


def one_run(start, device=kernel, wide_us=5000):
    """The copy waits on the host for the kernels that the nodes before it have launched."""
    return [
        event("wide", start + 10, 20, op_name="MatMul", provider=GPU),
        device("wide", start + 25, wide_us - 1000),
        device("wide", start + 4025, 1000),
        event("bias", start + 40, 60, op_name="Add", provider=GPU),
        device("bias", start + 5030, 10),
        event("copy", start + 110, 4950, op_name="MemcpyToHost", provider=GPU),
        event("pick", start + 5070, 30, op_name="NonZero", provider=CPU),
        event("model_run", start, 5120),
    ]


def six_runs(device=kernel):
    return [each for run in range(6) for each in one_run(10_000 * run, device, 5000 - run)]


def at_the_end(events, shift_us=0):
    on_device = [e | {"ts": e["ts"] + shift_us} for e in events if e["pid"] < 0]
    return [each for each in events if each["pid"] >= 0] + on_device


@pytest.mark.parametrize(
    "events",
    [
        six_runs(),
        six_runs(lambda *arguments: kernel(*arguments, pid=7)),
        at_the_end(six_runs(program)),
        at_the_end(six_runs(program), shift_us=-25_000),
        sorted(six_runs(), key=lambda each: each["ts"]),
        random.Random(0).sample(six_runs(), 48),
    ],
    ids=["CUDA", "with the host's pid", "WebGPU", "another clock", "sorted", "shuffled"],
)
def test_nodes_are_ranked_by_their_kernels_and_nothing_counts_twice(tmp_path, events):
    profile = load_text(tmp_path, json.dumps(events))
    assert [run.duration_ns for run in profile.runs] == [5_120_000] * 6
    assert {op.name: (op.timed_on, op.self_ns, host_ns_of(op)) for op in profile.operators} == {
        "wide": ("device", 29_985_000, 120_000),
        "bias": ("device", 60_000, 360_000),
        "copy": ("device", 0, 29_700_000),
        "pick": ("host", 180_000, None),
    }
    assert [run.events[0].duration_ns // 1000 for run in profile.runs] == [*range(5000, 4994, -1)]
    assert profile.remainder_ns == 495_000
    assert_behaves(profile, tmp_path)
    assert host_ns_of(opscope.merge([profile, profile]).operators[0]) == 240_000

    lines = [" ".join(line.split()) for line in profile.summary().splitlines()]
    assert lines[lines.index("Costliest operators type per run share") + 1].startswith("wide ")
    assert "copy MemcpyToHost 0 ns 4.95 ms" in lines
    assert "show the time of their kernels on the device" in " ".join(lines)
    assert "timed on the host" not in " ".join(lines)


@pytest.mark.parametrize("form", ["chrome", "speedscope", "pprof", "onnxruntime", "csv"])
def test_such_a_profile_is_exported(tmp_path, form, warnings_logged):
    load_text(tmp_path, json.dumps(six_runs())).export(tmp_path / "out", form)
    assert (tmp_path / "out").stat().st_size > 100
    warnings_logged.clear()


def test_calls_with_unequal_numbers_of_kernels_get_them_by_time(tmp_path):
    events = at_the_end(
        [*one_run(0, program), *one_run(10_000, program), program("bias", 15_050, 7)]
    )
    runs = load_text(tmp_path, json.dumps(events)).runs
    assert [run.events[1].duration_ns for run in runs] == [10_000, 17_000]


@pytest.mark.parametrize(("provider", "own_us"), [(GPU, 2), (CPU, 36)])
def test_a_loop_holds_its_body(tmp_path, provider, own_us):
    events = [
        *(event("step", 20, 5, provider=GPU), kernel("step", 22, 300)),
        event("count", 30, 9, provider=CPU),
        event("SequentialExecutor::Execute", 15, 30),
        *(event("loop", 10, 50, provider=provider), kernel("loop", 400, 2)),
        event("model_run", 0, 500),
    ]
    profile = load_text(tmp_path, json.dumps(events))
    found = [(op.name, op.time.total_ns // 1000, op.self_ns // 1000) for op in profile.operators]
    assert found == [("loop", 309 + own_us, own_us), ("step", 300, 300), ("count", 9, 9)]


def test_a_kernel_of_no_node_is_left_out_and_counted(tmp_path):
    events = [event("a", 1, 5), kernel("gone", -3, 5), event("model_run", 0, 10)]
    profile = load_text(tmp_path, json.dumps(events))
    assert totals(profile) == {"a": (1, 5000)}
    assert "1 device kernel of no node left out" in profile.capture_reason


def test_device_times_do_not_merge_with_host_times(tmp_path):
    events = one_run(0)
    on_host = load_text(tmp_path, json.dumps([each for each in events if each["pid"] > 0]))
    with pytest.raises(opscope.OpscopeError, match="only one has timed the operator"):
        opscope.merge([on_host, load_text(tmp_path, json.dumps(events))])


def test_kernels_of_nodes_without_names(tmp_path, warnings_logged):
    def node(op_type, number, ts, provider):
        args = {"op_name": op_type, "node_index": str(number), "provider": provider}
        return event(f"{op_type}_{number}", ts, 5, **args)

    def unnamed(op_type, ts):
        return program("", ts, 100) | {"name": f"&{op_type}&Program"}

    calls = [node("Cast", 0, 10, GPU), node("Cast", 1, 20, CPU), event("model_run", 0, 900)]
    profile = load_text(tmp_path, json.dumps([*calls, unnamed("Cast", 110)]))
    assert totals(profile) == {"Cast_0": (1, 100_000), "Cast_1": (1, 5000)}

    calls[1] = node("Cast", 1, 20, GPU)
    profile = load_text(tmp_path, json.dumps([*calls, *(unnamed("Cast", n) for n in (30, 40, 50))]))
    assert sum(op.self_ns for op in profile.operators) == 300_000
    assert "kernels of Cast nodes without names; their sum is exact" in warnings_logged.pop()


@pytest.mark.parametrize(("kernels", "timed_runs"), [(0, 1), (1, 1), (200, 200)])
def test_runs_without_calls_are_replays_unless_their_kernels_are_timed(
    tmp_path, kernels, timed_runs
):
    runs = [event("model_run", 1000 * run, 950) for run in range(200)]
    on_device = [program("a", 1000 * run, 900) for run in range(kernels)]
    profile = load_text(tmp_path, json.dumps([event("a", 5, 900, provider=GPU), *runs, *on_device]))
    assert profile.operators[0].self_ns == 900_000 * timed_runs
    assert profile.remainder_ns == 50_000 * timed_runs
    assert ("199 of 200 runs replayed" in profile.summary()) == (timed_runs == 1)
