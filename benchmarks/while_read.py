"""What recording adds while another process loads its folder ten times a second."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.chains import NODES, chain
from benchmarks.figures import Figure
from benchmarks.models import CASES, model

_LIMITS = {"minilm": 0.01, "face_detection": 0.015, "person_detect": 0.015}
_READER = """
import sys, time, opscope
print(flush=True)
while True:
    started = time.monotonic()
    opscope.load_all(sys.argv[1])
    time.sleep(max(0, started + 0.1 - time.monotonic()))
"""


def while_read() -> Iterator[Figure]:
    measures = [partial(chain, NODES, fraction=100)]
    for name, limit in _LIMITS.items():
        case = replace(CASES[name], limit=limit, tail_limit=None, seconds=CASES[name].seconds / 3)
        measures.append(partial(model, case))
    for measure in measures:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            command = [sys.executable, "-c", _READER, folder]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
                try:
                    assert reader.stdout and reader.stdout.readline()
                    first, *rest = measure(directory=Path(folder))
                    assert reader.poll() is None, "the reader has stopped"
                finally:
                    reader.kill()
        yield replace(first, name=f"while read: {first.name}")
        yield from rest
