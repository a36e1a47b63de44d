import numpy as np
import pytest

import opscope
from opscope._cli.bench_shapes import combinations, described, warn_of_replaced_shapes, with_sizes
from opscope._cli.main import main
from tests.backends_under_test import ONNX, installed

DECLARED = {"ids": ("batch", "length"), "mask": ("batch", "length"), "past": (None, 8), "k": (1,)}
SPECS = [
    opscope.TensorSpec(name, np.dtype("int64"), tuple(n if n in (1, 8) else None for n in axes))
    for name, axes in DECLARED.items()
]


@pytest.mark.parametrize(
    ("shapes", "sizes", "expected"),
    [
        ([], {"length": 16}, {"ids": (1, 16), "mask": (1, 16)}),
        ([], {"past[0]": 0, "mask[1]": 3}, {"past": (0, 8), "mask": (1, 3)}),
        ([("ids", (4, 2))], {"length": 16}, {"ids": (4, 16), "mask": (1, 16)}),
        ([(None, (4, 8))], {"length": 16}, {None: (4, 8), "ids": (4, 16), "mask": (4, 16)}),
    ],
)
def test_dim_sets_a_dimension_in_every_input_that_has_it(shapes, sizes, expected):
    assert dict(with_sizes("model", SPECS, DECLARED, shapes, sizes)) == expected


def test_several_dims_give_every_combination():
    found = combinations([("batch", (1, 8)), ("length", (16, 128))])
    assert found == [{"batch": b, "length": n} for b in (1, 8) for n in (16, 128)]


@pytest.mark.parametrize(
    ("inputs", "shapes", "warning"),
    [
        (4, [(None, (1, 16)), (None, (1, 128))], "--shape 1,128 replaces --shape 1,16. To run"),
        (4, [("ids", (1, 2)), ("ids", (1, 3))], "--shape ids=1,3 replaces --shape ids=1,2."),
        (1, [("ids", (1, 3)), (None, (1, 2))], "--shape ids=1,3 replaces --shape 1,2, which no"),
        (4, [(None, (1, 2)), ("ids", (1, 3))], ""),
        (4, [("ids", (1, 2)), ("mask", (1, 3))], ""),
        (4, [("ids", (1, 2)), ("ids", (1, 2))], ""),
    ],
)
def test_warns_once_of_a_shape_that_has_no_effect(capsys, inputs, shapes, warning):
    warn_of_replaced_shapes([SPECS[:inputs]] * 2, shapes)
    printed = capsys.readouterr().err
    assert warning in printed and printed.count("\n") == bool(warning)


def test_many_inputs_of_one_shape_are_listed_once():
    shapes = {"ids": (1, 4)} | {f"past.{layer}": (1, 0, 64) for layer in range(60)}
    assert described(shapes) == "ids [1, 4], past.0 and 59 more [1, 0, 64]"


@pytest.mark.parametrize("arms", [[], ["--threads", "1,2"]])
def test_bench_warns_and_prints_the_shape_that_it_ran(tmp_path, capsys, arms):
    (model := tmp_path / "model").write_bytes(installed(ONNX).models.chain())
    assert main(["bench", str(model), "--shape=2,4", "--shape=3,4", "--runs=1", *arms]) == 0
    out, err = capsys.readouterr()
    assert "opscope: warning: --shape 3,4 replaces --shape 2,4." in err
    assert "Shapes    x [3, 4]\n" in out if arms else "opscope: ran on x [3, 4]\n" in err
