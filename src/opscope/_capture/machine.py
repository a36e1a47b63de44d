"""Facts about the machine and the process, most of them for a profile's `environment`."""

import functools
import os
import platform
from pathlib import Path

import numpy as np

from opscope import _native
from opscope._interruptions import failures
from opscope._version import __version__

watch_throttling = functools.cache(_native.watch_cpu_quota)
physical_cores = _native.physical_cores
_cpu_name = functools.cache(_native.cpu_name)


def files_in(folder: Path) -> list[Path]:
    """`Path.glob` would swallow a TimeoutError of the application, because that is an OSError."""
    try:
        return sorted(folder.iterdir())
    except failures(OSError):
        return []


def cpus_allowed() -> int | float:
    """How many CPUs this process may keep busy. A container's quota can make it a fraction."""
    allowed = _native.cpus_allowed()
    return int(allowed) if allowed.is_integer() else allowed


def cache_folder() -> Path:
    """Return opscope's cache folder. The path is relative if the user has no home directory."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "opscope")


def describe_machine() -> dict[str, str | int | float | None]:
    return {
        "opscope": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "machine": platform.machine(),
        "cpu": _cpu_name(),
        "cpus_allowed": cpus_allowed(),
        "clock": _native.clock_name(),
    }
