"""The watcher: a background process that says what `opscope run` does not record.

The watcher exits with the command, or once it has seen a recorded run and a minute has passed.
Like launch.py, it avoids modules that are slow to import.
"""

import _socket
import os
import select
import time

from opscope._bootstrap._opscope_bootstrap import (
    END,
    has_recorded,
    is_disabled,
    nothing_recorded,
    runs_by_file,
    say,
)
from opscope._bootstrap._opscope_unrecorded import HOSTS, LINES
from opscope._cli.run_libraries import Family, unrecorded_library

_POLL_S = 0.05
_MIN_LIFE_S = 60  # A program may load a host well after its first recorded run.
# Programs load most libraries as they start, so the pause between two looks grows with their age.
_PAUSE_PER_AGE, _MAX_PAUSE_S = 1 / 8, 5
_MAX_MESSAGE_WAIT_S = 1
_STDERR = 2


def start_watcher(folder: str, embedded: bool) -> tuple[str, int]:
    """Start a watcher for the command that this process is about to `exec`.

    Return the name of an abstract Unix socket, and a pipe. If the `exec` fails, write to the pipe
    to cancel the watcher.

    Python processes send the socket what they do not record (_bootstrap/_opscope_bootstrap.py). A
    Python command also connects to it at exit, and waits until the watcher has printed its message.
    For any other command, the watcher notices the exit a moment later, by polling.

    The name is "" if there can be no watcher. A Python command then checks the folder at exit.
    """
    runs_before = runs_by_file(folder)
    command = os.getpid()
    status = os.open(f"/proc/{command}/stat", os.O_RDONLY)
    called_off, call_off = os.pipe()  # A successful exec closes this pipe without writing to it.
    hear_pid, tell_pid = os.pipe()
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind("")
    listener.listen()
    if not (middle := os.fork()):
        try:
            # `setsid` keeps Ctrl-C from reaching the watcher. The second fork ensures that the
            # watcher is not a child of the command, which may wait for all its children.
            os.setsid()
            if watcher := os.fork():
                os.write(tell_pid, b"%d" % watcher)
            else:
                _close_all_but({_STDERR, status, called_off, listener.fileno()} - {call_off})
                if not os.read(called_off, 1):
                    _watch(folder, runs_before, status, _Teller(command, listener, embedded))
        finally:
            os._exit(0)
    _wait_for(middle)
    address = listener.getsockname()[1:].decode()
    listener.close()
    os.close(status)  # qemu ignores close-on-exec for this file.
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


class _Teller:
    """Prints each line about what is not recorded once, for all of the command's processes."""

    def __init__(self, command: int, listener: _socket.socket, embedded: bool) -> None:
        self.told: set[str] = set()
        self.is_command_exiting = False
        self._has_told_of_library = False
        self._family = Family(command)
        self._listener = listener
        # The line about a library advises --embedded, which is of no use if that was given.
        self._looks_at_libraries = not (embedded or is_disabled())

    def listen(self, wait_s: float) -> None:
        while not self.is_command_exiting and select.select([self._listener], [], [], wait_s)[0]:
            wait_s = 0
            connection, _ = self._listener._accept()  # type: ignore[attr-defined]
            has_spoken = select.select([connection], [], [], _MAX_MESSAGE_WAIT_S)[0]
            subject = os.read(connection, 64) if has_spoken else b""
            if subject == END:
                self.is_command_exiting = True  # It waits until the connection closes, at our exit.
                return
            os.close(connection)
            self._tell(subject.decode(errors="replace"))

    def _tell(self, subject: str) -> None:
        is_covered = subject in self.told or (subject in HOSTS and self._has_told_of_library)
        if subject in LINES and not is_covered:
            self.told.add(subject)
            say(LINES[subject])

    def look_at_libraries(self) -> None:
        if self._has_told_of_embedding() or not self._looks_at_libraries:
            return
        line = next(filter(None, map(unrecorded_library, self._family.pids())), None)
        self.listen(0)  # A Python host sends its name before it loads the library.
        if line and not self._has_told_of_embedding():
            self._has_told_of_library = True
            self.told.add(line)
            say(line)

    def _has_told_of_embedding(self) -> bool:
        return self._has_told_of_library or not self.told.isdisjoint(HOSTS)


def _watch(folder: str, runs_before: dict[str, int], status: int, teller: _Teller) -> None:
    start, next_look_s = time.monotonic(), 0.0
    while True:
        teller.listen(_POLL_S)
        age_s = time.monotonic() - start
        is_over = teller.is_command_exiting or _has_ended(status)
        if is_over or age_s >= next_look_s:
            next_look_s = age_s + min(age_s * _PAUSE_PER_AGE, _MAX_PAUSE_S)
            teller.look_at_libraries()
            if (is_over or age_s >= _MIN_LIFE_S) and has_recorded(folder, runs_before):
                return
        if is_over:
            say(nothing_recorded(folder, has_reason=bool(teller.told)))
            return


def _has_ended(status: int) -> bool:
    try:
        state = os.pread(status, 4096, 0).rpartition(b") ")[2][:1]
    except ProcessLookupError:
        return True
    # A zombie counts as ended. The command's parent may read the command's standard error to the
    # end before it reaps the command, and the watcher keeps that stream open.
    return state in b"ZX"
