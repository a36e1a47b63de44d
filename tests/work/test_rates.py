import csv
import json

import numpy as np
import pytest

import opscope
from opscope._analysis.changes import compare
from opscope._analysis.rates import main_rates
from opscope._api.profile import data_of
from opscope._cli.main import main
from opscope._profile.model_info import MachinePeak
from opscope._profile.runs import Novelty
from opscope._profile.tensor_spec import TensorSpec
from opscope._text.diff_json import as_json
from opscope._text.diff_markdown import as_markdown
from tests.diffs import timed
from tests.work.rated import rated, run

PEAK = MachinePeak(100 * 10**9, 400 * 10**9, 10**10)
ONE_THREAD = {"threads": 1, "cpus_allowed": 4}


def rate_of(profile):
    rates = main_rates(data_of(profile))
    return rates and rates.by_name["product"]


def test_a_rate_is_of_the_median_call():
    rate = rate_of(rated([run(9000), run(900), run(1100), run(800)]))
    assert (rate.ns, rate.flops_per_s, rate.bytes_per_s) == (1000, 50e9, 2e9)
    assert rate.share_of_peak is None


def test_only_the_newest_runs_count():
    rates = main_rates(data_of(rated([run(9000)] * 300 + [run(1000)] * 200)))
    assert (rates.runs, rates.by_name["product"].ns) == (200, 1000)


@pytest.mark.parametrize(
    "odd",
    [
        {"error": "failed"},
        {"truncated": True},
        {"novelty": Novelty.FIRST_RUN},
        {"novelty": Novelty.NEW_SHAPE},
        {"input_shapes": {"x": (1, 3)}},
    ],
    ids=str,
)
def test_odd_runs_are_left_out(odd):
    assert rate_of(rated([run(1000), run(7, **odd), run(7, **odd), run()])).ns == 1000
    assert rate_of(rated([run(7, **odd)])) is None


def test_an_operator_that_repeats_in_any_run_has_no_rate():
    assert rate_of(rated([run(1000), run(1000), run(500, 500)])) is None


def test_on_an_accelerator_only_the_devices_time_gives_a_rate():
    on_gpu, known = {"placement": "CUDAExecutionProvider"}, {"environment": ONE_THREAD}
    assert rate_of(rated([run(1000)], of_operator=on_gpu)) is None
    on_gpu["timed_on"] = "device"
    rate = rate_of(rated([run(1000)], of_operator=on_gpu, machine_peak=PEAK, **known))
    assert (rate.flops_per_s, rate.share_of_peak) == (50e9, None)


def specs(dtype):
    return (TensorSpec(dtype, np.dtype(dtype), (1, 4)),)


NBITS = {"op_type": "MatMulNBits", "weights": specs("uint8")}


@pytest.mark.parametrize(
    ("of_operator", "environment", "share"),
    [
        ({}, {}, 0.5),
        ({}, {"threads": 2}, 0.25),
        ({}, {"threads": 64}, 0.125),
        ({}, {"threads": 4, "cpus_allowed": 0.5}, 0.5),
        ({}, {"threads": None}, None),
        ({"inputs": specs("uint8")}, {}, 0.125),
        ({"weights": specs("int8")}, {}, 0.125),
        ({"inputs": specs("float64")}, {}, None),
        (NBITS, {}, 0.5),
        (NBITS | {"attributes": ("accuracy_level=4",)}, {}, 0.125),
    ],
)
def test_the_share_is_of_the_peak_that_the_operator_could_reach(of_operator, environment, share):
    known = {"environment": ONE_THREAD | environment, "machine_peak": PEAK}
    assert rate_of(rated([run(1000)], of_operator=of_operator, **known)).share_of_peak == share


def test_the_operator_table_ends_with_the_work(tmp_path):
    fused = {"sources": ("dense", "relu"), "outputs": specs("float32")}
    profile = rated([run(1000)], of_operator=fused, environment=ONE_THREAD, machine_peak=PEAK)
    profile.save(tmp_path / "saved.json")
    table = tmp_path / "table.csv"
    assert main(["export", str(tmp_path / "saved.json"), "-f", "csv", "-o", str(table)]) == 0
    assert list(next(csv.DictReader(table.read_text().splitlines())).items())[-9:] == [
        ("known_name", "dense"),
        ("outputs", "float32[1, 4]"),
        ("flops", "50000"),
        ("moved_bytes", "2000"),
        ("shape_class", "n≤4"),
        ("flops_per_s", "50000000000.0"),
        ("bytes_per_s", "2000000000.0"),
        ("share_of_peak", "0.5"),
        ("live_bytes", "1024"),
    ]


def words(diff):
    return " ".join(str(diff).split())


def test_a_diff_tells_more_work_from_slower():
    before, slow = rated([run(1000)] * 20), [run(2000)] * 20
    larger = opscope.diff(before, rated(slow, flops=100_000, live_bytes=3072))
    assert "product 50.0 kFLOP 100 kFLOP 50.0 GFLOP/s 50.0 GFLOP/s more work" in words(larger)
    assert "Memory live peak 1.00 KiB -> 3.00 KiB (+200%), in n≤4" in words(larger)
    slower = opscope.diff(before, rated(slow))
    assert "50.0 kFLOP 50.0 kFLOP 50.0 GFLOP/s 25.0 GFLOP/s same work, slower" in words(slower)
    assert "By work" not in words(opscope.diff(before, before))


def test_a_diff_has_the_known_name_and_the_work_in_every_format():
    fused = {"name": "x_nchwc", "sources": ("a|b",)}
    before = rated([run(1000)] * 20, of_operator=fused)
    after = rated([run(500)] * 20, flops=25_000, of_operator=fused)
    changes = compare(data_of(before), data_of(after))
    assert "x_nchwc" not in words(opscope.diff(before, after)) + as_markdown(changes)
    assert "| `a\\|b` | 50.0 kFLOP | 25.0 kFLOP |" in as_markdown(changes)
    document = json.loads(as_json(changes))
    assert document["memory"] == {"label": "n≤4", "before_bytes": 1024, "after_bytes": 1024}
    row = document["rows"][0]
    assert (row["name"], row["known_name"]) == ("x_nchwc", "a|b")
    assert list(row["work"].values()) == [50_000, 25_000, 50 * 10**9, 50 * 10**9, "less"]


def test_a_diff_has_no_work_unless_both_sides_described_the_same_shapes():
    shapes = {"x": (1, 3)}
    other_shapes = rated([run(2000, input_shapes=shapes)] * 20, shapes=shapes)
    for before in (other_shapes, timed(("product", "MatMul", 5))):
        document = json.loads(as_json(compare(data_of(before), data_of(rated([run(1000)] * 20)))))
        assert (document["memory"], document["rows"][0]["work"]) == (None, None)
