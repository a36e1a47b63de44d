"""Proves a level on a runtime's canaries, once for each process, before any model is hooked."""

import hashlib
import importlib
import os
import platform
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from opscope._capture import child_check
from opscope._capture.fingerprint import fingerprint
from opscope._capture.levels import cause_of
from opscope._errors import OpscopeError

_TESTED_BUILDS = Path(__file__).with_name("tested_builds.txt")
# Stale heap can, rarely, make a search ambiguous. Other canaries lie elsewhere.
_ATTEMPTS = 3


@dataclass(frozen=True)
class Runtime:
    """One installed runtime."""

    name: str
    version: str
    module: str  # Where its session or interpreter class is.
    canaries: str  # Our module whose `check(module, level)` proves a level and gives its layout.
    libraries: tuple[Path, ...]

    @cached_property
    def build(self) -> str:
        """What tells this build from every other, even of the same version."""
        parts = [self.name, self.version, platform.machine(), *map(fingerprint, self.libraries)]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:24]

    @property
    def is_tested(self) -> bool:
        return self.build in _TESTED_BUILDS.read_text().split()


def libraries_of(extension: Any, folder: Path) -> tuple[Path, ...]:
    """An extension module's file, and the libraries that come with it and may hold its code."""
    return Path(extension.__file__), *sorted(folder.glob("lib*.so*"))


def check_here(canaries: str, module: str, level: str) -> Any:
    check = importlib.import_module(canaries).check
    for _ in range(_ATTEMPTS):
        try:
            return check(importlib.import_module(module), level)
        except Exception as error:
            cause = cause_of(error)
    raise OpscopeError(f"the self-check failed: {cause}")


_outcomes: dict[tuple[str, str], tuple[Any, str | None]] = {}
# Made on first use: one from before gevent's patching would block the greenlet that holds it too.
_locks: dict[str, threading.Lock] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def checked_layout(runtime: Runtime, level: str) -> Any:
    """What the level's hook needs to know of this runtime. Raises if the self-check fails."""
    key = runtime.module, level
    with _locks.setdefault(runtime.module, threading.Lock()):
        if key not in _outcomes:
            try:
                if not runtime.is_tested:
                    child_check.require(runtime.build, runtime.canaries, runtime.module, level)
                _outcomes[key] = check_here(runtime.canaries, runtime.module, level), None
            except Exception as error:
                _outcomes[key] = None, cause_of(error)
    layout, failure = _outcomes[key]
    if failure is not None:
        raise OpscopeError(failure)
    return layout


def expect(what: str, found: object, expected: object) -> None:
    """For canaries' checks, which must also hold under `python -O`."""
    if found != expected:
        raise OpscopeError(f"the canary's {what} were {found!r}, not {expected!r}")
