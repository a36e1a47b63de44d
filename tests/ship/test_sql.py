"""The SQL of docs/fleet.md, as it stands there. `make test-spark` runs it on Spark."""

import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope._cli.main import main
from opscope._text.values import duration
from tests.backends_under_test import ONNX, X, loop_inputs
from tests.fuzz.blocks import arrays
from tests.ship.shipping import (
    Shipping,
    docs_sql,
    duckdb_over,
    move_minutes,
    run_tagged,
    views_over,
)

_, SPARK_VIEWS, QUERIES = docs_sql()
ENGINES = ["duckdb", pytest.param("spark", marks=pytest.mark.spark)]
NAMES = [
    *("minilm-v2.1", "007", "1e3", "2030-01-02", "NULL", "NaN", "Infinity", "epoch", "true"),
    *("__HIVE_DEFAULT_PARTITION__", "../../up", "a/b", "a%2Fb", "a=b", "a b", "a+b", "*", "."),
    *("größe", "模型", "line\nbreak", "long" * 100, "m_a_b--0123456789ab", "bad\udcff"),
]


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, tmp_path_factory):
    """A function that takes a store, and returns a function that runs a query over its tables."""
    if request.param == "duckdb":
        yield duckdb_over
        return
    from pyspark.sql import SparkSession

    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        spark = SparkSession.builder.config(map=settings).getOrCreate()

    def spark_over(store):
        session = spark.newSession()
        for statement in views_over(store, SPARK_VIEWS):
            session.sql(statement)
        return lambda query: [row.asDict(recursive=True) for row in session.sql(query).collect()]

    yield spark_over
    spark.stop()


def rename_host(folder, name):
    for path in folder.glob("*.opscope"):
        content = bytearray(path.read_bytes())
        (offset,) = [each[3] for each in arrays(content) if each[0] == "hosts"]
        content[offset : offset + 64] = name.encode().ljust(64, b"\0")
        path.write_bytes(content)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Three pods with one store. Returns the store, and a folder with the slots of all pods.

    `sizes` has three sizes. `loop` makes more turns on one pod. `ranker` had a deploy.
    `lookup` fails.
    """
    scratch = tmp_path_factory.mktemp("fleet")
    for pod in ("pod-a", "pod-b", "pod-c"):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
            folder = Path(name)
            for width in (4, 200_000):
                move_minutes(folder, 10)
                model = ONNX.models.long_chain(2, [width])
                recording = opscope.Recording(directory=folder, name="ranker")
                session = ONNX.open(model, threads=1, recording=recording)
                run_tagged(session, range(30), np.ones(width, np.float32))
            session = ONNX.session(directory=folder, name="sizes")
            for rows in [1, 3, 20_000] * 20:
                session.run(np.repeat(X, rows, axis=0))
            session = ONNX.session("loop", directory=folder, name="loop")
            run_tagged(session, range(40), loop_inputs(1000 if pod == "pod-b" else 2))
            run_tagged(session, ["stall"], loop_inputs(5000 if pod == "pod-b" else 2))
            session = ONNX.session("lookup", directory=folder, name="lookup")
            with pytest.raises(opscope.OpscopeError):
                session.run(np.int64([99]))
            del session
            rename_host(folder, pod)
            Shipping(folder, scratch / pod).once(to=scratch / "store")
            shutil.copytree(folder, scratch / "all", dirs_exist_ok=True)
    return scratch / "store", scratch / "all"


def profiles_of(folder, name):
    found = [each for each in opscope.load_all(folder) if each.model.name == name]
    return sorted(found, key=lambda each: each.runs[0].started_at)


def summary_of(folder, model, capsys):
    capsys.readouterr()
    assert main(["summary", str(folder), "--model", model, "--all"]) == 0
    return capsys.readouterr().out


def of_model(rows, name):
    return [row for row in rows if row["model"] == name]


def test_every_query_of_the_page_has_a_test():
    assert len(QUERIES) == 5


def test_which_host_is_slow(engine, fleet, capsys):
    store, folder = fleet
    rows = of_model(engine(store)(QUERIES["Which host is slow?"]), "loop")
    assert rows[0]["host"] == "pod-b" and rows[0]["times_fleet"] > 1 > rows[1]["times_fleet"]
    (profile,) = profiles_of(folder, "loop")
    for row in rows:
        times_ns = [run.duration_ns for run in profile.runs if run.host == row["host"]]
        assert (row["runs"], row["mean_ms"], row["p99_ms"]) == pytest.approx(
            (41, np.mean(times_ns) / 1e6, max(times_ns) / 1e6)
        )
    summary = summary_of(folder, "loop", capsys)
    assert re.search(rf"^Runs +{sum(row['runs'] for row in rows)} ", summary, re.MULTILINE)
    assert "mean " + duration(np.mean([row["mean_ms"] for row in rows]) * 1e6, "ns") in summary


def test_which_operator_grew(engine, fleet, capsys):
    store, folder = fleet
    rows = of_model(engine(store)(QUERIES["Which operator grew since the deploy?"]), "ranker")
    assert {row["operator"] for row in rows} == {"step_0", "y"}
    assert rows[0]["added_s"] >= rows[1]["added_s"] > 0
    for profile, side in zip(profiles_of(folder, "ranker"), ("before_us", "after_us"), strict=True):
        own_ns = {row["operator"]: row[side] * 1e3 for row in rows}
        assert own_ns == pytest.approx({op.name: op.self_ns / 90 for op in profile.operators})
        summary = summary_of(folder, profile.model.fingerprint, capsys)
        for name, ns in own_ns.items():
            assert re.search(rf"^ *{name} .* {duration(ns, 'ns')}", summary, re.MULTILINE), summary


def test_which_sizes_cost_most(engine, fleet, capsys):
    store, folder = fleet
    rows = of_model(engine(store)(QUERIES["Which sizes cost most?"]), "sizes")
    (profile,) = profiles_of(folder, "sizes")
    summary = summary_of(folder, "sizes", capsys)
    for row, expected in zip(rows, profile.shape_classes, strict=True):
        percent = 100 * expected.latency.total_ns / profile.latency.total_ns
        assert (row["shape_class"], row["runs"]) == (expected.label, 60)
        assert row["mean_ms"] == pytest.approx(expected.latency.mean_ns / 1e6)
        assert float(row["percent_of_time"]) == pytest.approx(percent, abs=1e-4)
        line = rf"{row['shape_class']} +60 .*\b{float(row['percent_of_time']):.2f}%"
        assert re.search(line, summary), summary


def test_why_runs_were_slow_and_whether_any_were_missed(engine, fleet):
    sql = engine(fleet[0])
    (row,) = of_model(sql(QUERIES["Why were runs slow?"]), "lookup")
    assert (row["cause"], row["runs"]) == ("failed", 3)
    counts = {(x["model"], x["runs"], x["missed"]) for x in sql(QUERIES["Were runs missed?"])}
    assert counts == {("lookup", 1, 0), ("loop", 41, 0), ("ranker", 60, 0), ("sizes", 60, 0)}


def test_every_type_of_column_is_read(engine, fleet):
    sql = engine(fleet[0])
    assert all(sql(f"SELECT * FROM {table}") for table in ("runs", "slow_runs", "minutes"))
    rows = sql("SELECT DISTINCT dimensions['batch'] AS n FROM runs WHERE model = 'sizes'")
    assert {row["n"] for row in rows} == {1, 3, 20_000}
    (row,) = sql("SELECT events FROM slow_runs WHERE tag = 'stall' AND host = 'pod-b'")
    assert [event["operator"] for event in row["events"][:3]] == ["y", "halved", "raised"]


def test_any_name_of_a_model_is_safe_and_reads_back(engine, shipping):
    for name in NAMES:
        ONNX.session(directory=shipping.folder, name=name, buffer_events=16).run(X)
    shipping.once()
    sql = engine(shipping.store)
    folders = {path.name for path in shipping.store.glob("v1/runs/*/*")}
    rows = sql("SELECT model, model_name FROM runs")
    assert {f"model={row['model']}" for row in rows} == folders and len(folders) == len(NAMES)
    assert {row["model_name"] for row in rows} == {*NAMES[:-1], "bad\\udcff"}
    assert all(re.fullmatch(r"model=[A-Za-z][\w.-]{,63}", name, re.ASCII) for name in folders)
    assert {"model": "minilm-v2.1", "model_name": "minilm-v2.1"} in rows
