"""A busy process that shares a benchmark's CPU."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def busy_neighbour(program: str) -> Iterator[None]:
    """Keep this process, its children and a Python `program` on one CPU."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        with subprocess.Popen([sys.executable, "-c", program]) as neighbour:
            try:
                yield
            finally:
                neighbour.kill()
    finally:
        os.sched_setaffinity(0, allowed)
