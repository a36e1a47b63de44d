"""How often `opscope bench --fail-above` is right while a busy process shares its CPU."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.neighbour import busy_neighbour
from tests.models.stalling import waves

PAIRS, MAX_MISJUDGED, LIMIT = 20, 1, "5%"
# A run takes about as long as the scheduler lets a process keep the CPU, so most runs are cut.
_ROWS = 100_000
# Works through more memory than the nearer caches hold, in bursts with short pauses between them.
_NEIGHBOUR = """
import random, time
memory = bytearray(16 << 20)
while True:
    end = time.monotonic() + random.uniform(0.02, 0.5)
    while time.monotonic() < end:
        memory.reverse()
    time.sleep(random.uniform(0, 0.05))
"""


def gate() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, busy_neighbour(_NEIGHBOUR):
        old, same, slower = (Path(folder, f"{name}.onnx") for name in ("old", "same", "slower"))
        for path, steps in ((old, 10), (same, 10), (slower, 11)):
            path.write_bytes(waves(steps))
        yield _figure(f"pairs with 10% more work that fail at {LIMIT}", old, slower, "failed")
        yield _figure(f"unchanged pairs that pass at {LIMIT}", old, same, "passed")


def _judge(old: Path, new: Path) -> tuple[str, float]:
    """Return the verdict, and the change in percent."""
    arguments = ["bench", str(old), str(new), "--dim", f"rows={_ROWS}", "--fail-above", LIMIT]
    done = subprocess.run(
        [sys.executable, "-m", "opscope", *arguments], capture_output=True, text=True, check=False
    )
    found = re.search(r"^(FAILED|Passed|INCONCLUSIVE)\b.*?([-+][\d.]+)%", done.stdout, re.MULTILINE)
    if not found or done.returncode != (found[1] == "FAILED"):
        raise RuntimeError(f"bench exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return found[1].lower(), float(found[2])


def _figure(label: str, old: Path, new: Path, right: str) -> Figure:
    started = time.monotonic()
    verdicts, changes = zip(*(_judge(old, new) for _ in range(PAIRS)), strict=True)
    counts = Counter(verdicts)
    measured = (
        f"{counts[right]} of {PAIRS}, {counts['inconclusive']} inconclusive; changes of "
        f"{min(changes):+.1f}% to {max(changes):+.1f}%, median {statistics.median(changes):+.1f}%; "
        f"{(time.monotonic() - started) / PAIRS:.1f} s each, load average {os.getloadavg()[0]:.1f}"
    )
    least = PAIRS - MAX_MISJUDGED
    return Figure(
        f"beside a busy process, {label}", measured, "", str(least), counts[right] >= least
    )
