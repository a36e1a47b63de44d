"""Builds the sdist, and from it a manylinux wheel for this Python, into dist/."""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from ..matrix.shell import ROOT, RowError, run, uv

DIST = ROOT / "dist"
COMPILED = ("_native.*.so", "libopscope_preload.so", "libopscope_embedded.so", "opscope_checker")
_TOOLCHAIN = ROOT / "build" / "dist" / "toolchain"
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# The oldest whose libstdc++ has the aligned `new` of C++17.
_OLDEST_POLICY = "manylinux_2_27"


def _compiler_for_old_systems(work: Path) -> dict[str, str]:
    """The variables that choose GCC 12 with the headers and libraries of glibc 2.17."""
    compiler = _TOOLCHAIN / "bin" / f"{platform.machine()}-conda-linux-gnu-g++"
    if not compiler.exists():
        target = _CONDA_PLATFORMS[platform.machine()]
        create = ("micromamba", "create", "--yes", "--channel", "conda-forge")
        packages = (f"gxx_{target}=12", f"sysroot_{target}=2.17")
        run("installing the compiler", *create, "--prefix", _TOOLCHAIN, *packages)
    source, added = Path(__file__).with_name("newer_symbols.cc"), work / "newer_symbols.o"
    run("compiling", compiler, "-O2", "-fPIC", "-c", source, "-o", added)
    return {
        "CC": os.fspath(compiler).removesuffix("g++") + "gcc",
        "CXX": os.fspath(compiler),
        # Not LDFLAGS, which would bring libstdc++ into the libraries that are plain C.
        "CMAKE_ARGS": f"-DCMAKE_CXX_STANDARD_LIBRARIES={added}",
    }


def _without_search_path(wheel: Path, work: Path) -> Path:
    """conda's compiler makes a library search the compiler's own folder for others."""
    unpacked, packed = work / "unpacked", work / "packed"
    packed.mkdir()
    run("unpacking the wheel", sys.executable, "-m", "wheel", "unpack", "-d", unpacked, wheel)
    for compiled in COMPILED:
        (path,) = unpacked.glob(f"*/opscope/{compiled}")
        run("removing the search path", "patchelf", "--remove-rpath", path)
    run("packing it", sys.executable, "-m", "wheel", "pack", "-d", packed, *unpacked.iterdir())
    return packed / wheel.name


def build(work: Path) -> None:
    shutil.rmtree(DIST, ignore_errors=True)
    common = ("-p", sys.executable, "--no-create-gitignore", "--out-dir")
    uv("building the sdist", "build", "--sdist", *common, DIST)
    (sdist,) = DIST.iterdir()

    if shutil.which("micromamba"):
        variables = _compiler_for_old_systems(work)
        policy = f"{_OLDEST_POLICY}_{platform.machine()}"
    else:
        print("Without micromamba, the wheel needs a system about as new as this one.")
        variables, policy = {}, "auto"
    uv("building the wheel", "build", "--wheel", *common, work, sdist, env=variables)
    (wheel,) = work.glob("*.whl")
    repair = (sys.executable, "-m", "auditwheel", "repair", "--plat", policy, "--wheel-dir", DIST)
    run("auditwheel", *repair, _without_search_path(wheel, work))


def main() -> None:
    try:
        with tempfile.TemporaryDirectory() as work:
            build(Path(work))
    except RowError as error:
        sys.exit(str(error))
    for path in sorted(DIST.iterdir()):
        print(f"{path.relative_to(ROOT)}  {path.stat().st_size >> 10:,} KiB")


if __name__ == "__main__":
    main()
