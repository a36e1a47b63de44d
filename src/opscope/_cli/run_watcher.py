"""The watcher: a background process that warns if `opscope run` has recorded nothing.

The watcher exits as soon as it sees a recorded run. Like launch.py, it avoids modules that are
slow to import.
"""

import _socket
import itertools
import os
import select

from opscope._bootstrap._opscope_bootstrap import has_recorded, nothing_recorded, runs_by_file

_POLL_S = 0.05
_POLLS_BETWEEN_READINGS = 20
_STDERR = 2


def start_watcher(folder: str) -> tuple[str, int]:
    """Start a watcher for the command that this process is about to `exec`.

    Return the name of an abstract Unix socket, and a pipe. If the `exec` fails, write to the pipe
    to cancel the watcher.

    A Python command connects to the socket at exit (_bootstrap/_opscope_bootstrap.py), and waits
    until the watcher has printed its message. For any other command, the watcher notices the exit a
    moment later, by polling.

    The name is "" if there can be no watcher. A Python command then checks the folder at exit.
    """
    runs_before = runs_by_file(folder)
    status = os.open(f"/proc/{os.getpid()}/stat", os.O_RDONLY)
    called_off, call_off = os.pipe()  # A successful exec closes this pipe without writing to it.
    hear_pid, tell_pid = os.pipe()
    ending = _socket.socket(_socket.AF_UNIX)
    ending.bind("")
    ending.listen()
    if not (middle := os.fork()):
        try:
            # `setsid` keeps Ctrl-C from reaching the watcher. The second fork ensures that the
            # watcher is not a child of the command, which may wait for all its children.
            os.setsid()
            if watcher := os.fork():
                os.write(tell_pid, b"%d" % watcher)
            else:
                _close_all_but({_STDERR, status, called_off, ending.fileno()} - {call_off})
                if not os.read(called_off, 1):
                    _watch(folder, runs_before, status, ending)
        finally:
            os._exit(0)
    _wait_for(middle)
    address = ending.getsockname()[1:].decode()
    ending.close()
    os.close(tell_pid)
    watcher = int(os.read(hear_pid, 32) or 0)
    if watcher and _is_our_child(watcher):
        os.write(call_off, b"!")
        _wait_for(watcher)
        watcher = 0
    return address if watcher else "", call_off


def _wait_for(pid: int) -> None:
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass  # SIGCHLD is ignored.


def _is_our_child(pid: int) -> bool:
    """PID 1 of a container adopts every orphan, and so does a process that is a subreaper."""
    try:
        os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _close_all_but(kept: set[int]) -> None:
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept:
        try:
            os.close(descriptor)
        except OSError:
            pass  # The descriptor that listed the directory is already closed.


def _watch(folder: str, runs_before: dict[str, int], status: int, ending: _socket.socket) -> None:
    for poll in itertools.count(1):
        is_over = bool(select.select([ending], [], [], _POLL_S)[0]) or _has_ended(status)
        if (is_over or poll % _POLLS_BETWEEN_READINGS == 0) and has_recorded(folder, runs_before):
            return
        if is_over:
            os.write(_STDERR, nothing_recorded(folder))
            return


def _has_ended(status: int) -> bool:
    try:
        state = os.pread(status, 4096, 0).rpartition(b") ")[2][:1]
    except ProcessLookupError:
        return True
    # A zombie counts as ended. The command's parent may read the command's standard error to the
    # end before it reaps the command, and the watcher keeps that stream open.
    return state in b"ZX"
