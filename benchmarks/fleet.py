"""One `opscope save`, and reading a tree of a fleet's saves.

The slots hold what MiniLM really recorded, with texts of many lengths. A history of hours cannot be
recorded in a benchmark, so each minute is made of real runs that are drawn at random. The pods of
one hour have the same content under different slot ids.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

import opscope
from benchmarks.figures import Figure, find_model, without_model
from opscope._api.profile import data_of
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.history import MINUTE_NS, MinuteRow, Subsets
from opscope._profile.merge import add_up
from opscope._profile.origins import Origin
from opscope._profile.period_totals import with_totals, without_runs
from opscope._profile.run_table import RunTable
from opscope._profile.seen import TABLES
from opscope._profile.stats import stats_of_durations
from opscope._profile.window import Reach
from opscope._saves import layout, writer
from opscope._saves.parts import ProfilePart
from opscope._saves.reader import SaveFile
from tests.support import ROOT

_PODS, _HOURS, _WORKERS = 50, 24, 4
_RECORDED = 1500  # More than the ring holds.
_HISTORY = 320  # The minutes that a slot of MiniLM keeps.
_START = 29_453_760  # 2026-01-01T00:00Z
_MAX_S, _MAX_MIB, _MAX_GROWTH = 30, 300, 1.05
_MEASURED = """
import re, runpy, sys
try:
    runpy.run_module("opscope", run_name="__main__")
finally:
    print(re.search(r"VmHWM:.*", open("/proc/self/status").read())[0])
"""


def fleet() -> Iterator[Figure]:
    if (model := find_model("minilm.onnx")) is None:
        yield without_model("saves of a fleet", "minilm.onnx")
        return
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
        tempfile.TemporaryDirectory(dir=ROOT / "build") as disk,  # It takes up to 5 GB.
    ):
        recorded = _record(model, Path(memory))
        yield from _folders(Path(memory), Path(disk))
        yield from _trees(recorded, Path(disk))


def _record(model: Path, folder: Path) -> ProfileData:
    lengths = np.rint(2 ** np.random.default_rng(0).uniform(2, 6, _RECORDED)).astype(int)
    with opscope.Session(
        model, threads=1, recording=opscope.Recording(directory=folder)
    ) as session:
        for at, length in enumerate(lengths):
            ones = np.ones((1, length), np.int64)
            with opscope.tag(f"request-{at * 2654435761 % (1 << 32):08x}"):
                session.run({"input_ids": ones, "attention_mask": ones, "token_type_ids": 0 * ones})
        return data_of(session.profile())


def _folders(folder: Path, scratch: Path) -> Iterator[Figure]:
    (slot,) = folder.glob("*.opscope")
    content, file = slot.read_bytes(), scratch / "pod"
    (entry,) = re.finditer(b"counters.slot\0", content)  # native/recorder/layout.h: an ArrayEntry.
    id_at = int.from_bytes(content[entry.start() + 48 :][:8], sys.byteorder)
    for workers in (_WORKERS, 40):
        for number in range(1, workers):
            own_id = number.to_bytes(8, sys.byteorder)
            (folder / f"{number}.opscope").write_bytes(
                content[:id_at] + own_id + content[id_at + 8 :]
            )
        seconds, mib, _ = _command("save", folder, "-o", file)
        measured = f"{seconds:.1f} s, {mib:.0f} MiB, a file of {file.stat().st_size / 1e6:.1f} MB"
        yield Figure(f"saving {workers} workers of MiniLM with full rings", measured)
    seconds, mib, text = _command("summary", folder)
    assert f"{40 * _RECORDED:,} (none failed)" in text
    name = "the summary of those 40 workers' folder"
    yield Figure(name, f"{seconds:.1f} s, {mib:.0f} MiB", "", f"{_MAX_MIB} MiB", mib <= _MAX_MIB)
    file.unlink()


def _trees(recorded: ProfileData, tree: Path) -> Iterator[Figure]:
    hours = list(_hourly(recorded))
    runs = hours[-1].latency.count
    size = _write_tree(tree / "day", hours, _PODS, _WORKERS)
    name = f"a day's hourly saves of {_PODS} pods of {_WORKERS} workers ({size / 1e6:.1f} MB each)"
    half = "2026-01-01T12:30"
    for what, options, count in [
        (f"the summary of {name}", [], runs),
        ("  with --since", ["--since", half], _RECORDED * (_HOURS * 60 - 750)),
    ]:
        seconds, mib, text = _command("summary", tree / "day", *options)
        assert f"{_PODS * _WORKERS * count:,} (none failed)" in text
        holds = seconds <= _MAX_S and mib <= _MAX_MIB
        limit = f"{_MAX_S} s, {_MAX_MIB} MiB"
        yield Figure(what, f"{seconds:.0f} s, {mib:.0f} MiB", "", limit, holds)
    seconds, mib, text = _command("explain", tree / "day", "--run", _RECORDED * 60)
    assert f"worst of {_PODS * _WORKERS} runs" in text
    yield Figure("  explain for a run of the first hour", f"{seconds:.0f} s, {mib:.0f} MiB")
    shutil.rmtree(tree / "day")

    # Ten times as many of those files would take 40 GB, so both sides have smaller ones.
    latest = recorded.run_table.every_row[-100:]
    hours = [replace(each, run_table=each.run_table.take(latest)) for each in hours]
    peaks = []
    for pods in (_PODS, 10 * _PODS):
        _write_tree(tree / "small", hours, pods, 1)
        seconds, mib, text = _command("summary", tree / "small")
        assert f"{pods * runs:,} (none failed)" in text
        peaks.append(mib)
    name = f"{10 * _PODS} pods over {_PODS}, of one worker with a ring of 100 runs: memory"
    measured = f"{peaks[1] / peaks[0]:.2f} ({peaks[1]:.0f} MiB, {seconds:.0f} s)"
    yield Figure(name, measured, "", str(_MAX_GROWTH), peaks[1] <= _MAX_GROWTH * peaks[0])


def _hourly(recorded: ProfileData) -> Iterator[ProfileData]:
    """Yield a slot's state at the end of each hour. A minute has as many runs as were recorded."""
    chance, ring = np.random.default_rng(0), recorded.run_table
    times = np.zeros((len(ring.id), len(recorded.operators)), np.int64)
    np.add.at(
        times,
        (np.repeat(ring.every_row, ring.event_count), ring.event_operator),
        ring.event_duration_ns,
    )
    calls = frozen([each.time.count for each in recorded.operators])
    an_hour = add_up([without_runs(recorded)] * 60)
    totals, minutes = with_totals(an_hour, None), []
    for hour in range(_HOURS):
        for number in range(_START + 60 * hour, _START + 60 * hour + 60):
            rows = chance.integers(len(ring.id), size=_RECORDED)
            latency = stats_of_durations(ring.duration_ns[rows])
            classes = {row.label: row.latency.count for row in recorded.classes}
            subsets = Subsets(timed_runs=latency.count, timed_ns=latency.total_ns)
            minutes.append(
                MinuteRow(number, latency, calls, times[rows].sum(axis=0), classes, subsets)
            )
        totals = add_up([totals, an_hour])
        count, end_ns = totals.latency.count, (number + 1) * MINUTE_NS - 10**9
        tables = {}
        for name in TABLES:
            table = getattr(recorded, name)
            noise = chance.integers(10**6, size=len(table.id)) * (name == "slow_table")
            tables[name] = replace(
                table,
                id=table.id + count - _RECORDED,
                started_at_ns=table.started_at_ns + end_ns - ring.started_at_ns[-1],
                duration_ns=table.duration_ns + noise,
            )
        history = tuple(minutes[-_HISTORY:])
        yield replace(
            totals,
            **tables,
            minutes=history,
            overwritten_runs=count - len(ring.id),
            origins=(Origin("slot", None, count, 0),),
            reach=Reach(_START, history[0].number - 1),
        )


def _write_tree(tree: Path, hours: list[ProfileData], pods: int, workers: int) -> int:
    """Return the bytes of a file. Compressing every file anew would take a quarter of an hour."""
    tree.mkdir(exist_ok=True)
    for hour, profile in enumerate(hours):
        sessions = [
            replace(profile, **{name: _of_session(getattr(profile, name), n) for name in TABLES})
            for n in range(workers)
        ]
        body = b"".join(writer.encode((ProfilePart(each), False) for each in sessions))
        (template := tree / ".template").write_bytes(body)
        file = SaveFile(str(template))
        entries = [file.json(each, layout.Entry) for each in file.entries()]
        for pod in range(pods):
            content, places = bytearray(body), []

            def add(value: object, content: bytearray = content) -> tuple[int, int]:
                packed = zlib.compress(msgspec.json.encode(value), 1)
                content += packed
                return len(content) - len(packed), len(packed)

            for worker, entry in enumerate(entries):
                entry.origins[0].slot = f"{pod:08x}{worker:08x}"
                places.append(add(entry))
            content += layout.FOOTER.pack(*add(layout.Index("", 0, places)), layout.END)
            (tree / f"pod-{pod}").mkdir(exist_ok=True)
            (tree / f"pod-{pod}" / f"{hour}{layout.SUFFIX}").write_bytes(content)
    os.sync()  # Otherwise the disk would still be writing while the tree is read.
    return len(body)


def _of_session(table: RunTable, number: int) -> RunTable:
    return replace(table, session_id=(f"{number:016x}",) * len(table.id))


def _command(*words: object) -> tuple[float, float, str]:
    """Return the seconds, the peak of resident memory in MiB, and the output."""
    started = time.perf_counter()
    command = [sys.executable, "-c", _MEASURED, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "skipped" not in done.stderr, done.stderr
    return time.perf_counter() - started, int(done.stdout.split()[-2]) / 1024, done.stdout
