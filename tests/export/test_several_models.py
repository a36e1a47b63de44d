"""Several models in one file. Both have an operator called "conv"."""

import csv
import json

import pytest

from opscope._api.profile import data_of
from opscope._errors import UsageError
from opscope._export import size_limit
from opscope._export.formats import FORMATS, export
from opscope._profile.model_info import ModelInfo
from tests.export.viewers import pprof_top, speedscope
from tests.profiles import MS, STARTED_AT_NS, RunRow, make_profile, operator, ticks_profile


def model(name, op_type, conv_ns, starts_ms):
    runs = [
        RunRow(conv_ns + 2000, [(0, 1000, conv_ns)], tag="r", started_at_ns=STARTED_AT_NS + ms * MS)
        for ms in starts_ms
    ]
    operators = [operator("conv", op_type, [conv_ns] * len(runs))] if runs else []
    return make_profile(operators, runs, model=ModelInfo(name, "1-a"))


BOTH = [model("read", "Conv", 3000, [1, 3]), model("detect", "FusedConv", 5000, [0, 2])]


@pytest.fixture
def write(tmp_path):
    def write(name, table=None, profiles=BOTH):
        write.notes = export([*map(data_of, profiles)], tmp_path / name, name, table)
        return tmp_path / name

    return write


def csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_one_thread_has_one_track_with_the_runs_of_every_model(write):
    events = json.loads(write("chrome").read_bytes())["traceEvents"]
    assert [e["args"]["name"] for e in events if e["ph"] == "M"] == [
        "process 4242 on box",
        "thread 4243",
    ]
    assert [(e["name"], e["cat"], e["args"]["model"]) for e in events if e["ph"] == "X"] == 2 * [
        ("detect: run r", "run", "detect"),
        ("conv", "FusedConv", "detect"),
        ("read: run r", "run", "read"),
        ("conv", "Conv", "read"),
    ]


def test_speedscope_has_a_root_for_each_model_and_one_timeline(write):
    totals, timeline = speedscope(write("speedscope"))
    assert totals["stacks"] == {
        ("read", "read: conv"): 6000,
        ("read", "read: (remainder)"): 4000,
        ("detect", "detect: conv"): 10_000,
        ("detect", "detect: (remainder)"): 4000,
    }
    assert timeline["stacks"][("read: run r", "read: conv")] == 6000
    assert timeline["stacks"][("detect: run r", "detect: conv")] == 10_000


def test_pprof_keeps_the_models_apart(write):
    assert pprof_top(write("pprof"))["detect"] == (0, 14_000)
    assert pprof_top(write("pprof"), "-tagfocus=model=read") == {
        "read": (0, 10_000),
        "read: conv": (6000, 6000),
        "read: (remainder)": (4000, 4000),
    }


@pytest.mark.parametrize("table", ["operators", "events"])
def test_a_table_has_the_rows_of_each_model_and_a_last_column_for_it(write, table):
    together = csv_rows(write("csv", table))
    for profile in BOTH:
        alone, name = csv_rows(write("csv", table, [profile])), profile.model.name
        assert list(together[0]) == [*alone[0], "model"]
        assert [row for row in together if row["model"] == name] == [
            row | {"model": name} for row in alone
        ]


def test_events_are_in_order_of_time(write):
    parquet = pytest.importorskip("pyarrow.parquet")
    models = parquet.read_table(write("parquet", "events"))["model"].to_pylist()
    assert models == 2 * ["detect", "detect", "read", "read"]


@pytest.mark.parametrize("name", ["chrome", "speedscope", "pprof", "csv"])
def test_a_model_that_never_ran_is_left_out_with_a_note(write, name):
    unused = model("unused", "Conv", 0, [])
    write(name, profiles=[unused, *BOTH])
    assert write.notes and all(note.startswith("unused: It ") for note in write.notes)
    with pytest.raises(UsageError, match="unused holds no runs"):
        write(name, profiles=[unused, unused])


def test_the_onnxruntime_format_holds_one_model(write, tmp_path):
    with pytest.raises(
        UsageError, match=r"holds one model, and there are several \(read, detect\)"
    ):
        write("onnxruntime")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", FORMATS)
def test_ticks_and_nanoseconds_are_not_mixed(write, name):
    with pytest.raises(UsageError, match=r"serial\.log is in ticks"):
        write(name, profiles=[*BOTH, ticks_profile()])


def test_the_limit_on_repeated_texts_is_for_the_whole_file(write, monkeypatch):
    monkeypatch.setattr(size_limit, "MAX_REPEATED_BYTES", 150)
    for profile in BOTH:
        write("chrome", profiles=[profile])
    with pytest.raises(UsageError, match="repeated names"):
        write("chrome")
