"""Runs the self-check of an untested build in a child process, where a crash does no harm.

The child's verdict is cached on disk, so that later processes need no child.
"""

import hashlib
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from opscope import _native
from opscope._capture.fingerprint import fingerprint
from opscope._capture.machine import cache_folder
from opscope._errors import OpscopeError
from opscope._interruptions import failures

if TYPE_CHECKING:
    import subprocess

TIME_LIMIT_S = 30  # For the check itself, which takes milliseconds unless it hangs.
# On a busy machine, importing TensorFlow without its .pyc files takes over 30 seconds.
IMPORT_LIMIT_S = 90
# A cached failure expires, because the machine may have caused it, even if it was a crash.
_FAILURE_LIFE_S = 24 * 60 * 60
_PASSED, _FAILED = "opscope self-check passed", "opscope self-check failed: "
_BEGAN, _TIMED_OUT = "opscope self-check began", "Timeout ("  # faulthandler prints the second.
# These signals come from outside the child, for example from the out-of-memory killer. They say
# nothing about the build.
_STOPPED_BY = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")

# The child's program. It uses the application's `sys.path`, but looks for the runtime first where
# the application found it. It ends with `os._exit`, because a runtime may hang in a normal exit.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[6:]
import faulthandler, importlib, os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
try:
    from opscope._capture.self_check import check_here
    sys.path.insert(0, sys.argv[5])
    module = importlib.import_module(sys.argv[2])
    importlib.import_module(sys.argv[1])
    os.write(1, b"\\n{_BEGAN}\\n")
    faulthandler.dump_traceback_later(float(sys.argv[4]), file=1, exit=True)
    check_here(sys.argv[1], module, sys.argv[3])
    verdict = {_PASSED!r}
except Exception as error:
    verdict = {_FAILED!r} + " ".join(str(error).split())
os.write(1, ("\\n" + verdict + "\\n").encode(errors="replace"))
os._exit(0)
"""


def require(build: str, canaries: str, module: str, level: str, home: Path) -> None:
    """Raise unless the self-check passes in a child process, or has passed before on this build."""
    key = f"{build} {level} {fingerprint(_native.__file__)}"
    path = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    verdict = _cached_verdict(path)
    if verdict is None:
        verdict = _ask_child(canaries, module, level, home)
        _cache_verdict(path, verdict)
    if verdict != _PASSED:
        raise OpscopeError(verdict.removeprefix(_FAILED))


def _cached_verdict(path: Path) -> str | None:
    try:
        verdict = path.read_text("utf-8", "replace")
        is_recent = time.time() - path.stat().st_mtime < _FAILURE_LIFE_S
    except failures(OSError):
        return None
    return verdict if verdict == _PASSED or (verdict.startswith(_FAILED) and is_recent) else None


def _cache_verdict(path: Path, verdict: str) -> None:
    # The write need not be atomic. A partly written verdict reads as no verdict, or as the same
    # failure.
    if path.is_absolute():  # The path is relative if the user has no home directory.
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(verdict, "utf-8")
        except failures(OSError):
            pass


def _python() -> str:
    # In a frozen or embedding application, such as uWSGI, `sys.executable` is the application.
    beside = Path(sys.exec_prefix, "bin", "python{}.{}".format(*sys.version_info))
    for candidate in (Path(sys.executable or ""), beside):
        if (
            candidate.name.startswith("python")
            and candidate.is_file()
            and not hasattr(sys, "frozen")
        ):
            return str(candidate)
    raise OpscopeError("this build is untested, and there is no Python to check it in")


def _ask_child(canaries: str, module: str, level: str, home: Path) -> str:
    """Run the self-check in a child process, and return the verdict.

    Raise if the outcome says nothing about the build, so that the outcome is not cached. That is
    the case when the child cannot start, fails in its imports, or is stopped from outside.
    """
    import subprocess  # It is slow to import, and most processes find a cached verdict.

    arguments = canaries, module, level, TIME_LIMIT_S, home, *sys.path
    try:
        child = subprocess.run(
            [_python(), "-c", _PROGRAM, *map(str, arguments)],
            env=os.environ | {"OPSCOPE_DISABLE": "1", "ORT_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=IMPORT_LIMIT_S + TIME_LIMIT_S,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired:
        raise OpscopeError(
            f"the self-check's process did not import {module} within {IMPORT_LIMIT_S} s"
        ) from None
    except failures(OSError) as error:
        raise OpscopeError(f"the self-check's process could not start: {error}") from error
    verdict = _verdict_of(child)
    was_stopped = any(child.returncode == -signal.Signals[name] for name in _STOPPED_BY)
    if verdict != _PASSED and (was_stopped or _BEGAN not in child.stdout):
        raise OpscopeError(verdict.removeprefix(_FAILED))
    return verdict


def _verdict_of(child: "subprocess.CompletedProcess[str]") -> str:
    # Use the child's output first. If the application ignores SIGCHLD, the exit status is lost.
    for line in child.stdout.splitlines():
        if line.startswith((_PASSED, _FAILED)):
            return line
        if line.startswith(_TIMED_OUT):
            return f"{_FAILED}the self-check's process did not finish within {TIME_LIMIT_S} s"
    status = child.returncode
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"{_FAILED}the self-check's process crashed ({how})"
