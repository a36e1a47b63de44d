"""Runs both CPU runtimes for a long time, and fails unless counts are exact and memory is flat."""

import argparse
import ctypes
import gc
import logging
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from logging.handlers import BufferingHandler
from pathlib import Path

import onnxruntime

from tests.backends_under_test import ONNX, TFLITE
from tests.soak.workload import Workload

ROUNDS = 20
M_ARENA_MAX = -8  # From glibc's malloc.h.
# How far each may rise from the second quarter of the rounds to the last. The first fills rings.
MAX_GROWTH = {"private KiB": 4096, "descriptors": 0, "mappings": 16, "threads": 0}


def held():
    """What the process holds once everything that is free has been given back."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    process = Path("/proc/self")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        # Not the libraries' pages: the kernel may drop those, which would hide a leak.
        "private KiB": sum(int(status[kind].split()[0]) for kind in ("RssAnon", "VmSwap")),
        "descriptors": len(list((process / "fd").iterdir())),
        "mappings": len((process / "maps").read_text().splitlines()),
        "threads": len(list((process / "task").iterdir())),
    }


def one_round(workloads, seconds):
    jobs, stop = [job for each in workloads for job in each.jobs()], threading.Event()
    with ThreadPoolExecutor(len(jobs)) as pool:
        try:
            running = [pool.submit(job, stop) for job in jobs]
            wait(running, seconds, FIRST_EXCEPTION)
        finally:
            stop.set()
    for job in running:
        job.result()
    for workload in workloads:
        workload.check_at_rest()


def soak(seconds, folder):
    """Gives what was held after each round. A wrong count or a warning raises."""
    warnings = BufferingHandler(sys.maxsize)
    logging.getLogger("opscope").addHandler(warnings)
    workloads = [Workload(backend, folder) for backend in (ONNX, TFLITE)]
    started, rounds = time.monotonic(), []
    for number in range(1, ROUNDS + 1):
        one_round(workloads, started + seconds * number / ROUNDS - time.monotonic())
        assert not warnings.buffer, warnings.buffer[0].getMessage()
        rounds.append(held())
        runs = sum((each.counts for each in workloads), Counter())["runs"]
        print(f"{time.monotonic() - started:5.0f} s  {listed({'runs': runs} | rounds[-1])}")
    for each in workloads:
        done = {name: each.counts[name] for name in ("runs", "snapshots", "clears", "sessions")}
        print(f"{each.backend.name}: {listed(done)}; every count was exact")
    return rounds


def listed(figures):
    return ", ".join(f"{value:,} {name}" for name, value in figures.items())


def is_flat(rounds):
    quarter, flat = len(rounds) // 4, True
    for name, most in MAX_GROWTH.items():
        early, late = (
            statistics.median_low(each[name] for each in part)
            for part in (rounds[quarter : 2 * quarter], rounds[-quarter:])
        )
        flat &= (within := late - early <= most)
        print(f"{name}: {late - early:+,} (at most {most:+,}) {'ok' if within else 'GREW'}")
    return flat


def main():
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20 * 60)
    seconds = parser.parse_args().seconds
    sys.stdout.reconfigure(line_buffering=True)
    # `malloc_trim` leaves free memory in the arenas of other threads, where it looks like a leak.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    onnxruntime.set_default_logger_severity(4)  # Some runs are meant to fail.
    # With Python's 5 ms, a job that often gives up the GIL would hardly run beside the others.
    sys.setswitchinterval(1e-4)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        sys.exit(0 if is_flat(soak(seconds, Path(folder))) else 1)


if __name__ == "__main__":
    main()
