"""What `opscope ship` costs beside a busy service, and how many bytes it writes."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import Figure
from tests.models.onnx_models import long_chain

WORKERS, RUNS_PER_S, OPERATORS = 16, 200, 200
SECONDS = int(os.environ.get("SHIP_SECONDS", 330))  # It has one upload at the default interval.
LIMIT_PERCENT, LIMIT_MIB = 5, 200
PODS, DAY_S = 1000, 86_400


def _cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _serve(workers: list[opscope.Session]) -> int:
    """Give each run one of 128 sizes, and a tag of 64 random bits. Return the number of runs."""
    inputs = [np.ones((rows, 4), np.float32) for rows in range(1, 129)]
    started = time.monotonic()
    for turn in range(SECONDS * RUNS_PER_S):
        time.sleep(max(started + turn / RUNS_PER_S - time.monotonic(), 0))
        for worker in workers:
            with opscope.tag(f"{random.getrandbits(64):016x}"):
                worker.run(random.choice(inputs))
    return SECONDS * RUNS_PER_S * len(workers)


def shipping() -> Iterator[Figure]:
    import pyarrow.parquet as pq

    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        tempfile.TemporaryDirectory() as disk,
    ):
        # A session has a file of its own, so to a reader these are as good as processes.
        recording = opscope.Recording(directory=folder, name="chain")
        model = long_chain(OPERATORS, ["batch", 4])
        workers = [opscope.Session(model, threads=1, recording=recording) for _ in range(WORKERS)]
        if len(list(Path(folder).glob("*.opscope"))) < WORKERS:
            yield Figure("shipping", "not run: /dev/shm is too small")
            return
        store = Path(disk, "store")
        command = ["ship", folder, "--to", store, "--spool", Path(disk, "spool")]
        command = [sys.executable, "-m", "opscope", *command]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as shipper:
            try:
                shipper.stdout.readline()  # Its imports are done.
                started, cpu_s = time.monotonic(), _cpu_s(shipper.pid)
                runs = _serve(workers)
                seconds, cpu_s = time.monotonic() - started, _cpu_s(shipper.pid) - cpu_s
                peak_mib = _peak_mib(shipper.pid)
            finally:
                shipper.send_signal(signal.SIGTERM)
                shipper.communicate()
        paths = {table.name: list(table.rglob("*.parquet")) for table in store.glob("v1/*")}
        rows = {name: sum(pq.read_metadata(x).num_rows for x in paths[name]) for name in paths}
        sizes = {name: sum(path.stat().st_size for path in paths[name]) for name in paths}

    load = (
        f"{WORKERS} workers of {OPERATORS} operators, at {runs / seconds / WORKERS:.0f} runs/s each"
    )
    percent, missed = 100 * cpu_s / seconds, runs - rows["runs"]
    holds = percent <= LIMIT_PERCENT and seconds < 1.02 * SECONDS
    yield Figure(f"% of a core to ship {load}", f"{percent:.1f}", "", str(LIMIT_PERCENT), holds)
    holds = peak_mib <= LIMIT_MIB
    yield Figure("the shipper's peak MiB", f"{peak_mib:.0f}", "", str(LIMIT_MIB), holds)
    yield Figure(f"runs that it missed, of {runs:,}", f"{missed:,}", "", "0", missed == 0)
    for name in sorted(paths):
        a_day_gb = sizes[name] / seconds * DAY_S * PODS / 1e9
        yield Figure(
            f"table {name}: rows, bytes a row, GB a day for {PODS:,} such pods",
            f"{rows[name]:,}, {sizes[name] / rows[name]:.1f}, {a_day_gb:,.0f}",
        )
