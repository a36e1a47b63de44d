"""The self-check, which proves that a level works on a runtime before any real model is hooked.

The hooks read a runtime's private memory. The self-check learns the layout of that memory from
canaries, which are small models of known content. It then tests the real hook on a canary. Each
backend with hooks does this in its canaries.py. The result is kept for the life of the process.
"""

import hashlib
import os
import platform
import sys
import threading
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from opscope._capture import child_check
from opscope._capture.fingerprint import fingerprint
from opscope._capture.levels import cause_of
from opscope._capture.machine import files_in
from opscope._errors import OpscopeError
from opscope._interruptions import failures, imported

_TESTED_BUILDS = Path(__file__).with_name("tested_builds.txt")
# The checks that passed when PyInstaller built this application; see _pyinstaller/. PyInstaller
# changes and moves the runtime's files, so they are no longer those of a tested build.
PASSED_WHEN_FROZEN = Path(__file__).with_name("passed_when_frozen.txt")
# In rare cases, stale data on the heap makes the search for an offset ambiguous. The next attempt
# creates new canaries, at other addresses.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Runtime:
    """One installed runtime."""

    name: str
    version: str
    module: ModuleType  # The module that has the runtime's session or interpreter class.
    # The name of our module whose `check(module, level)` tests a level and returns the layout.
    # The ONNX Runtime and TFLite backends import that module in advance. An import during the
    # creation of a session could swallow an exception of the application.
    canaries: str
    libraries: tuple[Path, ...]

    @cached_property
    def build(self) -> str:
        """A hash that distinguishes this build from all others, even those of the same version."""
        parts = [self.name, self.version, platform.machine(), *map(fingerprint, self.libraries)]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:24]

    @property
    def is_tested(self) -> bool:
        return self.build in _TESTED_BUILDS.read_text().split()

    def name_of_check(self, level: str) -> str:
        return f"{self.name} {self.version} {level}"

    def passed_when_frozen(self, level: str) -> bool:
        if PASSED_WHEN_FROZEN not in files_in(PASSED_WHEN_FROZEN.parent):
            return False
        return self.name_of_check(level) in PASSED_WHEN_FROZEN.read_text("utf-8").splitlines()


@cache
def package_of(module: ModuleType) -> Any:
    """Return the top-level package of a runtime's module.

    The result is kept, because the application may later import another copy under the same name.
    """
    return sys.modules[module.__name__.partition(".")[0]]


def libraries_of(extension: Any, folder: Path) -> tuple[Path, ...]:
    """Return an extension module's file, and the libraries in `folder` that may hold its code."""
    libraries = [each for each in files_in(folder) if each.name[:3] == "lib" and ".so" in each.name]
    return Path(extension.__file__), *libraries


def check_here(canaries: str, module: ModuleType, level: str) -> Any:
    """Run the self-check in this process, and return the layout."""
    check = imported(canaries).check
    for _ in range(_ATTEMPTS):
        try:
            return check(module, level)
        except failures(Exception) as error:
            cause = cause_of(error)
    raise OpscopeError(f"the self-check failed: {cause}")


# Each self-check's layout and failure, by the runtime's extension module and the level.
_outcomes: dict[tuple[Path, str], tuple[Any, str | None]] = {}
# Each lock is created on first use. A lock that was created before gevent's monkey patching would
# block the whole thread, including the greenlet that holds the lock.
_locks: dict[str, threading.Lock] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def checked_layout(runtime: Runtime, level: str) -> Any:
    """Return the layout that this level's hook needs. Raise if the self-check fails.

    On an untested build, the self-check first runs in a child process (child_check.py).
    """
    key = runtime.libraries[0], level
    with _locks.setdefault(runtime.name, threading.Lock()):
        if key not in _outcomes:
            try:
                if not (runtime.is_tested or runtime.passed_when_frozen(level)):
                    home = Path(package_of(runtime.module).__path__[0]).parent
                    module = runtime.module.__name__
                    child_check.require(runtime.build, runtime.canaries, module, level, home)
                _outcomes[key] = check_here(runtime.canaries, runtime.module, level), None
            except failures(Exception) as error:
                _outcomes[key] = None, cause_of(error)
    layout, failure = _outcomes[key]
    if failure is not None:
        raise OpscopeError(failure)
    return layout


def expect(what: str, found: object, expected: object) -> None:
    """Raise unless `found` equals `expected`. Unlike `assert`, it also works under `python -O`."""
    if found != expected:
        raise OpscopeError(f"the canary's {what} were {found!r}, not {expected!r}")
