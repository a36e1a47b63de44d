"""One run of each shape class is described: its tensors, its live bytes and the arena."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope._api.profile import data_of
from opscope._backends.onnxruntime import canaries
from opscope._capture import self_check
from opscope._profile.operator import attributes_of, weights_of
from tests.backends.onnxruntime.stock import (
    PARALLEL,
    UNOPTIMISED,
    X,
    bits,
    minilm,
    models,
    ocr_model,
    ort,
    profiling,
    recorded_session,
    rows,
    stock_session,
)
from tests.backends_under_test import operator_named
from tests.support import run_python

IMAGES = {"ocr_detect": (320, 320), "ocr_read": (48, 320), "ocr_turn": (48, 192)}
REAL_MODELS = ["minilm", *IMAGES]
# Every tensor then has memory of its own, for just as long as it is needed.
UNPLANNED = {"enable_cpu_mem_arena": False, "enable_mem_pattern": False, "enable_mem_reuse": False}
TELLS_ARENA = tuple(map(int, ort.__version__.split(".")[:2])) >= (1, 23)


def real(name):
    if name == "minilm":
        return minilm(128)
    return ocr_model(name), {"x": np.ones((1, 3, *IMAGES[name]), np.float32)}


def described(profile):
    return {row.label: row.described for row in data_of(profile).classes}


def live_bytes(run):
    return {name: call.live_bytes for name, call in run.calls.items()}


def peaks(profile):
    return {each.label: (each.peak_bytes, each.peak_operator) for each in profile.shape_classes}


@pytest.mark.parametrize("name", REAL_MODELS)
def test_outputs_equal_those_in_the_runtimes_own_profile(name, tmp_path):
    model, feed = real(name)
    session = recorded_session(model, **profiling(tmp_path))
    assert bits(session.run(None, feed)) == bits(stock_session(model).run(None, feed))
    events = json.loads(Path(session.end_profiling()).read_text())
    theirs = {
        int(args["node_index"]): (
            [tuple(shape) for each in args["output_type_shape"] for shape in each.values()],
            int(args["output_size"]),
        )
        for args in (event["args"] for event in events if event["name"].endswith("_kernel_time"))
    }
    profile = session.profile()
    operators = profile.operators
    assert {o.index: ([t.shape for t in o.outputs], o.output_bytes) for o in operators} == theirs
    (run,) = described(profile).values()
    assert {n: c.output_bytes for n, c in run.calls.items()} == {
        op.name: op.output_bytes for op in operators
    }


@pytest.fixture(scope="module")
def measuring_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("live") / "live_tensors.so"
    source = Path(__file__).with_name("live_tensors.cc")
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.mark.parametrize("name", REAL_MODELS)
def test_the_live_peak_is_close_to_a_measured_one(name, measuring_library, tmp_path):
    model, feed = real(name)
    code = """
        import ctypes, sys
        from pathlib import Path
        from tests.backends.onnxruntime.test_described_runs import *
        model, feed = real(sys.argv[1])
        session = stock_session(model, **UNPLANNED, **profiling(Path(sys.argv[2])))
        library = ctypes.CDLL(None)
        library.start_measuring()
        session.run(None, feed)
        print(library.peak_bytes())
    """
    env = {"LD_PRELOAD": str(measuring_library)}
    measured = int(run_python(code, name, tmp_path, env=env).stdout)
    session = recorded_session(model)
    session.run(None, feed)
    (found,) = session.profile().shape_classes
    assert measured > 400_000
    assert found.peak_bytes == pytest.approx(measured, rel=0.05, abs=0.1 * 2**20)


@pytest.mark.parametrize("options", [{}, PARALLEL], ids=["sequential", "parallel"])
def test_each_class_is_described_by_its_first_run(options):
    session = recorded_session(models.chain(), **UNOPTIMISED, **UNPLANNED, **options)
    for count in (3, 4, 100, 3):
        session.run(None, {"x": rows(count)})
    profile = session.profile()
    assert peaks(profile) == {"batch≤4": (2 * 48, "second"), "batch≤128": (2 * 1600, "second")}
    small = described(profile)["batch≤4"]
    assert small.input_shapes == {"x": (3, 4)}
    assert live_bytes(small) == {"first": 48, "second": 96, "y": 96}
    assert [(each.spec.name, each.spec.shape, each.bytes) for each in small.peak_tensors] == [
        ("first", (3, 4), 48),
        ("second", (3, 4), 48),
    ]
    assert small.arena_bytes is None
    assert [spec.shape for spec in operator_named(profile, "y").outputs] == [(3, 4)]


def model_of(nodes, outputs, shape=(256,), **constants):
    values = [models._value(name, shape) for name in outputs]
    return models._model(nodes, [models._value("x", [256])], values, **constants)


def live_bytes_of(model, **feed):
    session = recorded_session(model, **UNOPTIMISED, **UNPLANNED)
    session.run(None, {"x": np.ones(256, np.float32), **feed})
    (run,) = described(session.profile()).values()
    return live_bytes(run)


def test_an_output_of_the_model_stays_live_after_its_last_reader():
    nodes = [models._node("Neg", [a], b) for a, b in ("xa", "ab", "bc", "cd")]
    assert live_bytes_of(model_of(nodes, "d")) == {"a": 1024, "b": 2048, "c": 2048, "d": 2048}
    assert live_bytes_of(model_of(nodes, "ad")) == {"a": 1024, "b": 2048, "c": 3072, "d": 3072}


def test_a_view_takes_no_memory_and_keeps_its_tensor_live():
    nodes = [
        models._node("Reshape", ["x", "square"], "view_of_input"),
        models._node("Neg", ["view_of_input"], "a"),
        models._node("Reshape", ["a", "square"], "view"),
        models._node("Sin", ["view"], "y"),
    ]
    session = recorded_session(
        model_of(nodes, "y", (16, 16), square=np.int64([16, 16])), **UNOPTIMISED
    )
    session.run(None, {"x": np.ones(256, np.float32)})
    (run,) = described(session.profile()).values()
    assert live_bytes(run) == {"view_of_input": 0, "a": 1024, "view": 1024, "y": 2048}


def test_a_branch_and_its_parent_share_their_output_and_a_loop_is_described_once():
    assert live_bytes_of(models.branch(), x=X, flag=np.array(True)) == {"doubled": 16, "y": 16}
    assert {"halved", "raised", "y"} <= set(live_bytes_of(models.loop(), x=X, trips=np.array(500)))


def test_weights_are_known_also_when_the_runtime_has_packed_them():
    session = recorded_session(models.fusable())
    session.run(None, {"x": np.ones((5, 64), np.float32)})
    (operator,) = session.profile().operators
    assert [spec.shape for spec in weights_of(operator)] == [(64, 32), (32,)]
    assert [spec.shape for spec in operator.inputs] == [(5, 64), (32,)]
    assert (operator.output_bytes, operator.flops) == (5 * 32 * 4, 2 * 5 * 64 * 32)
    assert "transA=0" in attributes_of(operator)


@pytest.mark.skipif(not TELLS_ARENA, reason="the runtime does not tell its arena's size")
def test_the_arena_is_read_again_once_the_runtime_has_planned_its_memory():
    model, feed = minilm(128)
    session, sizes = recorded_session(model), []
    for _ in range(3):
        session.run(None, feed)
        (run,) = described(session.profile()).values()
        sizes.append(run.arena_bytes / run.peak_bytes)
    assert 1 <= sizes[0] < 1.2 and 2 < sizes[1] == sizes[2] < 3


def test_a_failed_or_untimed_run_leaves_its_class_to_a_later_run():
    session = recorded_session(models.lookup(), opscope.Recording(sample_every=2))
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"indices": np.int64([0, 9, 0, 0, 0])})
    session.run(None, {"indices": np.int64([0] * 6)})
    assert not any(described(session.profile()).values())
    session.run(None, {"indices": np.int64([0] * 7)})
    assert peaks(session.profile())["count≤8"] == (7 * 2 * 4, "rows")


def test_a_session_has_its_own_runs_and_the_folder_has_the_first_of_each_class(folder):
    def use(*counts):
        recording = opscope.Recording(directory=folder)
        session = recorded_session(models.chain(), recording, **UNOPTIMISED, **UNPLANNED)
        for count in counts:
            session.run(None, {"x": rows(count)})
        return peaks(session.profile())

    assert use(3) == {"batch≤4": (96, "second")}
    assert use(4, 8) == {"batch≤4": (128, "second"), "batch≤8": (256, "second")}
    assert len(list(folder.glob("*.opscope"))) == 1
    assert peaks(opscope.load(folder)) == {"batch≤4": (96, "second"), "batch≤8": (256, "second")}


def test_descriptions_outlast_clear_saving_and_merging(tmp_path):
    sessions = [recorded_session(models.chain(), **UNOPTIMISED) for _ in range(2)]
    for session, count in zip(sessions, (3, 8), strict=True):
        session.run(None, {"x": rows(count)})
        session.recorder.clear()
        assert not session.profile().shape_classes
        session.run(None, {"x": rows(count)})
    merged = opscope.merge([session.profile() for session in sessions])
    merged.save(tmp_path / "both.json")
    loaded = opscope.load(tmp_path / "both.json")
    assert described(loaded) == described(merged)
    assert loaded.operators == merged.operators
    assert {label: run.input_shapes["x"] for label, run in described(loaded).items()} == {
        "batch≤4": (3, 4),
        "batch≤8": (8, 4),
    }


def test_a_failed_check_of_the_outputs_costs_only_the_description(monkeypatch):
    monkeypatch.setattr(self_check, "_outcomes", {})
    learn = canaries._learn

    def learn_wrongly(*arguments):
        """Each node's first input is then taken for its output."""
        layout = learn(*arguments)
        layout.offsets = layout.offsets | {"value_starts": layout.offsets["value_starts"] + 4}
        return layout

    monkeypatch.setattr(canaries, "_learn", learn_wrongly)
    session = recorded_session(models.chain(), **UNOPTIMISED)
    session.run(None, {"x": rows(3)})
    profile = session.profile()
    assert profile.capture == "native" and peaks(profile) == {"batch≤4": (None, None)}
    assert [(len(op.inputs), op.outputs) for op in profile.operators] == [(1, ()), (1, ()), (2, ())]
