import numpy as np
import pytest

import opscope
from opscope._api.profile import data_of
from opscope._profile.dimensions import declared_axes
from opscope._profile.runs import evidence_of
from opscope._profile.shape_classes import inferred_dimensions, label_of
from tests.backends_under_test import ONNX, X, installed
from tests.schema import check_file


def rows_of(profile):
    """By class: the limit on the rows in its label, and its number of runs."""
    labels = (
        (each.label.replace("≤", "=").partition("=")[2], each) for each in profile.shape_classes
    )
    return {int(rows): each.latency.count for rows, each in labels}


def run(session, *counts):
    for count in counts:
        session.run(X.repeat(count, 0))
    return session


def assert_classes_add_up(profile):
    classes = profile.shape_classes
    assert sum((each.latency for each in classes), opscope.Stats()) == profile.latency
    for op in profile.operators:
        assert sum(each.operator_ns.get(op.name, 0) for each in classes) == op.self_ns
    totals = [each.latency.total_ns for each in classes]
    assert totals == sorted(totals, reverse=True)


@pytest.mark.needs("resizing")
def test_each_class_has_the_latency_and_the_operators_of_its_runs(backend):
    profile = run(backend.session(), 3, 1, 4, 7, 8, 3).profile()
    assert rows_of(profile) == {1: 1, 4: 3, 8: 2}
    assert_classes_add_up(profile)
    for each in profile.shape_classes:
        runs = [run for run in profile.runs if run.shape_class == each.label]
        assert each.latency.total_ns == sum(run.duration_ns for run in runs)
        events = [event for run in runs for event in run.events if event.operator.name == "second"]
        assert each.operator_ns.get("second", 0) == sum(event.duration_ns for event in events)
    assert profile.operators
    for operator in profile.operators:
        by_class = (each.operator_ns.get(operator.name, 0) for each in profile.shape_classes)
        assert sum(by_class) == operator.self_ns


def test_a_model_without_free_dimensions_has_one_class():
    session = installed(ONNX).open(ONNX.models.long_chain(2))
    session.run(X[0])
    assert [(c.label, c.latency.count) for c in session.profile().shape_classes] == [
        ("fixed shape", 1)
    ]


@pytest.mark.needs("resizing")
def test_classes_merge_across_workers_and_are_saved(backend, folder, tmp_path):
    sessions = [run(backend.session(directory=folder), *counts) for counts in ((2, 16), (16, 1))]
    merged, loaded = opscope.merge([each.profile() for each in sessions]), opscope.load(folder)
    assert rows_of(loaded) == {1: 1, 2: 1, 16: 2}
    assert_classes_add_up(loaded)
    loaded.save(tmp_path / "saved.json")
    check_file(tmp_path / "saved.json")
    saved = opscope.load(tmp_path / "saved.json")
    assert merged.shape_classes == loaded.shape_classes == saved.shape_classes
    assert [run.shape_class for run in saved.runs] == [run.shape_class for run in loaded.runs]
    assert data_of(saved).dimensions == data_of(loaded).dimensions
    assert sum(sum(row.class_runs.values()) for row in data_of(saved).minutes) == 4


def test_the_classes_are_bounded_and_the_rest_share_one():
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        main (float[batch, length] x) => (float[batch, length] y) { y = Neg(x) }
    """)
    session = installed(ONNX).open(model.SerializeToString())
    for shape in np.ndindex(7, 7):
        session.run(np.ones([1 << power for power in shape], np.float32))
    profile = session.profile()
    counts = {each.label: each.latency.count for each in profile.shape_classes}
    assert (len(counts), counts["other sizes"], counts["batch=2, length≤64"]) == (32, 49 - 31, 1)
    assert profile.runs[-1].shape_class == "other sizes"
    assert_classes_add_up(profile)


def test_a_strided_input_is_noted():
    installed(ONNX)
    session = opscope.onnxruntime.InferenceSession(ONNX.models.chain())
    for x in (X, X[:, ::-1]):
        session.run(None, {"x": x})
    assert [evidence_of(run).has_strided_input for run in session.profile().runs] == [False, True]


def test_what_opscope_0_2_0_pickled_has_the_later_fields_defaults():
    run, operator = object.__new__(opscope.Run), object.__new__(opscope.Operator)
    assert (run.session_id, run.shape_class, run.trace_id) == (None, None, None)
    assert (operator.outputs, operator.output_bytes) == ((), None)
    assert not hasattr(operator, "name")


CACHE = {f"cache{layer}": (None, 12, None, 64) for layer in range(24)}


@pytest.mark.parametrize(
    ("declared", "shapes", "label"),
    [
        ({"a": ("n", 4), "b": ("n", "m")}, {"b": (3, 0), "a": (3, 4)}, "n≤4, m=0"),
        ({"x": (None, 3, None)}, {"x": (1, 3, 640)}, "x[0]=1, x[2]≤1024"),
        ({"x": (1, 4)}, {"x": (1, 4)}, "fixed shape"),
        ({"x": (1, 4)}, {"x": (5, 4)}, "x[0]≤8"),
        ({"x": ("n",)}, {"x": (2, 2)}, "x[0]=2, x[1]=2"),
        ({"x": ("n",)}, {}, "unknown sizes"),
        (CACHE, dict.fromkeys(CACHE, (1, 12, 99, 64)), "cache0[0]=1, cache0[2]≤128"),
    ],
)
def test_a_label_names_the_free_dimensions_as_the_model_does(declared, shapes, label):
    assert label_of(declared, shapes) == label


def test_names_that_tell_no_dimension_from_another_are_dropped():
    assert declared_axes([-1, 3, "?", "", "n", "n", None]) == (None, 3, None, None, "n", None, None)


def test_without_declared_dimensions_those_that_vary_are_free():
    runs = [{"x": (1, 5, 8)}, {"x": (1, 9, 8), "y": (2,)}]
    assert inferred_dimensions(runs) == {"x": (1, None, 8), "y": (2,)}
