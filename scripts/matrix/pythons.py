"""Finds each version of Python, and makes virtual environments of it."""

import contextlib
import functools
import shutil
from pathlib import Path

from .shell import WORK, RowError, run, uv


@functools.cache
def find_python(version: str) -> Path:
    name = f"python{version}"
    with contextlib.suppress(RowError):
        # The variable lets pyenv's shim choose a version that is installed but not active.
        ask = "import os, sys; print(os.path.realpath(sys.executable))"
        return Path(run(name, name, "-c", ask, env={"PYENV_VERSION": version}).strip())
    return from_conda_forge(f"pythons/{version}", f"python={version}", "python-gil") / "bin" / name


def from_conda_forge(folder: str, *packages: str) -> Path:
    """Install the packages, unless that was done before. Return their prefix."""
    prefix = WORK / folder
    if not (prefix / "lib").is_dir():
        if shutil.which("micromamba") is None:
            raise RowError(f"this row needs micromamba on PATH, to install {packages[0]}")
        create = ["micromamba", "create", "--yes", "--channel", "conda-forge"]
        run(f"installing {packages[0]}", *create, "--prefix", prefix, *packages)
    return prefix


def virtual_environment(version: str, folder: Path) -> Path:
    """Make one, or keep the one that is there, and return its interpreter."""
    uv("making an environment", "venv", "--allow-existing", "-p", find_python(version), folder)
    return folder / "bin" / "python"
