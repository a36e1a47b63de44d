"""Runs the self-check of an untested build in a child process, where a crash harms nobody."""

import contextlib
import hashlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from opscope import _native
from opscope._capture.fingerprint import fingerprint
from opscope._capture.machine import cache_folder
from opscope._errors import OpscopeError

TIME_LIMIT_S = 30  # For the check itself, which takes milliseconds unless it hangs.
IMPORT_LIMIT_S = 90  # TensorFlow without its .pyc files, on a busy machine, takes over 30.
# Even a crash may have been the machine's, so a failure is tried again.
_FAILURE_LIFE_S = 24 * 60 * 60
_PASSED, _FAILED = "opscope self-check passed", "opscope self-check failed: "
_BEGAN, _TIMED_OUT = "opscope self-check began", "Timeout ("  # The second is faulthandler's.
# These come from outside, as when memory runs out, and say nothing of the build.
_STOPPED_BY = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")

# It imports from where the application does, and leaves at once, as a runtime may hang at exit.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[5:]
import faulthandler, importlib, os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
try:
    from opscope._capture.self_check import check_here
    for name in sys.argv[1:3]:
        importlib.import_module(name)
    os.write(1, b"\\n{_BEGAN}\\n")
    faulthandler.dump_traceback_later(float(sys.argv[4]), file=1, exit=True)
    check_here(*sys.argv[1:4])
    verdict = {_PASSED!r}
except Exception as error:
    verdict = {_FAILED!r} + " ".join(str(error).split())
os.write(1, ("\\n" + verdict + "\\n").encode(errors="replace"))
os._exit(0)
"""


def require(build: str, canaries: str, module: str, level: str) -> None:
    """Raise unless the check passes in a child, or has passed before on this build."""
    key = f"{build} {level} {fingerprint(_native.__file__)}"
    path = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    verdict = _recall(path)
    if verdict is None:
        verdict = _ask_child(canaries, module, level)
        _remember(path, verdict)
    if verdict != _PASSED:
        raise OpscopeError(verdict.removeprefix(_FAILED))


def _recall(path: Path) -> str | None:
    try:
        verdict = path.read_text("utf-8", "replace")
        is_recent = time.time() - path.stat().st_mtime < _FAILURE_LIFE_S
    except OSError:
        return None
    return verdict if verdict == _PASSED or (verdict.startswith(_FAILED) and is_recent) else None


def _remember(path: Path, verdict: str) -> None:
    # Half a verdict reads as none, or as the same failure, so this need not be atomic.
    if path.is_absolute():  # It is not for a user without a home.
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(verdict, "utf-8")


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


def _ask_child(canaries: str, module: str, level: str) -> str:
    """The verdict on the build. It raises where the child's end says nothing of that."""
    arguments = canaries, module, level, TIME_LIMIT_S, *sys.path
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
    except OSError as error:
        raise OpscopeError(f"the self-check's process could not start: {error}") from error
    verdict = _verdict_of(child)
    was_stopped = any(child.returncode == -signal.Signals[name] for name in _STOPPED_BY)
    if verdict != _PASSED and (was_stopped or _BEGAN not in child.stdout):
        raise OpscopeError(verdict.removeprefix(_FAILED))
    return verdict


def _verdict_of(child: "subprocess.CompletedProcess[str]") -> str:
    # By what it printed, since an application that ignores SIGCHLD hides its exit status.
    for line in child.stdout.splitlines():
        if line.startswith((_PASSED, _FAILED)):
            return line
        if line.startswith(_TIMED_OUT):
            return f"{_FAILED}the self-check's process did not finish within {TIME_LIMIT_S} s"
    status = child.returncode
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"{_FAILED}the self-check's process crashed ({how})"
