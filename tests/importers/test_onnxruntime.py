import json
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope._importers import onnxruntime_events, source
from tests.importers.checks import AWKWARD_NAMES, assert_behaves, load_text, refusal, totals
from tests.profiles import contents
from tests.support import assert_sound, names

onnxruntime = pytest.importorskip("onnxruntime")
models = pytest.importorskip("tests.models.onnx_models")

X = {"x": np.ones(4, np.float32)}
NESTED = {"trips": np.array(3), "x": np.ones((2, 4), np.float32)}


@pytest.fixture
def profiled(tmp_path):
    def text_of_profile(model, feed, runs=3, threads=1, **settings):
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(tmp_path / "real")
        options.intra_op_num_threads = 1
        for name, value in settings.items():
            setattr(options, name, value)
        session = onnxruntime.InferenceSession(model, options)
        together = threading.Barrier(threads)

        def work():
            together.wait()
            for _ in range(runs):
                session.run(None, feed)

        workers = [threading.Thread(target=work) for _ in range(threads)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return Path(session.end_profiling()).read_text()

    return text_of_profile


def own_totals(text):
    calls, ns = Counter(), Counter()
    for each in json.loads(text):
        name = each["name"].removesuffix("_kernel_time")
        if name != each["name"] or name == "model_run":
            calls[name] += 1
            ns[name] += each["dur"] * 1000
    return {name: (calls[name], ns[name]) for name in calls}


def our_totals(profile):
    return totals(profile) | {"model_run": (profile.latency.count, profile.latency.total_ns)}


def event(name, ts, dur, tid=1, **args):
    is_session = name in ("model_run", "SequentialExecutor::Execute")
    fields = {"cat": "Session" if is_session else "Node", "pid": 7, "tid": tid, "ph": "X"}
    return fields | {
        "name": name + "_kernel_time" * (not is_session),
        "ts": ts,
        "dur": dur,
        "args": args,
    }


def test_subgraphs_nest_and_totals_are_the_files_own(profiled, tmp_path):
    text = profiled(models.nested(), NESTED)
    profile = load_text(tmp_path, text)
    assert our_totals(profile) == own_totals(text)
    assert [(op.name, op.parent and op.parent.name) for op in profile.operators] == [
        ("summed", None),
        ("running", "summed"),
        ("y", None),
        ("parity", "y"),
        ("even", "y"),
        ("chosen", "y"),
        ("doubled", "chosen"),
        ("negated", "chosen"),
    ]
    running, run = profile.operators[1], profile.runs[0]
    assert (running.op_type, running.placement, running.index) == ("Add", "CPUExecutionProvider", 0)
    assert [(spec.dtype, spec.shape) for spec in running.inputs] == [(np.float32, (4,))] * 2
    assert names(run)[:8] == [
        "summed",
        "running",
        "running",
        "y",
        "parity",
        "even",
        "chosen",
        "doubled",
    ]
    assert (run.started_at, run.host, run.pid) == (None, None, json.loads(text)[0]["pid"])
    assert profile.load_ns == 1000 * sum(each["dur"] for each in json.loads(text)[:2])
    assert all(op.self_ns >= 0 for op in profile.operators)
    assert_behaves(profile, tmp_path)


@pytest.mark.parametrize(
    "form",
    [
        lambda events: json.dumps(events, indent=2).replace("\n", "\r\n"),
        lambda events: "\ufeff" + json.dumps(events, separators=",:", sort_keys=True),
        lambda events: json.dumps(sorted(events, key=lambda each: each["ts"])),
    ],
    ids=["indented", "minified", "sorted by start"],
)
def test_another_layout_reads_the_same_in_small_parts(profiled, tmp_path, monkeypatch, form):
    text = profiled(models.nested(), NESTED)
    expected = contents(load_text(tmp_path, text))
    monkeypatch.setattr(source, "_HEAD_BYTES", 300)
    monkeypatch.setattr(source, "_CHUNK_BYTES", 700)
    assert contents(load_text(tmp_path, form(json.loads(text)))) == expected


def test_concurrent_runs_keep_their_own_nodes(profiled, tmp_path):
    text = profiled(models.loop(), X | {"trips": np.array(20)}, runs=10, threads=3)
    profile = load_text(tmp_path, text)
    assert our_totals(profile) == own_totals(text)
    assert len({run.thread for run in profile.runs}) == 3
    assert all(names(run) == ["y", *["halved", "raised"] * 20] for run in profile.runs)


def test_nodes_on_a_pool_belong_to_the_run_of_their_time(profiled, tmp_path):
    parallel = {"execution_mode": onnxruntime.ExecutionMode.ORT_PARALLEL, "inter_op_num_threads": 2}
    text = profiled(models.wide(), {"x": np.ones((2, 64), np.float32)}, **parallel)
    profile = load_text(tmp_path, text)
    assert our_totals(profile) == own_totals(text)
    assert all(sorted(names(run)) == sorted(totals(profile)) for run in profile.runs)


def test_a_pools_node_in_overlapping_runs_is_given_to_neither(tmp_path, warnings_logged):
    events = [
        event("a", 12, 3, tid=3),
        event("a", 25, 4, tid=3),
        event("model_run", 10, 30, tid=1),
        event("model_run", 20, 30, tid=2),
        event("model_run", 60, 5, tid=2),
    ]
    profile = load_text(tmp_path, json.dumps(events))
    assert "on a pool during several runs (1)" in warnings_logged.pop()
    assert totals(profile) == {"a": (2, 7000)}
    assert [names(run) for run in profile.runs] == [["a"], [], []]
    assert [(run.concurrency, run.idle_ns) for run in profile.runs] == [
        (2, None),
        (2, 0),
        (1, 10_000),
    ]


def test_nodes_within_one_microsecond_do_not_nest(tmp_path):
    events = [event("a", 5, 0), event("b", 5, 0), event("c", 5, 2), event("model_run", 5, 2)]
    profile = load_text(tmp_path, json.dumps(events))
    assert [(op.name, op.parent) for op in profile.operators] == [(n, None) for n in "abc"]
    assert_sound(profile)


def test_a_file_cut_anywhere_gives_its_whole_runs(tmp_path, warnings_logged):
    shapes = {"input_type_shape": [{"float": [4]}]}
    events = [
        each
        for at in (0, 100)
        for each in (event("é", at + 1, 5, **shapes), event("model_run", at, 10))
    ]
    lines = [json.dumps(each, ensure_ascii=False).encode() for each in events]
    content = b"[\n" + b",\n".join(lines) + b"\n]"
    first_node, first_run, _, second_run = (content.index(line) + len(line) for line in lines)
    for length in range(3, len(content)):
        if length < first_node:
            assert "cut off" in refusal(tmp_path, content[:length]), length
            warnings_logged.clear()
            continue
        profile = load_text(tmp_path, content[:length])
        runs = (length >= first_run) + (length >= second_run)
        assert (profile.latency.count, totals(profile)["é"][0]) == (runs, runs or 1), length
        assert profile.remainder_ns == (5000 * runs if runs else None)
        assert "is cut off" in warnings_logged.pop()


def test_stray_commas_are_read_with_a_warning(profiled, tmp_path, warnings_logged):
    text = profiled(models.sequence(), X | {"items": [X["x"]]})
    expected = contents(load_text(tmp_path, text))
    clean = '"input_type_shape" : [{"float":[4]}]'
    for stray in ('[{"float":[4]},]', '[,{"float":[4]}]'):
        old = text.replace(clean, f'"input_type_shape" : {stray}')
        assert contents(load_text(tmp_path, old)) == expected
        assert "stray commas in 3 events" in warnings_logged.pop()


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "two\nlines", "c:\\dir", "a},]"])
def test_a_name_stays_as_it_is(profiled, tmp_path, name):
    profile = load_text(tmp_path, profiled(models.named(name), X))
    assert [(op.name, op.time.count) for op in profile.operators] == [(name, 3)]
    assert_behaves(profile, tmp_path)


def test_a_slow_run_is_explained(tmp_path):
    events = []
    for run in range(10):
        start, dur = run * 10**5, 9000 if run == 6 else 1000
        events += [event("a", start, 50), event("b", start + 60, dur)]
        events.append(event("model_run", start, dur + 100))
    profile = load_text(tmp_path, json.dumps(events))
    explanation = profile.explain(7)
    assert (explanation.cause, explanation.excess_ns) == ("one_operator", {"b": 8 * 10**6})
    assert "operator b" in profile.summary()


def test_nodes_without_names_are_told_apart(tmp_path):
    def run(start):
        calls = (("Conv", 10, 900), ("Relu", 920, 10), ("Conv", 940, 100))
        nodes = [event("", start + ts, dur, op_name=kind) for kind, ts, dur in calls]
        return [*nodes, event("", start + 1045, 1, node_index="7"), event("model_run", start, 1050)]

    profile = load_text(tmp_path, json.dumps(run(0) + run(2000)))
    found = {name: ns // calls for name, (calls, ns) in totals(profile).items()}
    assert found == {"Conv_0": 900_000, "Relu_1": 10_000, "Conv_2": 100_000, "node_7": 1000}


def test_the_sizes_of_outputs_are_kept(tmp_path):
    shapes = [{"float": [16384, 16384]}]
    events = [
        event("spread", 10, 100, output_size="1073741824", output_type_shape=shapes),
        event("head", 120, 900, output_size="64"),
        event("odd", 1030, 1, output_size="-1"),
        event("model_run", 0, 1050),
    ]
    profile = load_text(tmp_path, json.dumps(events))
    assert [op.output_bytes for op in profile.operators] == [1 << 30, 64, None]
    assert [each.shape for each in profile.operators[0].outputs] == [(16384, 16384)]
    assert "spread - 1.00 GiB" in " ".join(profile.summary().split())
    assert_behaves(profile, tmp_path)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([event("a", 1, None), event("model_run", 0, 9)], 'event 1 has no usable "ts" and "dur"'),
        ([event("a", 1, 1), event("model_run", 0, -9)], "in event 2, Expected `int` >= 0"),
        ([event("model_run", 0, 4 * 10**15)] * 3, "past 64 bits"),
        ([event("a", 0, 1) | {"name": "session_initialization"}], "has no run"),
        ([event("a", 200 - n, 2 * n + 1) for n in range(102)], "nested more than 100 deep"),
        ([event("a", 0, 1, op_name="x" * 10**5)], "event 1 is longer than"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, monkeypatch, events, cause):
    monkeypatch.setattr(onnxruntime_events, "MAX_EVENT_BYTES", 1000)
    assert cause in refusal(tmp_path, json.dumps(events))


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (event("n" * 100_001, 1, 1), "a name of over 100,000 characters"),
        (event("a", 1, 1, input_type_shape=[{"float": [1] * 2049}]), "over 2,048 dimensions"),
    ],
)
def test_what_a_saved_file_could_not_hold_is_refused(tmp_path, node, cause):
    assert cause in refusal(tmp_path, json.dumps([node, event("model_run", 0, 9)]))


def test_a_recording_does_not_merge_with_an_import(profiled, tmp_path):
    with opscope.Session(models.named("y")) as session:
        session.run(X)
        with pytest.raises(opscope.OpscopeError, match="only one is imported"):
            opscope.merge([session.profile(), load_text(tmp_path, profiled(models.named("y"), X))])
