"""What tests of every part need."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BESIDE = ROOT.parent / "shared" / "data"


def fetched_model(name):
    """One of the real models of scripts/fetch_models.py, which `make test` fetches."""
    path = ROOT / "build" / "models" / name
    if not path.exists():
        pytest.skip(f"{name} has not been fetched")
    return path


def shared_data(name):
    """A file of other people's that is kept beside the checkout, and never in it."""
    path = BESIDE / name
    if not path.exists():
        pytest.skip(f"{name} is not beside this checkout")
    return path


def run_python(code, *arguments, env=None, status=0):
    """Run a program in a new process, from the checkout's root so that it can import `tests`."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def names(run):
    return [event.operator.name for event in run.events]


def assert_sound(profile):
    """Times add up, and events lie inside their parents, for operators that run one at a time."""
    from opscope._api.profile import data_of  # Programs without opscope import this module too.

    assert len({op.name for op in profile.operators}) == len(profile.operators)
    assert all(op.self_ns >= 0 for op in profile.operators)
    assert profile.remainder_ns >= 0
    if not (any(run.sampled for run in profile.runs) or data_of(profile).replayed_runs):
        own_ns = sum(op.self_ns for op in profile.operators)
        assert own_ns + profile.remainder_ns == profile.latency.total_ns
    for run in profile.runs:
        spans = {None: (0, run.duration_ns)}  # Of each operator's latest event.
        for event in run.events:
            if event.start_ns is None or run.truncated:
                continue
            parent = event.operator.parent
            start, end = spans[parent and parent.name]
            assert start <= event.start_ns <= event.start_ns + event.duration_ns <= end
            spans[event.operator.name] = event.start_ns, event.start_ns + event.duration_ns
