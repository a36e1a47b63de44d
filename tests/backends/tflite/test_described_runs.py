"""Operators' tensors, and a run's live bytes. The oracle is a stock interpreter without XNNPACK."""

import numpy as np
import pytest

from opscope._backends.tflite import attachment
from opscope._profile.operator import attributes_of, weights_of
from tests.backends.tflite.helpers import (
    PARTITION,
    RESIZES_INSIDE,
    X,
    bits,
    dropin_of,
    infer,
    operator,
    seeded,
    session_of,
    stock,
    stock_of,
)
from tests.models import tflite_models as models
from tests.support import fetched_model, shared_data

RESOLVERS = stock.OpResolverType
NO_XNNPACK = {"experimental_op_resolver_type": RESOLVERS.BUILTIN_WITHOUT_DEFAULT_DELEGATES}


def described(recorded):
    """The described runs, by the shape of their first input."""
    runs = (row.described for row in recorded.profile()._data.classes)
    return {next(iter(run.input_shapes.values())): run for run in runs if run}


def figures(run, name):
    return {op: getattr(call, name) for op, call in run.calls.items() if PARTITION not in op}


def real_model(name):
    return (shared_data if "/" in name else fetched_model)(f"{name}.tflite")


def image(side):
    return np.ones((1, side, side, 4), np.float32)


def true_tensors(model, arrays):
    plain = stock_of(model, **NO_XNNPACK)
    infer(plain, *arrays)
    return {
        each["name"]: (shape, int(np.prod(shape)) * np.dtype(each["dtype"]).itemsize)
        for each in plain.get_tensor_details()
        for shape in [tuple(each["shape"].tolist())]
    }


def assert_true_sizes(model, runs):
    """Each of `runs` is a list of input arrays, and is in a shape class of its own."""
    interpreter, reference = dropin_of(model), stock_of(model)
    for arrays in runs:
        assert bits(infer(interpreter, *arrays)) == bits(infer(reference, *arrays))
    operators = [op for op in interpreter.profile().operators if op.op_type != PARTITION]
    assert all(op.outputs for op in operators)
    for arrays in runs:
        truth = true_tensors(model, arrays)
        assert figures(described(interpreter)[arrays[0].shape], "output_bytes") == {
            op.name: sum(truth[spec.name][1] for spec in op.outputs) for op in operators
        }
    truth = true_tensors(model, runs[0])
    for op in operators:
        # The size of a tensor between two fused nodes may be unknown, as it is never written.
        for spec in (*op.outputs, *(each for each in op.inputs if each.name not in op.sources)):
            assert spec.shape == truth[spec.name][0], (op.name, spec.name)


@pytest.mark.parametrize(
    "name",
    [
        "face_detection",
        "hand_landmark",
        "tflite/dtln_noise_suppression",
        "tflite/micro_speech_quantized",
        "tflite/person_detect",
        "tflite/trained_lstm",
    ],
)
def test_sizes_in_real_models(name):
    model = real_model(name)
    assert_true_sizes(model, [seeded(stock_of(model), 0)])


@pytest.mark.parametrize("sides", [(128, 256), (256, 64, 128)])
def test_sizes_in_a_resized_real_model(sides):
    runs = [[np.ones((1, side, side, 3), np.float32)] for side in sides]
    assert_true_sizes(real_model("face_detection"), runs)


@pytest.mark.parametrize("sides", [(32, 64, 8), (64, 8, 32)])
def test_sizes_after_growing_and_shrinking(sides):
    assert_true_sizes(models.pyramid(), [[image(side)] for side in sides])


@pytest.mark.parametrize("name", ["convolutions", "quantised", "dynamic_range", "gated", "scalar"])
def test_sizes_in_small_models(name):
    model = getattr(models, name)()
    assert_true_sizes(model, [seeded(stock_of(model), 0)])


def test_live_bytes_leave_out_fused_tensors_and_count_a_partition_once():
    interpreter = dropin_of(models.pyramid())
    for side in (32, 64):
        infer(interpreter, image(side))
        run = described(interpreter)[image(side).shape]
        wide, small, y = (side * side * size for size in (128, 32, 2))
        assert figures(run, "live_bytes") == {"wide": wide, "small": wide + small, "y": small + y}
        assert (run.peak_operator, run.peak_bytes) == ("small", wide + small)
        assert [tensor.spec.name for tensor in run.peak_tensors] == ["activated", "small"]
        assert run.calls["wide"].flops == 2 * side * side * 32 * 3 * 3 * 4


@pytest.mark.skipif(not RESIZES_INSIDE, reason="this XNNPACK's workspace cannot be read")
@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("pyramid", 1.05),
        ("tflite/person_detect", 1.05),
        ("classify/mobilenet_v2_int8", 1.05),
        # The workspace also has gaps between tensors, and the operators' scratch.
        ("hand_landmark", 1.1),
        ("face_detection", 1.25),
    ],
)
def test_the_live_peak_is_close_to_what_xnnpack_has_allocated(name, most):
    interpreter = dropin_of(models.pyramid() if name == "pyramid" else real_model(name))
    arrays = seeded(interpreter, 0)
    outputs = infer(interpreter, *arrays)
    (run,) = described(interpreter).values()
    workspace = run.arena_bytes - sum(array.nbytes for array in (*arrays, *outputs))
    assert run.peak_bytes <= workspace <= most * run.peak_bytes


def test_an_output_of_the_model_stays_live():
    interpreter = dropin_of(models.early_result())
    infer(interpreter, np.ones(256, np.float32))
    (run,) = described(interpreter).values()
    assert figures(run, "live_bytes") == {"early": 1024, "a": 2048, "b": 3072, "y": 3072}
    assert run.arena_bytes == 4096  # With the input.


@pytest.mark.parametrize("arguments", [{}, NO_XNNPACK], ids=["xnnpack", "plain"])
def test_unpacked_weights_are_weights_and_are_not_live(arguments):
    peaks = []
    for is_packed in (False, True):
        interpreter = dropin_of(models.convolutions(float16_weights=is_packed), **arguments)
        infer(interpreter, *seeded(interpreter, 0))
        weights = weights_of(operator(interpreter.profile(), "logits"))
        assert [(spec.name, spec.shape) for spec in weights] == [
            ("logits_weights", (10, 2048)),
            ("logits_bias", (10,)),
        ]
        peaks += [run.peak_bytes for run in described(interpreter).values()]
    assert peaks[0] == peaks[1] < 10 * 2048 * 4


def test_attributes(level):
    pyramid, product = (dropin_of(model(), level) for model in (models.pyramid, models.product))
    for interpreter in (pyramid, product):
        infer(interpreter, *seeded(interpreter, 0))
    small, y = operator(pyramid.profile(), "small"), operator(product.profile(), "y")
    assert attributes_of(small) == ("strides=2,2", "activation=RELU6")
    assert attributes_of(y) == ("adj_x=0", "adj_y=1")
    assert (small.flops, y.flops) == (2 * 16 * 16 * 32 * 32, 2 * 2 * 5 * 3)


@pytest.mark.parametrize(("flag", "taken"), [(True, "doubled"), (False, "negated")])
def test_a_branch_is_described_under_each_of_its_parents(flag, taken):
    session = session_of(models.shared_body())
    session.run({"flag": np.array(flag), "x": X})
    (run,) = described(session).values()
    written = [(op.partition("#")[0], size) for op, size in figures(run, "output_bytes").items()]
    assert written == [(taken, 16), ("once", 16), (taken, 16), ("y", 16)]


def test_a_loop_is_described_by_its_first_round():
    session = session_of(models.loop())
    session.run({"trips": np.array(3, np.int64), "x": X})
    (run,) = described(session).values()
    *inside, (last, _) = figures(run, "output_bytes").items()
    assert (dict(inside), last) == ({"more": 1, "next": 8, "halved": 16, "raised": 16}, "count")


def test_each_signature_is_described():
    for key in ("add", "sub"):
        session = session_of(models.signatures(), options={"signature": key})
        rows = np.ones((5, 4), np.float32)
        session.run({"left": rows, "right": rows})
        assert figures(described(session)[5, 4], "live_bytes") == {f"{key}_out": 80}


def test_a_failed_run_leaves_the_description_to_the_next():
    interpreter = dropin_of(models.lookup())
    with pytest.raises(RuntimeError):
        infer(interpreter, np.int64([9, 9]))
    infer(interpreter, np.int64([1, 2]))
    assert figures(described(interpreter)[2,], "output_bytes") == {"rows": 16}
    assert operator(interpreter.profile(), "rows").output_bytes == 16


@pytest.mark.skipif(not RESIZES_INSIDE, reason="this runtime's own shapes never go stale")
@pytest.mark.parametrize("damage", [{"value_size": 0}, {"value_data": 8}, {"values": 0}, None])
def test_without_xnnpacks_values_no_stale_size_is_given(monkeypatch, damage):
    learn = attachment.checked_layout
    if damage:
        monkeypatch.setattr(attachment, "checked_layout", lambda *given: learn(*given) | damage)
    level = "native" if damage else "builtin"
    interpreter = dropin_of(models.pyramid(), level)
    infer(interpreter, image(64))
    profile = interpreter.profile()
    small, y = operator(profile, "small"), operator(profile, "y")
    assert (profile.capture, small.time.count, described(interpreter)) == (level, 1, {})
    assert (small.outputs[0].shape, small.output_bytes) == ((None,) * 4, None)
    assert y.outputs[0].shape == (1, 32, 32, 2)


@pytest.mark.parametrize("resolver", RESOLVERS)
def test_it_is_recorded_whether_xnnpack_is_on(resolver):
    session = session_of(models.scalar(), options={"op_resolver": resolver})
    session.run({"x": np.array(1, np.float32)})
    interpreter = dropin_of(models.scalar(), experimental_op_resolver_type=resolver)
    infer(interpreter, np.array(1, np.float32))
    for profile in (session.profile(), interpreter.profile()):
        is_on = operator(profile, "y").placement == "XNNPACK"
        assert profile._data.options == {"xnnpack": "on" if is_on else "off"}
