import json
import random
from collections import Counter
from decimal import Decimal

import numpy as np

from tests.export.samples import (
    HOSTILE,
    device_profile,
    hostile_profile,
    parallel_profile,
    recorded_loop,
)
from tests.profiles import (
    LAYERS,
    MS,
    STARTED_AT_NS,
    RunRow,
    kept_profile,
    layered_run,
    loop_profile,
    make_profile,
    operator,
)

MAX_MOVED_NS = 253
SLICES = """
    select s.name, parent.name as parent, thread.name as thread, s.dur
    from slice s left join slice parent on s.parent_id = parent.id
    join thread_track on s.track_id = thread_track.id join thread using (utid)
    order by s.ts, s.depth
"""
EXACT_NS = "extract_arg(arg_set_id, 'args.duration_ns')"


def slices(path):
    trace = json.loads(path.read_bytes(), parse_float=Decimal)
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def test_times_are_on_the_wall_clock_to_the_nanosecond(export):
    found = slices(export(loop_profile(), "chrome"))
    assert [(e["name"], e["ts"] * 1000 - STARTED_AT_NS) for e in found[:6]] == [
        *(("run", 0), ("project", 100), ("repeat", 4200), ("step", 4300), ("step", 5400)),
        ("run", MS),
    ]
    assert [e["args"]["duration_ns"] for e in found[:5]] == [8000, 4000, 3000, 1000, 1000]
    assert found[0]["args"]["started_at"] == "2026-01-01T00:00:00.123456+00:00"


def test_perfetto_nests_operators_in_their_parents_and_runs(export, perfetto):
    perfetto.load(export(loop_profile(), "chrome"))
    one_run = [("run", None), ("project", "run"), ("repeat", "run"), *[("step", "repeat")] * 2]
    assert [row[:2] for row in perfetto.query(SLICES)] == one_run * 2
    ((start_ns,),) = perfetto.query("select min(ts) as start from slice")
    assert abs(start_ns - STARTED_AT_NS) <= MAX_MOVED_NS


def test_perfetto_drops_nothing_however_close_the_operators_are(export, perfetto):
    chance = random.Random(6)
    operators = [operator("partition"), operator("node", parent=0)]
    runs, now_ns = [], STARTED_AT_NS
    for _ in range(100):
        sizes = [chance.choice([0, 1, 30, 250, 600, 5001]) for _ in range(20)]
        starts = np.cumsum([0, *sizes]).tolist()
        events = [(0, 0, starts[-1]), *zip([1] * 20, starts[:-1], sizes, strict=True)]
        runs.append(RunRow(starts[-1], events, started_at_ns=now_ns))
        now_ns += starts[-1]
    path = export(make_profile(operators, runs), "chrome")
    assert "gave up a fraction" in json.loads(path.read_bytes())["otherData"]["notes"]
    perfetto.load(path)

    totals = f"select name, count(*) as n, sum({EXACT_NS}) as ns from slice group by 1 order by 1"
    whole_ns = now_ns - STARTED_AT_NS
    assert perfetto.query(totals) == [
        ("node", 2000, whole_ns),
        ("partition", 100, whole_ns),
        ("run", 100, whole_ns),
    ]
    lasting = {row[:3] for row in perfetto.query(SLICES) if row[3]}
    assert {row[:2] for row in lasting} == {
        ("run", None),
        ("partition", "run"),
        ("node", "partition"),
    }
    ((least, most),) = perfetto.query(
        f"select min({EXACT_NS} - dur) as least, max({EXACT_NS} - dur) as most from slice"
    )
    assert least == 0 and 0 < most < 2 * MAX_MOVED_NS


def test_overlapping_operators_get_tracks_of_their_own(export, perfetto):
    perfetto.load(export(parallel_profile(), "chrome"))
    assert perfetto.query(SLICES) == [
        ("run", None, "thread 4243", 10_000),
        ("left", "run", "thread 4243", 6000),
        ("right", None, "thread 4243, overlapping 1", 6000),
        ("step", "right", "thread 4243, overlapping 1", 2000),
        ("brief", None, "thread 4243, overlapping 2", 1000),
    ]


def test_a_session_that_runs_in_parallel(export, perfetto):
    from tests.backends.onnxruntime import stock

    session = stock.recorded_session(stock.models.wide(), **stock.PARALLEL)
    for _ in range(30):
        session.run(None, {"x": np.ones((512, 64), np.float32)})
    assert_totals(perfetto, export, session.profile())


def test_a_recorded_loop(export, perfetto, backend):
    assert_totals(perfetto, export, recorded_loop(backend))


def assert_totals(perfetto, export, profile):
    perfetto.load(export(profile, "chrome"))
    expected = {op.name: (op.time.count, op.time.total_ns) for op in profile.operators}
    expected[None] = profile.latency.count, profile.latency.total_ns
    found = perfetto.query(
        f"select iif(category = 'run', null, name) as label, count(*) as n, sum({EXACT_NS}) as ns "
        "from slice group by 1"
    )
    assert {name: (count, ns) for name, count, ns in found} == expected


def test_processes_and_threads_stay_apart_where_their_ids_collide(export, perfetto):
    places = [("a", 7, 7), ("a", 7, 8), ("a", 9, 9), ("b", 7, 7), ("a", 7, 7)]
    runs = [
        RunRow(host=host, pid=pid, thread=thread, tag=str(at), started_at_ns=STARTED_AT_NS + at)
        for at, (host, pid, thread) in enumerate(places)
    ]
    perfetto.load(export(make_profile(runs=runs), "chrome"))
    found = perfetto.query("""
        select process.name as process, thread.name as thread, pid, tid
        from slice join thread_track on track_id = thread_track.id
        join thread using (utid) join process using (upid)
        order by extract_arg(slice.arg_set_id, 'args.tag')
    """)
    assert found == [
        ("model.onnx, process 7 on a", "thread 7", 7, 7),
        ("model.onnx, process 7 on a", "thread 8", 7, 8),
        ("model.onnx, process 9 on a", "thread 9", 9, 9),
        ("model.onnx, process 7 on b", "thread 7", 2**22 + 1, 2**22 + 2),
        ("model.onnx, process 7 on a", "thread 7, overlapping 1", 7, 2**22 + 1),
    ]


def test_slow_runs_are_there_once_whether_or_not_the_ring_has_them(export):
    names = Counter(e["name"] for e in slices(export(kept_profile(), "chrome")))
    assert (names["run"], names["slow run slow"]) == (2, 1)

    slow = RunRow(9000, id=2, started_at_ns=STARTED_AT_NS + MS)
    failed = RunRow(id=3, error="bad index", started_at_ns=STARTED_AT_NS + 2 * MS)
    died = RunRow(id=0, error="died", started_at_ns=STARTED_AT_NS + 3 * MS)
    found = slices(export(make_profile([], [RunRow(), slow], [slow, failed, died]), "chrome"))
    assert [e["name"] for e in found] == ["run", "slow run", "failed run", "abandoned run"]
    assert found[2]["args"]["error"] == "bad index"
    assert found[3]["args"]["end"].startswith("not measured")


def test_children_whose_parent_never_ended_lie_in_the_run(export, perfetto):
    run = RunRow(20_000, [(1, 1000, 4000), (2, 2000, 1000), (2, 9000, 1000)], error="stopped")
    perfetto.load(export(make_profile(LAYERS, [run]), "chrome"))
    assert [row[1] for row in perfetto.query(SLICES)][2:] == ["repeat", "failed run"]


def test_a_start_that_was_not_measured_is_labelled(export, perfetto):
    path = export(make_profile(LAYERS, [layered_run()]), "chrome")
    found = slices(path)
    assert [(e["ts"] * 1000 - STARTED_AT_NS) / MS for e in found] == [0, 0, 1, 1, 2, 4, 4]
    assert ["start" in e["args"] for e in found] == [False, *[True] * 6]
    perfetto.load(path)
    assert {row[2] for row in perfetto.query(SLICES)} == {"thread 4243 (starts not measured)"}


def test_a_device_has_a_track_of_its_own(export, perfetto):
    perfetto.load(export(device_profile(), "chrome"))
    assert Counter((row[0], row[2]) for row in perfetto.query(SLICES)) == {
        ("run", "thread 4243"): 3,
        ("conv", "thread 4243, device (starts not measured)"): 1,
        ("gemm", "thread 4243, device (starts not measured)"): 1,
    }


def test_names_and_tags_stay_text(export, perfetto):
    path = export(hostile_profile(), "chrome")
    assert b"\x1b" not in path.read_bytes()
    assert [e["name"] for e in slices(path)[1::2]] == HOSTILE
    assert [e["args"]["tag"] for e in slices(path)[::2]] == HOSTILE
    perfetto.load(path)
    assert [row[3] for row in perfetto.query(SLICES) if row[1]] == [1000, 2000, 3000, 4000]
