import os
import subprocess
from pathlib import Path

import pytest

from opscope import _native


@pytest.fixture(scope="session")
def library():
    """The path of the preloaded library."""
    if not _native.HAS_HOOKS:
        pytest.skip("this build has no embedded recorder")
    return Path(_native.__file__).with_name("libopscope_preload.so")


@pytest.fixture
def folder(tmp_path):
    """The recording folder of `preloaded`."""
    return tmp_path / "recording"


@pytest.fixture
def preload_environment(library, folder, tmp_path_factory):
    """The tests share their cached verdicts, unless a test sets XDG_CACHE_HOME."""
    return os.environ | {
        "LD_PRELOAD": str(library),
        "OPSCOPE_DIRECTORY": str(folder),
        "XDG_CACHE_HOME": str(tmp_path_factory.getbasetemp() / "embedded-cache"),
        "ORT_DISABLE_TELEMETRY": "1",
    }


@pytest.fixture
def preloaded(preload_environment):
    """Run a command with the library preloaded. Keywords are further environment variables."""

    def run(*command, check=True, **variables):
        done = subprocess.run(
            list(map(str, command)),
            env=preload_environment | {name: str(value) for name, value in variables.items()},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def compiled(tmp_path):
    """Compile a C file, or a text of C, and return the output's path."""

    def compile_to(name, source, *flags):
        if isinstance(source, str):
            (tmp_path / f"{name}.c").write_text(source)
            source = tmp_path / f"{name}.c"
        shared = ["-shared", "-fPIC"] if name.endswith(".so") else []
        command = ["cc", "-w", "-o", tmp_path / name, source, *shared, *flags, "-ldl", "-pthread"]
        subprocess.run(command, check=True)
        return tmp_path / name

    return compile_to
