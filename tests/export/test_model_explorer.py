import json

import pytest

from opscope._api.profile import data_of
from opscope._errors import UsageError
from opscope._export.formats import export
from tests.profiles import RunRow, make_profile, operator


@pytest.fixture
def shares(tmp_path):
    def shares(*operators):
        path = tmp_path / "out.json"
        notes = export(data_of(make_profile(operators, [RunRow()])), path, "model-explorer")
        content = json.loads(path.read_bytes())
        assert [each["stop"] for each in content["gradient"]] == [0, 0.5, 1]
        return {node: result["value"] for node, result in content["results"].items()}, notes

    return shares


def test_the_main_node_gets_a_fused_operators_time(shares):
    assert shares(
        operator("y_nchwc", "Conv", [600], sources=("conv", "relu")),
        operator("ReorderOutput", "ReorderOutput", [100]),
        operator("add", "Add", [300], sources=("add",)),
    ) == (
        {"conv": 60, "add": 30},
        ["10.0% of the operators' time belongs to no single node, and is left out."],
    )


def test_a_partitions_own_time_goes_to_no_node(shares):
    found, (note,) = shares(
        operator("Delegate_3", "TfLiteXNNPackDelegate", [1000], sources=("a", "b")),
        operator("a", "CONV_2D", [750], sources=("a", "b"), parent=0),
    )
    assert found == {"a": 75} and note.startswith("25.0%")


def test_a_share_that_would_read_as_zero_gets_no_note(shares):
    _, notes = shares(
        operator("add", "Add", [100_000], sources=("add",)),
        operator("ReorderOutput", "ReorderOutput", [40]),
    )
    assert notes == []


def test_a_loop_includes_its_body_whose_names_do_not_hide_the_main_graphs(shares):
    found, (note,) = shares(
        operator("loop", "Loop", [800], sources=("loop",)),
        operator("step", "Mul", [400], sources=("step",), parent=0),
        operator("add#2", "Add", [300], sources=("add",), parent=0),
        operator("add", "Add", [200], sources=("add",)),
    )
    assert found == {"loop": 80, "step": 40, "add": 20} and note.startswith("30.0%")


def test_without_sources_the_names_are_used(shares):
    found, notes = shares(operator("a", "Add", [100]), operator("results", "Add", [300]))
    assert found == {"a": 25} and "no sources" in notes[0] and notes[1].startswith("75.0%")


def test_a_profile_without_operators_is_refused(shares):
    with pytest.raises(UsageError, match="no times of operators"):
        shares()
