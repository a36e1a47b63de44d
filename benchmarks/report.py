"""How soon a large report can be used in Chromium."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import opscope
from benchmarks.figures import Figure
from opscope._api.profile import data_of
from opscope._cli.main import main
from tests.browser import chromium, find_chromium
from tests.models.onnx_models import long_chain
from tests.profiles import changed

OPERATORS, RING, SLOW_RUNS = 2000, 1 << 17, 32
LIMIT_MS = 2000
REPEATS = 5

# Searches the operators, and gives the time since navigation began once the result is painted.
_USE = """() => new Promise((done) => {
    const search = document.querySelector("#operators input");
    search.value = "1";
    search.dispatchEvent(new Event("input"));
    requestAnimationFrame(() => setTimeout(() => done(performance.now())));
})"""


def report() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield _usable(f"{OPERATORS:,} operators", _saved(folder, OPERATORS, RING))
        yield _usable("2 operators", _saved(folder, 2, RING))


def _saved(folder: Path, operators: int, events: int) -> Path:
    """A full ring. Its first runs stand in as slow ones, so that there are always as many."""
    recording = opscope.Recording(buffer_events=events)
    with opscope.Session(long_chain(operators), threads=1, recording=recording) as session:
        for _ in range(2 * events // operators):
            session.run(np.ones(4, np.float32))
        profile = session.profile()
    assert profile.overwritten_runs and len(profile.operators) == operators
    slow = data_of(profile).run_table.take(np.arange(SLOW_RUNS))
    path = folder / f"{operators}-{events}.json"
    changed(profile, slow_table=slow).save(path)
    return path


def _write(saved: Path) -> Path:
    page = saved.with_suffix(".html")
    assert main(["report", str(saved), "-o", str(page)]) == 0
    return page


def _usable(what: str, saved: Path) -> Figure:
    name = f"ms until a report of {what} and a full ring answers a search"
    if not find_chromium():
        return Figure(name, "not run: Chromium is not on PATH")
    page, milliseconds = _write(saved), []
    with chromium() as browser:
        for _ in range(REPEATS):
            tab = browser.new_page()  # With a context of its own, so nothing is cached.
            tab.goto(page.as_uri())
            milliseconds.append(tab.evaluate(_USE))
            tab.close()
    size = f"{page.stat().st_size / 1e6:.1f} MB"
    measured = f"median {np.median(milliseconds):.0f}, worst {max(milliseconds):.0f} ({size})"
    return Figure(name, measured, "", str(LIMIT_MS), max(milliseconds) <= LIMIT_MS)
