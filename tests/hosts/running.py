"""Runs a host with and without opscope, and compares a recording with the runtime's own profile."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import opscope
from tests.following import OPSCOPE
from tests.support import ROOT, assert_sound

PROGRAMS = Path(__file__).with_name("programs")
ADVICE = (
    ", so its models are not recorded. "
    "To record them, start the program with `opscope run --embedded`"
)


def run(*command):
    done = subprocess.run(
        list(map(str, command)), cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done


def recorded_unchanged(folder, *command):
    """The profiles by model, once both streams have proved the same as without opscope."""
    stock = run(*command)
    recorded = run(*OPSCOPE, "run", "--embedded", "-o", folder, "--", *command)
    assert stock.stdout
    assert (recorded.stdout, recorded.stderr) == (stock.stdout, stock.stderr)
    profiles = {profile.model.name: profile for profile in opscope.load_all(folder)}
    for profile in profiles.values():
        assert profile.capture == "native", profile.capture_reason
        assert_sound(profile)
    return profiles


def said_without_embedded(folder, *command):
    """The lines on standard error, before the one that says that nothing was recorded."""
    *lines, last = run(*OPSCOPE, "run", "-o", folder, "--", *command).stderr.splitlines()
    assert last == f"opscope: nothing was recorded in {folder}."
    return lines


def _without_counters(name):
    """The runtime numbers the nodes that it makes up, and opscope names them after a value."""
    return re.sub(r"(_token_\d+)+$|@.*|#\d+$", "", name)


def assert_as_in_own_profile(profile, prefix):
    """The runs, and each operator's calls, are those in ONNX Runtime's file `prefix`*.json."""
    (path,) = prefix.parent.glob(f"{prefix.name}*.json")
    events = json.loads(path.read_text())
    assert profile.latency.count == sum(event["name"] == "model_run" for event in events)
    theirs = Counter(
        (_without_counters(event["name"].removesuffix("_kernel_time")), event["args"]["op_name"])
        for event in events
        if event["name"].endswith("_kernel_time")
    )
    ours = Counter()
    for operator in profile.operators:
        ours[_without_counters(operator.name), operator.op_type] += operator.time.count
    assert theirs
    assert +ours == theirs


def tags(profile):
    return Counter(run.tag for run in profile.runs)
