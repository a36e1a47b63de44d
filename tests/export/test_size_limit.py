"""A small profile must not make an export of any size."""

import json
import tracemalloc

import pytest

import opscope
from opscope._export import size_limit
from opscope._profile.model_info import ModelInfo
from opscope._profile.tensor_spec import TensorSpec
from tests.profiles import RunRow, make_profile, operator

LONG = "x" * 100_000
MANY = 400_000  # Times LONG, 37.3 GiB.
CALLS = [RunRow(events=[(0, 0, 0)] * MANY)]
EVENTS = {"table": "events"}


@pytest.mark.parametrize(
    ("rows", "runs", "name", "options"),
    [
        ([operator(LONG)], CALLS, "chrome", {}),
        ([operator("a", LONG)], CALLS, "csv", EVENTS),
        ([operator("a", inputs=(TensorSpec("", LONG, (1,)),))], CALLS, "onnxruntime", {}),
        ([operator(LONG)], CALLS, "parquet", EVENTS),
        ([operator("a")], [RunRow(events=CALLS[0].events, error=LONG)], "csv", EVENTS),
        ([], [RunRow(error=LONG)] * MANY, "chrome", {}),
        ([], [RunRow(input_shapes={LONG: ()})] * MANY, "onnxruntime", {}),
    ],
)
def test_too_much_repeated_text_is_refused_before_it_is_made(export, rows, runs, name, options):
    if name == "parquet":
        pytest.importorskip("pyarrow")
    with pytest.raises(opscope.OpscopeError, match=r"37\.3 GiB of repeated .* limit of 32 GiB"):
        export(make_profile(rows, runs), name, **options)


def test_parquet_ends_a_row_group_when_its_texts_are_long(export):
    parquet = pytest.importorskip("pyarrow.parquet")
    profile = make_profile([operator(LONG)], [RunRow(events=[(0, 0, 0)] * 1000)])
    written = parquet.ParquetFile(export(profile, "parquet", **EVENTS))
    assert (written.metadata.num_rows, written.num_row_groups) == (1001, 2)
    assert written.read()["operator"].to_pylist() == [LONG] * 1000 + ["(remainder)"]


@pytest.mark.parametrize(
    ("name", "options"), [("chrome", {}), ("onnxruntime", {}), ("csv", EVENTS)]
)
def test_a_large_file_is_never_in_memory_whole(export, name, options):
    profile = make_profile([operator(LONG)], [RunRow(events=[(0, 0, 0)] * 500)])
    tracemalloc.start()
    try:
        size = export(profile, name, **options).stat().st_size
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size > 500 * len(LONG) > 10 * peak


def test_a_refused_profile_does_not_open_the_output(tmp_path):
    with pytest.raises(opscope.OpscopeError, match="holds no runs"):
        make_profile().export(tmp_path / "no such folder" / "a", "chrome")


def test_a_parent_is_named_once_for_each_child(export, monkeypatch):
    profile = make_profile([operator(LONG), *(operator(name, parent=0) for name in "ab")])
    monkeypatch.setattr(size_limit, "MAX_REPEATED_BYTES", 2 * len(LONG))
    assert export(profile, "csv").read_text().count(LONG) == 4  # Once as its known name.
    monkeypatch.setattr(size_limit, "MAX_REPEATED_BYTES", 2 * len(LONG) - 1)
    with pytest.raises(opscope.OpscopeError, match="the file would hold"):
        export(profile, "csv")


@pytest.mark.parametrize(
    ("name", "long"), [("chrome", "error"), ("speedscope", "name"), ("pprof", "name")]
)
def test_what_a_format_does_not_repeat_does_not_count(export, monkeypatch, name, long):
    monkeypatch.setattr(size_limit, "MAX_REPEATED_BYTES", 2 * len(LONG))
    run = RunRow(events=[(0, 0, 0)] * 10, error=LONG if long == "error" else None)
    profile = make_profile([operator(LONG if long == "name" else "a")], [run])
    assert export(profile, name).stat().st_size < 2 * len(LONG)


def test_a_long_name_of_a_model_is_whole_only_once(export):
    profile = make_profile(runs=[RunRow(pid=pid) for pid in range(9)], model=ModelInfo(LONG, "1"))
    content = export(profile, "chrome").read_bytes()
    assert json.loads(content)["otherData"]["model"] == LONG
    assert len(content) < 2 * len(LONG)
