"""What the three tables hold."""

import contextlib
import re
import shutil
import time
from datetime import timedelta

import numpy as np
import pytest

import opscope
from opscope._folder.recordings import read_recording
from opscope._ship import tables
from opscope._ship.minutes import minute_rows
from opscope._ship.progress import Progress
from tests.backends_under_test import ONNX, X, loop_inputs
from tests.kept.reading import file_of_0_2_0
from tests.kept.write import copy_during_a_run
from tests.ship.shipping import early_in_a_minute, files_in, move_minutes, run_tagged
from tests.support import ROOT

BY_MINUTE = """
    SELECT epoch(minute) / 60 AS number, sum(calls) AS runs FROM minutes
    WHERE operator IS NULL GROUP BY ALL ORDER BY number
"""


def by_minute(shipping):
    return {row["number"]: row["runs"] for row in shipping.sql(BY_MINUTE)}


def assert_minutes_are_the_folders(shipping):
    profiles = opscope.load_all(shipping.folder)
    expected = {
        (each.model.name, op.name): (op.time.count, op.time.total_ns, op.self_ns)
        for each in profiles
        for op in each.operators
    } | {
        (each.model.name, None): (each.latency.count, each.latency.total_ns, each.remainder_ns)
        for each in profiles
    }
    rows = shipping.sql(
        "SELECT model_name, operator, sum(calls), sum(total_ns), sum(self_ns) "
        "FROM minutes GROUP BY ALL"
    )
    found = {tuple(values[:2]): tuple(values[2:]) for values in map(list, map(dict.values, rows))}
    assert found == expected


def test_a_row_of_runs_says_what_the_run_does(backend, shipping):
    session = backend.session(directory=shipping.folder, name="chain")
    for turn in range(40):
        with opscope.tag(f"größe-{turn}") if turn % 3 else contextlib.nullcontext():
            session.run(np.repeat(X, backend.rows if turn % 2 else 1, axis=0))
    shipping.once()

    profile, rows = session.profile(), shipping.sql("FROM runs ORDER BY run_id")
    same = "host session_id pid thread duration_ns cpu_ns idle_ns concurrency tag trace_id"
    same += " shape_class error sampled started_at"
    assert [[row[name] for name in same.split()] for row in rows] == [
        [getattr(run, name) for name in same.split()] for run in profile.runs
    ]
    assert [row["run_id"] for row in rows] == list(range(1, 41))
    assert {(row["model"], row["fingerprint"], row["backend"]) for row in rows} == {
        ("chain", profile.model.fingerprint, backend.name)
    }
    assert all(row["day"] == row["started_at"].date() for row in rows)
    assert_minutes_are_the_folders(shipping)


def test_dimensions_are_named_as_in_the_model(shipping):
    session = ONNX.session("lookup", directory=shipping.folder)
    for indices in ([0], [1, 2, 3], [99], [0]):
        with contextlib.suppress(opscope.OpscopeError):
            session.run(np.int64(indices))
    shipping.once()
    query = "SELECT dimensions['count'], input_shapes, error IS NULL FROM runs ORDER BY run_id"
    assert [tuple(row.values()) for row in shipping.sql(query)] == [
        (1, "indices [1]", True),
        (3, "indices [3]", True),
        (1, "indices [1]", False),
        (1, "indices [1]", True),
    ]


def test_a_run_in_a_trace_has_its_id(shipping):
    trace = pytest.importorskip("opentelemetry.trace")
    from opscope.opentelemetry import instrument, uninstrument

    session, trace_id = ONNX.session(directory=shipping.folder), "0123456789abcdef" + "f0" * 8
    instrument()
    try:
        span = trace.NonRecordingSpan(trace.SpanContext(int(trace_id, 16), 1, is_remote=True))
        with trace.use_span(span):
            session.run(X)
        session.run(X)
    finally:
        uninstrument()
    shipping.once()
    assert shipping.column("SELECT trace_id FROM runs ORDER BY run_id") == [trace_id, None]


def test_a_minute_is_in_the_partition_of_its_own_day(shipping):
    session = ONNX.session(directory=shipping.folder)
    session.run(X)
    shipping.once()
    move_minutes(shipping.folder, 24 * 60)
    shutil.rmtree(shipping.spool)
    shipping.once()
    first, second = shipping.column("SELECT DISTINCT day FROM minutes ORDER BY day")
    assert second - first == timedelta(days=1)


def test_a_slow_run_has_its_cause_and_events_and_is_shipped_once(shipping):
    session = ONNX.session("loop", directory=shipping.folder)
    run_tagged(session, range(60), loop_inputs(2))
    run_tagged(session, ["stall"], loop_inputs(5000))
    shipping.once()
    profile = session.profile()
    (run,) = [run for run in profile.slow_runs if run.tag == "stall"]
    explanation = profile.explain(run)
    run_tagged(session, range(60), loop_inputs(2))
    shipping.once()

    (row,) = shipping.sql("FROM slow_runs WHERE tag = 'stall'")
    assert (row["cause"], row["explanation"]) == (explanation.cause, str(explanation))
    assert row["slowest_operator"] == explanation.operators[0].name
    assert [tuple(event.values()) for event in row["events"]] == [
        (event.operator.name, event.start_ns, event.duration_ns) for event in run.events
    ]
    ids = shipping.column("SELECT run_id FROM slow_runs")
    assert len(ids) == len(set(ids))
    assert set(ids) == {run.id for each in (profile, session.profile()) for run in each.slow_runs}
    assert_minutes_are_the_folders(shipping)


def test_a_run_that_never_ended_is_shipped_once_also_after_a_takeover(shipping, tmp_path):
    elsewhere = shipping.folder.with_name("elsewhere")
    session = ONNX.session("loop", directory=elsewhere, buffer_events=64)
    session.run(loop_inputs(1))
    (live,) = elsewhere.glob("*.opscope")
    shipping.folder.mkdir()
    copy_during_a_run(session, live, shipping.folder / live.name)
    shipping.once()
    ONNX.session("loop", directory=shipping.folder, buffer_events=64).run(loop_inputs(1))
    shipping.once()
    (row,) = shipping.sql("FROM slow_runs WHERE run_id = 0")
    assert (row["cause"], row["duration_ns"]) == ("failed", None)
    assert "never ended" in row["explanation"]
    assert shipping.column("SELECT count(DISTINCT slot) a, count(*) b FROM runs") == [1, 2]


def test_restarts_in_one_slot_give_each_run_once_and_in_its_minute(shipping):
    now = early_in_a_minute()
    for worker in range(4):
        move_minutes(shipping.folder, 1)
        run_tagged(ONNX.session(directory=shipping.folder), range(10 * worker, 10 * worker + 10))
        if worker == 3:
            shipping.once()
    run_tagged(ONNX.session(directory=shipping.folder), range(40, 45))
    shipping.once()
    shipping.once()
    assert shipping.tags() == list(range(45))
    assert by_minute(shipping) == {now - 3: 10, now - 2: 10, now - 1: 10, now: 15}
    distinct = "SELECT count(DISTINCT slot) a, count(DISTINCT session_id) b FROM runs"
    assert shipping.column(distinct) == [1, 5]
    assert_minutes_are_the_folders(shipping)


def test_runs_that_the_ring_has_lost_are_counted_and_reported(shipping, capsys):
    session = ONNX.session(directory=shipping.folder, name="small", buffer_events=30)
    run_tagged(session, range(100))
    shipping.once()
    assert "missed 90 runs of 'small'" in capsys.readouterr().err
    run_tagged(session, range(100, 125))
    shipping.once()
    assert "missed 15 runs" in capsys.readouterr().err
    assert shipping.tags() == [*range(90, 100), *range(115, 125)]
    assert shipping.counted() == (125, 105)
    assert_minutes_are_the_folders(shipping)


def test_runs_are_shipped_after_their_events_were_overwritten(shipping):
    """The ring has the events of 40 runs, and 2,048 records."""
    recording = opscope.Recording(directory=shipping.folder, buffer_events=4096)
    for worker in range(3):
        session = ONNX.open(ONNX.models.long_chain(100), threads=1, recording=recording)
        run_tagged(session, range(1000 * worker, 1000 * worker + 1000), X[0])
        if worker == 1:
            session.recorder.clear()
        del session
    assert len(opscope.load(shipping.folder).runs) == 40
    shipping.once()
    assert (shipping.tags(), shipping.counted()) == (list(range(953, 3000)), (3000, 953))


@pytest.mark.parametrize("has_earlier_session", [False, True])
def test_clear_takes_nothing_out_of_the_tables(shipping, has_earlier_session):
    now, earlier = early_in_a_minute(), {}
    if has_earlier_session:
        run_tagged(ONNX.session(directory=shipping.folder), range(100, 120))
        move_minutes(shipping.folder, 5)
        earlier = {now - 5: 20}
    session = ONNX.session(directory=shipping.folder)
    run_tagged(session, range(10))
    shipping.once()
    run_tagged(session, range(10, 17))
    before = session.profile()
    session.recorder.clear()
    run_tagged(session, range(17, 20))
    shipping.once()
    assert shipping.tags()[:20] == list(range(20))
    assert by_minute(shipping) == earlier | {now: 20}
    assert shipping.counted()[1] == 0
    total_ns = "SELECT sum(self_ns) FROM minutes WHERE epoch(minute) = " + str(now * 60)
    assert shipping.column(total_ns) == [(before.latency + session.profile().latency).total_ns]


def test_a_retired_slot_gives_its_totals_without_a_minute(shipping):
    room = {"directory": shipping.folder, "folder_bytes": 2 << 20}
    run_tagged(ONNX.session(name="old", **room), range(10))
    for version in range(12):
        ONNX.session(name=f"new-{version}", **room).run(X)
    (old,) = shipping.folder.glob("old.*")
    assert old.read_bytes().startswith(b"opscopz")
    shipping.once()
    query = (
        "SELECT minute, calls, missed_runs FROM minutes WHERE model = 'old' AND operator IS NULL"
    )
    assert shipping.column(query) == [None, 10, 10]

    run_tagged(ONNX.session(name="old", **room), range(10, 13))
    shipping.once()
    assert shipping.column("SELECT tag FROM runs WHERE model = 'old'") == ["10", "11", "12"]
    assert_minutes_are_the_folders(shipping)


def test_a_copy_of_a_slot_is_not_shipped_again(shipping):
    session = ONNX.session(directory=shipping.folder)
    run_tagged(session, range(5))
    (path,) = shipping.folder.iterdir()
    for name in ("a-copy.opscope", "z-copy.opscope"):
        shutil.copyfile(path, path.with_name(name))
    run_tagged(session, range(5, 9))
    shipping.once()
    shipping.once()
    assert (shipping.tags(), shipping.counted()) == (list(range(9)), (9, 0))


def test_files_of_0_2_0_are_shipped_and_never_pruned(shipping, capsys):
    shipping.folder.mkdir()
    for name in ("killed.opscope", "live.opscope", "many.opscope"):
        (shipping.folder / name).write_bytes(file_of_0_2_0(name))
    shipping.once("--prune")
    shipping.once("--prune")
    profiles = opscope.load_all(shipping.folder)
    assert len(list(shipping.folder.iterdir())) == 3
    assert sorted(shipping.column("SELECT duration_ns FROM runs")) == sorted(
        run.duration_ns for each in profiles for run in each.runs
    )
    assert shipping.column("SELECT DISTINCT host FROM minutes") == ["example-host"]
    dated = "SELECT sum(calls) FROM minutes WHERE operator IS NULL AND minute IS NOT NULL"
    assert shipping.column(dated) == [sum(each.latency.count for each in profiles)]
    slow_runs = sum(len(each.slow_runs) for each in profiles)
    assert shipping.column("SELECT count(*) FROM slow_runs") == [slow_runs]

    name = "folded.opscope-archive"
    (shipping.folder / name).write_bytes(file_of_0_2_0(name))
    shipping.once()
    assert "an archive of opscope 0.2.0 is not shipped" in capsys.readouterr().err


def test_a_damaged_file_is_skipped_and_kept(shipping, capsys):
    run_tagged(ONNX.session(directory=shipping.folder), range(3))
    for name, content in {"empty.opscope": b"", "other.opscope": b"something else" * 9}.items():
        (shipping.folder / name).write_bytes(content)
    shipping.once("--prune")
    assert shipping.tags() == [0, 1, 2]
    assert capsys.readouterr().err.count(" is skipped: ") == 2
    assert {path.stem for path in shipping.folder.iterdir()} == {"empty", "other"}


def test_the_docs_name_every_column(shipping):
    page = (ROOT / "docs" / "fleet.md").read_text(encoding="utf-8")
    part = page.partition("\n## The tables\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", part, re.MULTILINE)
    documented = {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}
    columns = {name for schema in tables.SCHEMAS.values() for name in schema.names}
    assert documented == columns | {"day", "model"}
    ONNX.session(directory=shipping.folder).run(X)
    shipping.once()
    about = shipping.sql(f"FROM parquet_kv_metadata('{files_in(shipping.store, 'runs')[0]}')")
    assert (b"opscope_table_version", b"1") in [(row["key"], row["value"]) for row in about]


@pytest.mark.parametrize(("late_s", "is_dated"), [(1, True), (30, False)])
def test_cleared_runs_keep_their_minute_if_the_shipper_is_on_time(shipping, late_s, is_dated):
    now = early_in_a_minute()
    session = ONNX.session(directory=shipping.folder)
    (path,) = shipping.folder.iterdir()
    progress = Progress()
    for runs in (4, 3):  # Nothing is shipped within the open minute, also after a `clear`.
        run_tagged(session, range(runs))
        progress, rows = minute_rows(
            read_recording(path), progress, time.time_ns(), with_open=False
        )
        assert not rows
        session.recorder.clear()
    later_ns = ((now + 1) * 60 + late_s) * 10**9
    _, (rows,) = minute_rows(read_recording(path), progress, later_ns, with_open=False)
    row = rows.batch.to_pylist()[0]
    assert row["calls"] == 7
    assert (row["minute"] and row["minute"].timestamp()) == (now * 60 if is_dated else None)
