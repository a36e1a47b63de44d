"""Facts about the machine and the process, most of them for a profile's `environment`."""

import functools
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from opscope import _native
from opscope._interruptions import failures
from opscope._version import __version__

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace")
    except failures(OSError):
        return ""


def files_in(folder: Path) -> list[Path]:
    """`Path.glob` would swallow a TimeoutError of the application, because that is an OSError."""
    try:
        return sorted(folder.iterdir())
    except failures(OSError):
        return []


@functools.lru_cache(maxsize=1)
def _quota_files(cgroups: Path, own_cgroups: str) -> list[list[Path]]:
    """Return the files that can hold a CPU limit of this process's cgroup or of an ancestor."""
    found = []
    for line in own_cgroups.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        # The kernel may say `cpuacct,cpu` for a folder that is named `cpu,cpuacct` or `cpu`.
        folders = {controllers, ",".join(sorted(controllers.split(","))), controllers and "cpu"}
        places = [cgroups / folder / part for folder in folders for part in (own, *own.parents)]
        found += [[place / name for name in names] for place in places]
    return found


def _quotas() -> Iterator[tuple[float, Path]]:
    """Yield the CPU limits that apply to this process, each with its cgroup's folder."""
    for files in _quota_files(_CGROUPS, _read(_OWN_CGROUPS)):
        words = " ".join(map(_read, files)).split()
        if len(words) == 2 and all(map(str.isdecimal, words)):
            yield int(words[0]) / int(words[1]), files[0].parent


@functools.cache
def watch_throttling() -> None:
    """Tell the recorder where to see whether the tightest CPU limit has throttled a run."""
    if quotas := list(_quotas()):
        _native.watch_throttling(min(quotas)[1] / "cpu.stat")


def cpus_allowed() -> int | float:
    """How many CPUs this process may keep busy. A container's quota can make it a fraction."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed: int | float = min([usable or 1, *(quota for quota, _ in _quotas())])
    return int(allowed) if allowed == int(allowed) else round(allowed, 2)


@functools.cache
def physical_cores() -> int:
    """Count the physical cores of the whole machine, including those this process may not use."""
    cpus = [cpu for cpu in files_in(Path("/sys/devices/system/cpu")) if cpu.name[3:].isdecimal()]
    siblings = {_read(cpu / "topology/thread_siblings_list") for cpu in cpus}
    return len(siblings - {""}) or os.cpu_count() or 1


@functools.cache
def _cpu_name() -> str | None:
    for line in _read(Path("/proc/cpuinfo")).splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return None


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
