"""Calls `opscope.patch()` when the program imports a runtime.

Nothing heavy is imported before that, for two reasons. Programs set variables such as
OMP_NUM_THREADS before they import numpy. And most helper processes never use a runtime.

This file imports the opscope that is installed in the program's own environment, if there is any.
It must run on Python 3.6.
"""

import atexit
import os
import sys

if __package__:
    from . import _opscope_unrecorded as unrecorded
else:  # sitecustomize.py imports this file from a folder on PYTHONPATH.
    import _opscope_unrecorded as unrecorded  # type: ignore[import-not-found, no-redef]

# The modules with a `patched_class` in `opscope._descriptors`, which this file cannot import.
# A test checks that the two agree.
RUNTIME_MODULES = (
    "onnxruntime.capi.onnxruntime_inference_collection",
    "ai_edge_litert.interpreter",
    "ai_edge_litert.compiled_model",
    "tflite_runtime.interpreter",
    "tensorflow.lite.python.interpreter",
)
_MAX_WAIT_S = 5
_LIKELY_REASONS = """ The likely reasons:
  - The program ran no model, or it embeds a runtime (see `opscope run --embedded`).
  - Python was started with -E, -I or -S, or the environment was reset (sudo, env -i, a container).
  - OPSCOPE_DISABLE is set, the folder is full, or the program records elsewhere or later."""
END = b"end"  # What a command sends to the watcher when it exits.

is_disabled = unrecorded.is_disabled
_told: "list[str]" = []  # The subjects that this process has told of.


def _is_patched() -> bool:
    """Whether the program has called `patch`. A second call would replace its Recording."""
    return any(type(finder).__module__ == "opscope._patch" for finder in sys.meta_path)


def patch_when_needed() -> None:
    """Call `opscope.patch()` now if a runtime is imported, and otherwise when one is."""
    if not any(name in sys.modules for name in RUNTIME_MODULES):
        sys.meta_path.insert(0, _Trigger())  # type: ignore[arg-type]
    elif not (is_disabled() or _is_patched()):
        _patch()


def install() -> None:
    patch_when_needed()
    pid, _, address = os.environ.get("OPSCOPE_RUN_WATCHER", "").partition(":")
    unrecorded.UnrecordedFinder(lambda subject: _tell(subject, address)).install()
    if pid == str(os.getpid()) and address:
        atexit.register(_wait_for_watcher, os.getpid(), address)
    elif pid == str(os.getpid()):
        folder = os.environ.get("OPSCOPE_DIRECTORY", "")
        atexit.register(_warn_unless_recorded, os.getpid(), folder, runs_by_file(folder))


class _Trigger:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in RUNTIME_MODULES or is_disabled() or _is_patched() or not _patch():
            return None
        import importlib.util

        # Search again, through the finder that `patch` has just installed.
        return importlib.util.find_spec(name)


def _patch() -> bool:
    try:
        import opscope

        opscope.patch()
    except Exception as error:
        if _is_interruption(error):
            raise
        import logging

        logging.getLogger("opscope").warning(
            "opscope: %s is not recorded, as it cannot import opscope (%s). "
            "Install it there; it needs Python 3.10 or later",
            sys.executable,
            " ".join(str(error).split()),
        )
        return False
    return True


def _is_interruption(error: Exception) -> bool:
    """Whether the program raised this in a signal handler; see opscope._interruptions."""
    try:
        from opscope._interruptions import is_interruption
    except Exception:  # This Python has no opscope, or cannot run it.
        return False
    return is_interruption(error)


def _tell(subject: str, address: str) -> None:
    """Have the watcher print the line, so that many workers give one. Without it, print it here."""
    import _socket
    import contextlib

    _told.append(subject)
    try:
        with contextlib.closing(_socket.socket(_socket.AF_UNIX)) as watcher:
            watcher.setblocking(False)
            watcher.connect("\0" + address)
            watcher.send(subject.encode(), _socket.MSG_NOSIGNAL)
            return
    except OSError as error:
        unrecorded.reraise_interruption(error)
    try:
        say(unrecorded.LINES[subject])
    except OSError as error:
        unrecorded.reraise_interruption(error)


def say(text: str) -> None:
    os.write(2, f"opscope: {text}\n".encode())


def _wait_for_watcher(pid: int, address: str) -> None:
    """Wait for `opscope._cli.run_watcher`, so that its message comes before the shell's prompt."""
    if os.getpid() != pid:  # A forked child inherits exit functions.
        return
    import _socket  # Importing `socket` would add several milliseconds to every program.
    import contextlib

    # The connection is refused if the watcher has already exited.
    with contextlib.suppress(OSError, KeyboardInterrupt):
        watcher = _socket.socket(_socket.AF_UNIX)
        with contextlib.closing(watcher):
            watcher.settimeout(_MAX_WAIT_S)
            watcher.connect("\0" + address)
            watcher.send(END, _socket.MSG_NOSIGNAL)
            watcher.recv(1)


def _warn_unless_recorded(pid: int, folder: str, before: "dict[str, int]") -> None:
    import contextlib

    with contextlib.suppress(OSError):
        if os.getpid() == pid and not has_recorded(folder, before):
            say(nothing_recorded(folder, has_reason=bool(_told)))


def nothing_recorded(folder: str, has_reason: bool) -> str:
    shown = folder if folder.isprintable() else ascii(folder)[1:-1]
    return f"nothing was recorded in {shown}." + ("" if has_reason else _LIKELY_REASONS)


def has_recorded(folder: str, before: "dict[str, int]") -> bool:
    return any(runs > before.get(path, 0) for path, runs in runs_by_file(folder).items())


def runs_by_file(folder: str) -> "dict[str, int]":
    """Return how many runs each recording file has counted, without importing the real reader."""
    workers = folder + "/.workers"
    places = [folder] + [workers + "/" + name for name in _names_in(workers)]
    paths = [place + "/" + name for place in places for name in _names_in(place)]
    return {path: _runs_in(path) for path in paths if path.endswith(".opscope")}


def _names_in(folder: str) -> "list[str]":
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _runs_in(path: str) -> int:
    """Read the first item of the array `totals.count`; see native/recorder/layout.h."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            header = os.pread(descriptor, 1 << 14, 0)
            entry = header.index(b"\0totals.count\0") + 1
            offset = int.from_bytes(header[entry + 48 : entry + 56], sys.byteorder)
            runs = int.from_bytes(os.pread(descriptor, 8, offset), sys.byteorder)
            return runs if header.startswith(b"opscope\0") else 0
        finally:
            os.close(descriptor)
    except (OSError, ValueError, OverflowError):
        return 0
