"""Runs every program on one runtime, and prints all that each observed as JSON.

    python -m tests.differential.harness MODE MODULE

In the mode `stock`, opscope is never imported. In `patched`, `opscope.patch()` is called. In
`launched`, `opscope run` has started this process. Each program runs in a forked child, because
many of them change the runtime's classes.
"""

import importlib
import json
import os
import re
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from tests.differential import programs_of
from tests.differential.runtimes import runtime_named

_TIME_LIMIT_S = 120
# Addresses, and the times in the runtime's own log.
_VARYING = re.compile(r"0x[0-9a-f]+|\d{4}-\d\d-\d\d [\d:.]+")
# The runtime prints this once in a process, so the self-check prints it; see docs/drop-in.md.
_ONCE = "INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"


def described(value):
    if isinstance(value, np.ndarray):
        flags = {flag: value.flags[flag] for flag in "CWOA"}
        kinds = [type(value).__name__, str(value.dtype), type(value.base).__name__]
        return [*kinds, value.shape, flags, repr(value.tolist())]
    if isinstance(value, BaseException):
        links = value.__cause__, value.__context__
        return [type(value).__name__, repr(value.args), *map(described, links)]
    if isinstance(value, dict):
        return [type(value).__name__, *([repr(key), described(value[key])] for key in value)]
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(described, value)]
    return f"{type(value).__name__} {value!r}"


def _observe(program, mode, module_name, output):
    counters = None

    def start():
        nonlocal counters
        if mode != "stock":
            from opscope._capture.own_counters import watch_counters

            counters = watch_counters()
        if mode == "patched":
            importlib.import_module("opscope").patch()

    runtime = runtime_named(module_name)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        if program.starts_late:
            result = program(runtime, start)
        else:
            start()
            result = program(runtime)
    sys.stdout.flush()
    seen = {
        "result": described(result),
        "warnings": [[each.category.__name__, str(each.message), each.filename] for each in warned],
        "output": output.read_text().replace(_ONCE, ""),
    }
    totals = [each for *_, each in counters()] if counters else []
    return {
        "seen": json.loads(_VARYING.sub("?", json.dumps(seen))),
        "runs": sum(each.latency.count for each in totals),
        "calls": sum(int(each.operator_calls.sum()) for each in totals),
    }


def _in_child(program, mode, module_name):
    with tempfile.TemporaryDirectory() as folder:
        output, answer = Path(folder, "output"), Path(folder, "answer")
        if (pid := os.fork()) == 0:
            try:
                signal.alarm(_TIME_LIMIT_S)
                os.chdir(folder)
                descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
                for stream in (1, 2):
                    os.dup2(descriptor, stream)
                answer.write_text(json.dumps(_observe(program, mode, module_name, output)))
            except BaseException as error:
                sys.excepthook(type(error), error, error.__traceback__)
            finally:
                os._exit(0)
        status = os.waitpid(pid, 0)[1]
        if not answer.exists():
            return {"failure": f"status {status}: {output.read_text()}"}
        return json.loads(answer.read_text())


def main(mode, module_name):
    importlib.import_module(module_name)
    if mode != "stock":  # Only to save time in each child.
        importlib.import_module("opscope._capture.own_counters")
    programs = programs_of(runtime_named(module_name).kind)
    results = {name: _in_child(each, mode, module_name) for name, each in programs.items()}
    assert ("opscope" in sys.modules) == (mode != "stock")
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
