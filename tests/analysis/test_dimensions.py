"""Baselines and causes where inputs have many sizes. A decoding step takes 7 ms."""

from dataclasses import replace

import pytest

from opscope._analysis.dimensions import Neighbours, growth, larger_dimensions, median_shapes
from opscope._profile.runs import Novelty
from tests.profiles import LAYERS, MS, make_profile
from tests.profiles import layered_run as run

DECLARED = {"ids": (1, "sequence"), "mask": (1, "total"), "cache": (12, "past", 64)}
NEW = Novelty.NEW_SHAPE


def shapes(sequence, past):
    return {"ids": (1, sequence), "mask": (1, sequence + past), "cache": (12, past, 64)}


STEPS = [run(input_shapes=shapes(1, past), novelty=NEW, usual_ns=7 * MS) for past in range(1, 60)]


def explain(odd, others=(), **fields):
    profile = make_profile(LAYERS, [*STEPS, *others, replace(odd, id=1000)], **fields)
    return profile.explain(1000)


@pytest.mark.parametrize(("declared", "name"), [(DECLARED, "sequence"), (None, "ids[1]")])
def test_a_prefill_is_a_larger_input_though_it_has_fewer_elements(declared, name):
    # The step with a cache of 1 has as many elements.
    prefill = run(stalls={"conv": 200}, input_shapes=shapes(385, 0), novelty=NEW)
    found = explain(prefill, dimensions=declared)
    assert found.cause == "larger_input"
    assert f"{name} was 385 against the usual 1" in str(found)


def test_a_stall_in_a_decoding_step_is_not_put_down_to_its_cache_or_its_new_shape():
    found = explain(run(stalls={"conv": 50}, input_shapes=shapes(1, 60), novelty=NEW))
    assert (found.cause, dict(found.excess_ns)) == ("one_operator", {"conv": 50 * MS})
    assert "7.00 ms of 21 runs with inputs of about its size" in str(found)


@pytest.mark.parametrize("usual_ns", [{}, {"usual_ns": 7 * MS}], ids=["unchecked", "checked"])
def test_two_outliers_with_one_shape_are_compared_with_ordinary_runs_of_a_close_shape(usual_ns):
    outlier = run(stalls={"conv": 50}, input_shapes=shapes(1, 60), **usual_ns)
    found = explain(outlier, [outlier])
    assert (found.cause, dict(found.excess_ns)) == ("one_operator", {"conv": 50 * MS})


@pytest.mark.parametrize("novelty", [Novelty.NONE, NEW])
def test_two_outliers_with_no_close_shape_get_a_caveat(novelty):
    outlier = run(stalls={"conv": 493}, input_shapes=shapes(10, 0))
    found = explain(outlier, [replace(outlier, novelty=novelty)])
    assert found.cause is None
    assert "the usual 7.00 ms" in str(found)
    assert "The only other run of about its size took 500 ms, which may be unusual" in str(found)
    assert "no other run of that size" not in str(found)


def test_a_few_runs_that_the_recorder_found_ordinary_need_no_caveat():
    large = run(10, input_shapes=shapes(10, 0), usual_ns=70 * MS)
    found = explain(large, [large])
    assert found.cause == "larger_input"
    assert "runs of that size usually take 70.0 ms" in str(found)
    assert "unusual" not in str(found)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((6, 5), 3), ((5, 2), 1), ((0, 5), 0.25), ((30,), 3), ((2**62,) * 2000, 2**63)],
    ids=["larger", "turned", "empty", "another rank", "huge"],
)
def test_growth(shape, expected):
    assert growth({"x": shape, "extra": (99,)}, {"x": (2, 5)}) == expected


def test_the_median_is_taken_for_each_dimension():
    runs = [{"x": (1, 9)}, {"x": (2, 7), "flag": ()}, {"x": (3, 8)}, {"x": (100,)}]
    assert median_shapes(runs) == {"x": (2, 8), "flag": ()}


def test_a_dimension_that_inputs_share_is_listed_once():
    found = larger_dimensions(None, {"a": (2, 90), "b": (2, 90)}, {"a": (1, 9), "b": (1, 9)})
    assert found == [("a[1]", 90, 9), ("a[0]", 2, 1)]


def test_neighbours_are_close_in_every_dimension():
    known = [(15, 15), (10, 19), (10, 10), (20, 5), (10, 11), (100,), (10, 20), (10, 0)]
    neighbours = Neighbours([{"x": shape, "flag": ()} for shape in known])
    assert neighbours.nearest({"flag": (), "x": (10, 10)}, 2, 5) == [4, 1]
    assert neighbours.nearest({"flag": (), "x": (10, 10)}, 2, 1) == [4]
    assert neighbours.nearest({"y": (10, 10)}, 2, 5) == []
    assert Neighbours([{}]).nearest({}, 2, 5) == []
