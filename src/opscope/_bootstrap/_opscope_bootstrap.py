"""Calls `opscope.patch()` when the program imports a runtime.

Nothing heavy is imported before that, for two reasons. Programs set variables such as
OMP_NUM_THREADS before they import numpy. And most helper processes never use a runtime.

This file imports the opscope that is installed in the program's own environment, if there is any.
It must run on Python 3.6.
"""

import atexit
import os
import sys

# The modules with a `patched_class` in `opscope._descriptors`, which this file cannot import.
# A test checks that the two agree.
RUNTIME_MODULES = (
    "onnxruntime.capi.onnxruntime_inference_collection",
    "ai_edge_litert.interpreter",
    "tflite_runtime.interpreter",
    "tensorflow.lite.python.interpreter",
)
_MAX_WAIT_S = 5


def install() -> None:
    sys.meta_path.insert(0, _Trigger())  # type: ignore[arg-type]
    pid, _, address = os.environ.get("OPSCOPE_RUN_WATCHER", "").partition(":")
    if pid == str(os.getpid()):
        atexit.register(_wait_for_watcher, os.getpid(), address)


class _Trigger:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in RUNTIME_MODULES or os.environ.get("OPSCOPE_DISABLE") == "1":
            return None
        # The program may already have called `patch`. A second call would replace its Recording.
        if any(type(finder).__module__ == "opscope._patch" for finder in sys.meta_path):
            return None
        try:
            import opscope

            opscope.patch()
        except Exception as error:
            import logging

            logging.getLogger("opscope").warning(
                "opscope: %s is not recorded, as it cannot import opscope (%s). "
                "Install it there; it needs Python 3.10 or later",
                sys.executable,
                " ".join(str(error).split()),
            )
            return None
        import importlib.util

        # Search again, through the finder that `patch` has just installed.
        return importlib.util.find_spec(name)


def _wait_for_watcher(pid: int, address: str) -> None:
    """Wait for `opscope._cli.run_watcher`, so that its message comes before the shell's prompt."""
    if os.getpid() != pid:  # A forked child inherits exit functions.
        return
    import contextlib
    import socket

    # The connection is refused if the watcher has already seen a run and exited.
    with contextlib.suppress(OSError, KeyboardInterrupt), socket.socket(socket.AF_UNIX) as watcher:
        watcher.settimeout(_MAX_WAIT_S)
        watcher.connect("\0" + address)
        watcher.recv(1)
