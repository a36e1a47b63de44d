"""What is recorded of each kind of graph."""

import numpy as np
import pytest

import opscope
from opscope._backends.tflite.backend import Loaded
from tests.backends.tflite.helpers import (
    PARTITION,
    RESIZES_INSIDE,
    ROW,
    X,
    bits,
    counts,
    dropin_of,
    infer,
    inputs_of,
    operator,
    outcome,
    seeded,
    session_of,
    stock_of,
    stock_partitions,
    table,
)
from tests.models import tflite_models as models
from tests.support import assert_sound, names

F32 = np.float32


def profile_of(model, level="native"):
    """After three runs, each of which must give just what stock gives."""
    reference, interpreter = stock_of(model), dropin_of(model, level)
    for seed in range(3):
        arrays = seeded(reference, seed)
        assert bits(infer(interpreter, *arrays)) == bits(infer(reference, *arrays))
    assert_sound(interpreter.profile())
    return interpreter.profile()


def test_operators_inside_a_partition(level):
    profile = profile_of(models.chain(), level)
    whole = f"{PARTITION}_3"
    assert table(profile) == [
        (whole, PARTITION, 3, None, "XNNPACK"),
        ("first", "NEG", 0, whole, "XNNPACK"),
        ("second", "ABS", 1, whole, "XNNPACK"),
        ("y", "MUL", 2, whole, "XNNPACK"),
    ]
    sources = [op.sources for op in profile.operators]
    assert sources == [("first", "second", "y"), ("first",), ("second",), ("y",)]
    assert inputs_of(profile.operators[0]) == [("x", F32, (1, 4))]
    # Only XNNPACK's own values have the size of a free dimension, if it resizes them by itself.
    rows = None if level == "builtin" and RESIZES_INSIDE else 1
    assert inputs_of(profile.operators[3]) == [("second", F32, (rows, 4)), ("x", F32, (1, 4))]
    assert [names(run) for run in profile.runs] == [[whole, "first", "second", "y"]] * 3
    assert {(op.time.count, op.timed_on) for op in profile.operators} == {(3, "host")}


def test_fusion_and_a_kernel_between_partitions():
    profile = profile_of(models.convolutions())
    first, second = f"{PARTITION}_8", f"{PARTITION}_9"
    assert table(profile) == [
        (first, PARTITION, 8, None, "XNNPACK"),
        ("convolved", "CONV_2D", 1, first, "XNNPACK"),
        ("normalised", "L2_NORMALIZATION", 3, None, "CPU"),
        (second, PARTITION, 9, None, "XNNPACK"),
        ("depthwise", "DEPTHWISE_CONV_2D", 4, second, "XNNPACK"),
        ("flat", "RESHAPE", 5, second, "XNNPACK"),
        ("logits", "FULLY_CONNECTED", 6, second, "XNNPACK"),
        ("scores", "SOFTMAX", 7, second, "XNNPACK"),
    ]
    fused = operator(profile, "convolved")
    assert fused.sources == ("convolved", "padded", "activated")
    assert inputs_of(fused) == [
        ("padded", F32, (1, 18, 18, 3)),
        ("convolved_weights", F32, (8, 3, 3, 3)),
        ("convolved_bias", F32, (8,)),
    ]
    assert inputs_of(operator(profile, "normalised")) == [("activated", F32, (1, 16, 16, 8))]


def test_unpacking_float16_weights_is_no_operator():
    profile = profile_of(models.convolutions(float16_weights=True))
    assert [(op.index, op.sources) for op in profile.operators] == [
        (14, ("padded", "convolved", "activated")),
        (3, ("convolved", "padded", "activated")),
        (5, ("normalised",)),
        (15, ("depthwise", "flat", "logits", "scores")),
        (8, ("depthwise",)),
        (9, ("flat",)),
        (12, ("logits",)),
        (13, ("scores",)),
    ]


def test_what_xnnpack_inserts_counts_towards_the_node_that_needs_it():
    profile = profile_of(models.dynamic_range())
    own = [(op.op_type, op.sources) for op in profile.operators if op.op_type != PARTITION]
    assert own == [("FULLY_CONNECTED", ("dense",)), ("ABS", ("y",))]


def test_a_reshape_is_not_taken_for_the_activation_after_it(level):
    profile = profile_of(models.gated(), level)
    named = [op for op in profile.operators[1:] if op.sources]
    assert [op.name for op in named] == ["dense", "flat", "gate", "y"]
    for op in (op for op in profile.operators if not op.sources):
        assert (op.name, op.op_type, op.index) == (f"{PARTITION}_4/0", "Static Reshape (NC)", None)


def test_quantised(level):
    profile = profile_of(models.quantised(), level)
    placement = "XNNPACK" if stock_partitions(stock_of(models.quantised())) else "CPU"
    dense, y = operator(profile, "dense"), operator(profile, "y")
    assert (dense.op_type, dense.placement) == ("FULLY_CONNECTED", placement)
    assert (y.op_type, y.placement) == ("ADD", placement)
    assert [(spec.dtype, spec.quantization) for spec in dense.inputs] == [
        (np.int8, (0.5, -3)),
        (np.int8, (1 / 16, 0)),
        (np.int32, (1 / 32, 0)),
    ]


def test_unnamed_and_duplicate_names(level):
    profile = profile_of(models.unnamed(), level)
    assert [op.name for op in profile.operators[1:]] == ["NEG_0", "ABS_1", "twin", "twin#2", "y"]


def test_a_branch_that_first_runs_late(level):
    session = session_of(models.branch(), level)
    for flag in (True, True, False, True, False):
        y = session.run({"flag": np.array(flag), "x": X})["y"]
        assert y.tolist() == (2 * X if flag else -X).tolist()
    profile = session.profile()
    then, otherwise = f"{PARTITION}_1@1", f"{PARTITION}_1@2"
    assert table(profile) == [
        ("y", "IF", 0, None, "CPU"),
        (then, PARTITION, 1, "y", "XNNPACK"),
        ("doubled", "ADD", 0, then, "XNNPACK"),
        (otherwise, PARTITION, 1, "y", "XNNPACK"),
        ("negated", "NEG", 0, otherwise, "XNNPACK"),
    ]
    assert counts(profile) == {"y": 5, "doubled": 3, "negated": 2}
    assert names(profile.runs[2]) == ["y", otherwise, "negated"]
    assert_sound(profile)


def test_a_shared_body_is_counted_under_each_caller(level):
    profile = profile_of(models.shared_body(), level)
    body = f"{PARTITION}_1@1"
    assert [(name, parent) for name, _, _, parent, _ in table(profile)] == [
        ("once", None),
        (body, "once"),
        ("doubled", body),
        ("y", None),
        (f"{body}#2", "y"),
        ("doubled#2", f"{body}#2"),
    ]
    assert set(counts(profile).values()) == {3}


def test_a_loop(level):
    session = session_of(models.loop(), level)
    assert session.run({"trips": np.int64(2), "x": X})["y"].tolist() == (X / 4 + 1.5).tolist()
    profile = session.profile()
    body = f"{PARTITION}_3@2"
    assert table(profile) == [
        ("count", "WHILE", 0, None, "CPU"),
        ("more", "LESS", 0, "count", "CPU"),
        ("next", "ADD", 0, "count", "CPU"),
        (body, PARTITION, 3, "count", "XNNPACK"),
        ("halved", "MUL", 1, body, "XNNPACK"),
        ("raised", "ADD", 2, body, "XNNPACK"),
    ]
    assert names(profile.runs[0]) == [
        "count",
        *["more", "next", body, "halved", "raised"] * 2,
        "more",
    ]
    assert_sound(profile)


def test_a_loop_longer_than_the_ring_counts_exactly(level):
    session = session_of(models.loop(), level, buffer_events=256)
    session.run({"trips": np.int64(1000), "x": X})
    profile = session.profile()
    assert counts(profile) == {
        "count": 1,
        "more": 1001,
        "next": 1000,
        "halved": 1000,
        "raised": 1000,
    }
    assert profile.runs[0].truncated
    assert_sound(profile)


def test_a_branch_in_a_loop(level):
    session = session_of(models.nested(), level)
    x = np.tile(ROW, (3, 1))
    assert session.run({"trips": np.int64(3), "x": x})["y"].tolist() == (-4 * x).tolist()
    profile = session.profile()
    each_trip = dict.fromkeys(("next", "parity", "even", "chosen"), 3)
    assert counts(profile) == {"count": 1, "more": 4, **each_trip, "doubled": 2, "negated": 1}
    assert operator(profile, "negated").parent.parent.parent.name == "count"
    assert_sound(profile)


def test_resized_inputs_keep_their_operators(level):
    session = session_of(models.chain(), level)
    batches = [1, 3, 3, 200, 1]
    for batch in batches:
        x = np.tile(ROW, (batch, 1))
        assert session.run(x)["y"].tolist() == (abs(x) * x).tolist()
    profile = session.profile()
    assert [names(run) for run in profile.runs] == [[f"{PARTITION}_3", "first", "second", "y"]] * 5
    assert [run.input_shapes for run in profile.runs] == [{"x": (n, 4)} for n in batches]
    assert_sound(profile)


@pytest.mark.parametrize(("key", "expected"), [(None, 4), ("add", 4), ("sub", 2)])
def test_a_session_runs_one_signature(key, expected, level):
    session = session_of(models.signatures(), level, options={"signature": key})
    for x in (ROW, np.tile(ROW, (2, 1))):
        result = session.run({"left": 3 * x, "right": x})["result"]
        assert result.tolist() == (expected * x).tolist()
    assert counts(session.profile()) == {f"{key or 'add'}_out": 2}


@pytest.mark.parametrize("model", [models.accumulator, models.resource_counter])
def test_state_is_kept_until_it_is_reset(model, level):
    session = session_of(model(), level)
    for _ in range(2):
        assert [session.run(ROW)["total"][0, 0] for _ in range(3)] == [1, 2, 3]
        session.reset_state()
    assert counts(session.profile())["total"] == 6
    assert_sound(session.profile())


def test_a_variables_copy_is_the_assignments_time():
    profile = profile_of(models.resource_counter())
    assert counts(profile)["ASSIGN_VARIABLE_4"] == 3
    assert counts(profile)["ASSIGN_VARIABLE_1"] == 1
    assert ("VAR_HANDLE", "XNNPACK") not in [(op.op_type, op.placement) for op in profile.operators]


def test_an_unresolved_custom_operator_keeps_the_runtimes_error(level):
    model = models.unresolved_custom()
    kind, message = outcome(stock_of, model)
    assert "unresolved custom op: Unregistered" in message
    assert outcome(dropin_of, model, level) == (kind, message)
    with pytest.raises(opscope.OpscopeError, match="unresolved custom op: Unregistered"):
        session_of(model, level)


def test_native_operators_follow_one_another_without_gaps():
    for run in profile_of(models.chain()).runs:
        _, first, second, third = run.events
        assert first.start_ns + first.duration_ns == second.start_ns
        assert second.start_ns + second.duration_ns == third.start_ns


def test_builtin_operators_have_whole_microseconds_and_no_start():
    profile = profile_of(models.convolutions(), "builtin")
    events = [event for run in profile.runs for event in run.events]
    assert all((event.start_ns is None) == bool(event.operator.parent) for event in events)
    assert {event.duration_ns % 1000 for event in events if event.operator.parent} == {0}
    for op in profile.operators:
        durations = [event.duration_ns for event in events if event.operator is op]
        assert (len(durations), sum(durations)) == (3, op.time.total_ns)


def test_only_inputs_whose_shape_changed_are_resized(monkeypatch):
    resized, resize = [], Loaded.resize

    def watched(loaded, shapes):
        resized.append(list(shapes.values()))
        resize(loaded, shapes)

    monkeypatch.setattr(Loaded, "resize", watched)
    session_of(models.nested(), "native").run({"trips": np.int64(1), "x": np.tile(ROW, (3, 1))})
    assert resized == [[(3, 4)]]
