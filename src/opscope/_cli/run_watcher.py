"""The watcher: a background process that warns if `opscope run` has recorded nothing.

The watcher exits as soon as it sees a recorded run.
"""

import contextlib
import itertools
import os
import select
import socket
from collections.abc import Iterator
from pathlib import Path

from opscope._errors import OpscopeError, logger
from opscope._folder.reader import read_status
from opscope._words import printable

_POLL_S = 0.05
_POLLS_BETWEEN_READINGS = 20
_STDERR = 2
_NOTHING_RECORDED = """\
opscope: nothing was recorded in {folder}. The likely reasons:
  - The program ran no model through ONNX Runtime's or TFLite's Python package.
  - Its Python has no opscope, or an older one. Install it in that environment.
  - Python was started with -E, -I or -S, or something reset PYTHONPATH (sudo, env -i, a container).
  - OPSCOPE_DISABLE is set, the folder is full, or the program names a folder of its own.
  - The program went into the background, and has yet to run a model.
"""


@contextlib.contextmanager
def watching(folder: Path) -> Iterator[str]:
    """Start a watcher for the command that this process is about to `exec`.

    If the `with` block is left, the `exec` has failed, and the watcher is cancelled.

    Yield the name of an abstract Unix socket. A Python command connects to that socket at exit
    (_bootstrap/_opscope_bootstrap.py), and waits until the watcher has printed its message. For any
    other command, the watcher notices the exit a moment later, by polling.
    """
    # Leave warnings about damaged files to the commands that read the folder.
    logger.disabled = True
    runs_before = _runs(folder)
    status = os.open(f"/proc/{os.getpid()}/stat", os.O_RDONLY)
    called_off, call_off = os.pipe()  # A successful exec closes this pipe without writing to it.
    with socket.socket(socket.AF_UNIX) as ending:
        ending.bind("")
        ending.listen()
        if middle := os.fork():
            with contextlib.suppress(ChildProcessError):  # Raised if SIGCHLD is ignored.
                os.waitpid(middle, 0)
        else:
            try:
                # `setsid` keeps Ctrl-C from reaching the watcher. The second fork ensures that
                # the watcher is not a child of the command, which may wait for all its children.
                os.setsid()
                if not os.fork():
                    _close_all_but({_STDERR, status, called_off, ending.fileno()} - {call_off})
                    if not os.read(called_off, 1):
                        _watch(folder, runs_before, status, ending)
            finally:
                os._exit(0)
        try:
            yield ending.getsockname()[1:].decode()
        finally:
            os.write(call_off, b"!")


def _close_all_but(kept: set[int]) -> None:
    for descriptor in {int(path.name) for path in Path("/proc/self/fd").iterdir()} - kept:
        # The descriptor that listed the directory is already closed.
        with contextlib.suppress(OSError):
            os.close(descriptor)


def _watch(folder: Path, runs_before: int, status: int, ending: socket.socket) -> None:
    for poll in itertools.count(1):
        is_over = bool(select.select([ending], [], [], _POLL_S)[0]) or _has_ended(status)
        if (is_over or poll % _POLLS_BETWEEN_READINGS == 0) and _runs(folder) != runs_before:
            return
        if is_over:
            os.write(_STDERR, _NOTHING_RECORDED.format(folder=printable(str(folder))).encode())
            return


def _has_ended(status: int) -> bool:
    try:
        state = os.pread(status, 4096, 0).rpartition(b") ")[2][:1]
    except ProcessLookupError:
        return True
    # A zombie counts as ended. The command's parent may read the command's standard error to the
    # end before it reaps the command, and the watcher keeps that stream open.
    return state in b"ZX"


def _runs(folder: Path) -> int:
    try:
        return sum(model.counters.latency.count for model in read_status(folder))
    except OpscopeError:
        return 0
