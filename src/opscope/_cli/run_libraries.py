"""Finds a runtime's library among those that the command of `opscope run` has loaded.

The watcher calls this, so it costs the command nothing. It sees programs in any language.
"""

import os

from opscope._bootstrap._opscope_unrecorded import PRELOADED_LIBRARY, embedded_line, mappings_of

# How the names of the runtimes' libraries start.
_LIBRARIES = {
    b"libonnxruntime.so": "ONNX Runtime",
    b"libtensorflowlite_c.so": "TFLite",
    b"libtensorflowlite.so": "TFLite",
    b"libtensorflow-lite.so": "TFLite",
    b"libLiteRt.so": "TFLite",
}
_RECORDED_PACKAGE = b"/ai_edge_litert"  # `patch` records the library that this package loads.
_CHECKER = b"/opscope_checker"


class Family:
    """A process and its descendants. Many kernels do not list a process's children."""

    def __init__(self, pid: int) -> None:
        self._members = {pid}
        self._seen = {pid}

    def pids(self) -> list[int]:
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        parents = {pid: _parent_of(pid) for pid in alive - self._seen}
        self._seen = alive
        self._members &= alive
        while born := [pid for pid, parent in parents.items() if parent in self._members]:
            self._members.update(born)
            for pid in born:
                del parents[pid]
        return sorted(self._members)


def _parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return int(file.read().rpartition(b") ")[2].split()[1])
    except (OSError, IndexError):
        return None


def unrecorded_library(pid: int) -> str | None:
    """Return the line that tells of a runtime's library in this process, if it has one."""
    mappings = mappings_of(pid)
    # The user has preloaded the library by hand, or this is the child of its self-check.
    if PRELOADED_LIBRARY in mappings or _CHECKER in mappings:
        return None
    for library, runtime in _LIBRARIES.items():
        # Each piece but the last ends with the library's folder.
        folders = mappings.split(b"/" + library)[:-1]
        if any(not folder.endswith(_RECORDED_PACKAGE) for folder in folders):
            return embedded_line(f"the program embeds {runtime} ({library.decode()})")
    return None
