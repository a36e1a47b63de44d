"""Calls `opscope.patch()` once the program imports a runtime.

Until then nothing heavy is imported: programs set variables such as OMP_NUM_THREADS before they
import numpy, and most helper processes never use a runtime. The opscope that is imported is the
program's own, if it has one. This file must run on Python 3.6.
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
        # A second call would replace the Recording of a program that has made its own.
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

        return importlib.util.find_spec(name)  # Again, now through the finder of `patch`.


def _wait_for_watcher(pid: int, address: str) -> None:
    """Let `opscope._cli.run_watcher` have its say before the shell prints its next prompt."""
    if os.getpid() != pid:  # A forked child inherits exit functions.
        return
    import contextlib
    import socket

    # It is refused if the watcher has seen a run, and left.
    with contextlib.suppress(OSError, KeyboardInterrupt), socket.socket(socket.AF_UNIX) as watcher:
        watcher.settimeout(_MAX_WAIT_S)
        watcher.connect("\0" + address)
        watcher.recv(1)
