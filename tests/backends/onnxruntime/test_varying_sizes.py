"""Where values decide the sizes, the described run's work says nothing of another run's."""

import numpy as np
import pytest

import opscope
from opscope._analysis.rates import main_rates
from opscope._api.profile import data_of
from tests.backends.onnxruntime.stock import UNOPTIMISED, onnx, recorded_session

SELECTIONS = {
    "compress": "rows = Compress<axis=0>(a, keep)",
    "non-zero": "at = NonZero(keep) rows = Gather(a, at)",
    "in a branch": """yes = Constant<value=bool{1}>() rows = If(yes) <
        then_branch = one () => (float[?,8] some) { some = Compress<axis=0>(a, keep) },
        else_branch = other () => (float[?,8] all) { all = Identity(a) }>""",
}
RANGE = """size = Shape(keep) ones = ConstantOfShape<value=int64[1]{1}>(size)
    at = NonZero(ones) rows = Gather(a, at)"""


def rated_products(selection, path):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[8,8] x, bool[8] keep) => (float[?] y) {{
            a = Gemm(x, x) {selection} b = Relu(rows) y = MatMul(b, x) }}""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    session = recorded_session(model.SerializeToString(), **UNOPTIMISED)
    for kept in (8, 1, 1, 1):
        session.run(None, {"x": np.ones((8, 8), np.float32), "keep": np.arange(8) < kept})
    session.profile().save(path)
    rates = main_rates(data_of(opscope.load(path))).by_name.values()
    return {rate.operator.op_type for rate in rates if rate.flops}


@pytest.mark.parametrize("name", SELECTIONS)
def test_a_product_after_a_selection_has_no_rate(name, tmp_path):
    assert rated_products(SELECTIONS[name], tmp_path / "saved.json") == {"Gemm"}


def test_a_range_that_is_written_as_a_selection_costs_no_rate(tmp_path):
    assert rated_products(RANGE, tmp_path / "saved.json") == {"Gemm", "MatMul"}
