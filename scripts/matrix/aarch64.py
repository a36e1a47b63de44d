"""An aarch64 Python under qemu, unpacked from Debian's packages, and how to compile for it."""

import os
import shlex
import shutil
from pathlib import Path

from .shell import WORK, run, system_file

PLATFORM = "aarch64-manylinux_2_36"

_TRIPLE = "aarch64-linux-gnu"
# With qemu's default, which has every extension, stock LiteRT gives wrong int8 results. On
# cortex-a72, the stock CompiledModel dies of an illegal instruction as it loads its GPU library.
_CPU = "neoverse-n1"
_CPU_INFO = "processor\t: {}\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n\n"


def _compiler() -> str:
    return system_file(shutil.which(f"{_TRIPLE}-g++"), f"g++-{_TRIPLE}")


def _system_root(version: str) -> Path:
    root = WORK / "aarch64" / version
    cpu_info = root / "proc" / "cpuinfo"
    if cpu_info.exists():
        return root

    # With a state of its own, apt takes nothing as installed and leaves the system's alone.
    state = WORK / "aarch64" / f"apt-{version}"
    for folder in (state / "lists" / "partial", state / "archives" / "partial", cpu_info.parent):
        folder.mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    settings = (
        "APT::Architecture=arm64",
        "APT::Architectures=arm64",
        f"Dir::State={state}",
        f"Dir::State::status={state / 'status'}",
        f"Dir::Cache={state}",
    )
    apt = ["apt-get", "--yes", *(f"--option={setting}" for setting in settings)]
    run("listing Debian's arm64 packages", *apt, "update")
    packages = (f"python{version}", f"libpython{version}-dev", "libstdc++6")
    download = ("install", "--download-only", "--no-install-recommends", *packages)
    run("downloading Debian's arm64 Python", *apt, *download)
    for package in sorted((state / "archives").glob("*.deb")):
        run("unpacking", "dpkg", "--extract", package, root)
    # Both runtimes crash on the host's. It is written last, so it also marks a whole root.
    cpu_info.write_text("".join(map(_CPU_INFO.format, range(os.cpu_count() or 1))))
    return root


def cross_build(version: str) -> tuple[dict[str, str], dict[str, str]]:
    """The CMake definitions and the variables with which the host's Python builds a wheel."""
    compiler, include = _compiler(), _system_root(version) / "usr" / "include"
    definitions = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": compiler.replace("g++", "gcc"),
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_CXX_FLAGS": shlex.join(["-idirafter", str(include)]),
        "Python_INCLUDE_DIR": str(include / f"python{version}"),
    }
    return definitions, {"_PYTHON_HOST_PLATFORM": "linux-aarch64"}


def virtual_environment(version: str, folder: Path) -> Path:
    """Make one whose `python` is a script that starts the emulator, and return that.

    The kernel cannot start an aarch64 program, but it can start the script, which Python takes
    for `sys.executable`. So child processes, the self-check's among them, run as on hardware.
    """
    qemu, root = system_file(shutil.which("qemu-aarch64"), "qemu-user"), _system_root(version)
    python = folder / "bin" / "python"
    python.parent.mkdir(parents=True, exist_ok=True)
    emulated = root / "usr" / "bin" / f"python{version}"
    (folder / "pyvenv.cfg").write_text(
        f"home = {emulated.parent}\ninclude-system-site-packages = false\n"
    )
    _write_script(python, qemu, "-cpu", _CPU, "-L", root, "-0", python, emulated)
    _write_script(python.with_name("c++"), _compiler())  # Tests compile libraries to load.
    return python


def _write_script(path: Path, *command: str | Path) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
