"""Builds onnxruntime_host.c, and finds the runtime's libraries for it. A benchmark uses it too."""

import importlib.util
import subprocess
from pathlib import Path

from tests.support import ROOT


def _library_in(package: Path) -> Path | None:
    return next((package / "capi").glob("libonnxruntime.so.*"), None)


def installed_library() -> Path | None:
    """The C library in the installed wheel. Old wheels have none."""
    spec = importlib.util.find_spec("onnxruntime")
    return _library_in(Path(spec.origin).parent) if spec and spec.origin else None


def second_library() -> Path | None:
    """That of an older version, which `make test` fetches."""
    return _library_in(ROOT / "build" / "second-onnxruntime" / "onnxruntime")


def build_host(folder: Path, *flags: str | Path) -> Path:
    source, program = Path(__file__).with_suffix(".c"), folder / "onnxruntime_host"
    subprocess.run(["cc", "-O1", source, "-o", program, "-pthread", "-ldl", *flags], check=True)
    return program
