"""Each program observes the same under opscope as on the stock runtime, and is recorded."""

import functools
import importlib.util
import json
import subprocess
import sys
import tempfile

import pytest

from opscope._descriptors import BACKENDS
from tests.differential import programs_of
from tests.support import ROOT

CASES = [(kind, name) for kind in ("onnxruntime", "tflite") for name in programs_of(kind)]


@functools.cache
def results(mode, module):
    command = [sys.executable, "-m", "tests.differential.harness", mode, module]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        if mode == "launched":
            command = [sys.executable, "-m", "opscope", "run", "-o", folder, "--", *command]
        return json.loads(subprocess.check_output(command, cwd=ROOT, timeout=900))


@pytest.mark.parametrize("mode", ["patched", "launched"])
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_program_cannot_tell(kind, name, mode):
    modules = (package.module for package in BACKENDS[kind].packages)
    module = next((m for m in modules if importlib.util.find_spec(m.partition(".")[0])), None)
    if module is None:
        pytest.skip(f"{kind} is not installed")
    stock, recorded = results("stock", module)[name], results(mode, module)[name]
    assert [stock.get("failure"), recorded.get("failure")] == [None, None]
    assert recorded["seen"] == stock["seen"]
    runs = programs_of(kind)[name].runs
    assert recorded["runs"] == runs
    assert (recorded["calls"] > 0) == (runs > 0)
