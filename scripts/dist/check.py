"""Installs opscope outside the checkout in each way that a user can, and runs its main job."""

import fnmatch
import json
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.embedded.onnxruntime_host import build_host

from ..matrix.shell import ROOT, RowError, run, uv
from .build import COMPILED, DIST

_MODELS = {"onnxruntime": "magika.onnx", "tflite": "face_detection.tflite"}
_RUNS = 20


def _check_contents(wheel: Path) -> None:
    """It has every file of the package but the binding's source, what is compiled, and no more."""
    tracked = run("listing the package", "git", "-C", "src", "ls-files", "opscope").splitlines()
    expected = {name for name in tracked if not name.startswith("opscope/_binding/")}
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
    shipped = {name for name in names if ".dist-info/" not in name}
    extra = shipped - expected
    has_compiled = len(extra) == len(COMPILED) and all(
        fnmatch.filter(extra, f"opscope/{pattern}") for pattern in COMPILED
    )
    if expected - shipped or not has_compiled:
        raise RowError(f"the wheel lacks {sorted(expected - shipped)} and adds {sorted(extra)}")


def _checked(saved: Path, backend: str) -> str:
    profile = json.loads(saved.read_bytes())
    seen = profile["backend"], profile["capture"], profile["latency"]["count"]
    if seen != (backend, "native", _RUNS) or not profile["operators"]:
        raise RowError(f"{saved.name} has {seen}: {profile['capture_reason']}")
    return f"at native, {len(profile['operators'])} operators"


def _main_job(folder: Path) -> str:
    def opscope(*arguments: str | Path) -> str:
        # A cache of its own, so that the self-check runs as it does on a user's first day.
        outside = ("env", "--chdir", folder, f"XDG_CACHE_HOME={folder / 'cache'}")
        return run(f"opscope {arguments[0]}", *outside, folder / "bin" / "opscope", *arguments)

    found = []
    for backend, model in _MODELS.items():
        saved = folder / f"{backend}.json"
        opscope("bench", ROOT / "build" / "models" / model, "--runs", str(_RUNS), "-o", saved)
        found.append(f"{backend} {_checked(saved, backend)}")
        if json.loads(saved.read_bytes())["operators"][0]["op_type"] not in opscope("summary", saved):
            raise RowError(f"the summary of {model} lacks its first operator's type")

    (runtime,) = folder.glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.*")
    path, saved = ROOT / "build" / "models" / _MODELS["onnxruntime"], folder / "embedded.json"
    program = build_host(folder), "open", runtime, "create", "file", path, "run", str(_RUNS)
    opscope("run", "--embedded", "-o", "recording", "--", *program)
    convert = "import opscope, sys; opscope.load(sys.argv[1]).save(sys.argv[2])"
    run("reading the folder", folder / "bin" / "python", "-c", convert, folder / "recording", saved)
    found.append(f"a C program {_checked(saved, 'onnxruntime')}")
    return "; ".join(found)


def _install(source: str, folder: Path) -> None:
    uv("making an environment", "venv", "-p", sys.executable, folder)
    requirement = f"opscope[onnxruntime,tflite] @ {source}"
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin" / "python")
    run("installing", *pip, "install", "--no-compile", requirement)


def main() -> None:
    (wheel,), (sdist,) = DIST.glob("*.whl"), DIST.glob("*.tar.gz")
    # An older pip takes a URL without a host for a path.
    repository = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
    sources = {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": repository}
    try:
        _check_contents(wheel)
        for name in sys.argv[1:] or sources:
            with tempfile.TemporaryDirectory() as folder:
                _install(sources[name], Path(folder))
                print(f"{name:<6} {_main_job(Path(folder))}", flush=True)
    except RowError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
