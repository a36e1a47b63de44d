"""Builds a row's environment: its runtimes, the test tools, and a wheel of this checkout."""

import ctypes.util
import functools
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import aarch64
from .pythons import find_python, from_conda_forge, virtual_environment
from .rows import Row
from .shell import WORK, run, system_file, uv


@dataclass(frozen=True)
class Environment:
    python: Path
    variables: dict[str, str]


@functools.cache
def _wheel(version: str, hooks: bool, emulated: bool) -> Path:
    # Tools that stay where they are let a later build compile only what has changed.
    builder = virtual_environment(version, WORK / "builders" / version)
    uv("installing the build tools", "pip", "install", "-p", builder, "--group", "build")

    definitions, variables = aarch64.cross_build(version) if emulated else ({}, {})
    if not hooks:
        definitions["OPSCOPE_HOOKS"] = "OFF"
    folder = WORK / "wheels" / f"{version}{'-aarch64' * emulated}{'-no-hooks' * (not hooks)}"
    settings = [f"-Ccmake.define.{name}={value}" for name, value in definitions.items()]
    settings.append(f"-Cbuild-dir={folder / 'native'}")
    build = ("build", "--wheel", "--no-build-isolation", "--clear", "--out-dir", folder / "dist")
    uv("building the wheel", *build, "-p", builder, *settings, env=variables)
    (wheel,) = (folder / "dist").glob("*.whl")
    return wheel


def _vulkan_on_the_cpu() -> dict[str, str]:
    prefix = from_conda_forge("vulkan", "mesa-lavapipe", "libvulkan-loader")
    (driver,) = prefix.glob("share/vulkan/icd.d/lvp_icd.*.json")
    return {
        "VK_ICD_FILENAMES": str(driver),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "XDG_RUNTIME_DIR": str(prefix),
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1",
    }


def _install_from_npm(folder: Path, packages: tuple[str, ...]) -> None:
    npm = system_file(shutil.which("npm"), "npm")
    # onnxruntime-node's install script would download GPU libraries. The CPU's are in the package.
    options = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder)
    run("installing from npm", npm, "install", *options, *(f"{name}@latest" for name in packages))


def host_versions(row: Row, environment: Environment) -> list[str]:
    """The name and version of each host that is installed. This imports none of them."""
    ask = "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))"
    versions = {
        name: run(f"asking for {name}", environment.python, "-c", ask, name).strip()
        for name in row.python_hosts
    }
    for name in row.npm_hosts:
        package = Path(environment.variables["NODE_PATH"], name, "package.json")
        versions[name] = json.loads(package.read_text())["version"]
    return [f"{name} {version}" for name, version in versions.items()]


def prepare(row: Row) -> Environment:
    folder = WORK / "rows" / row.name
    variables = {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    if row.jemalloc:
        variables["LD_PRELOAD"] = system_file(ctypes.util.find_library("jemalloc"), "libjemalloc2")

    if row.provider:
        variables["TEST_PROVIDER"] = row.provider
    if row.provider == "webgpu":
        variables |= _vulkan_on_the_cpu()

    if row.hosts:
        variables |= {"TEST_HOST": row.name, "NODE_PATH": str(folder / "node_modules")}

    target: list[str | Path]
    if row.emulated:
        python = aarch64.virtual_environment(row.python, folder)
        target = ["-p", find_python(row.python), "--python-platform", aarch64.PLATFORM]
        target += ["--target", folder / "lib" / f"python{row.python}" / "site-packages"]
    else:
        python = virtual_environment(row.python, folder)
        target = ["-p", python]

    wheel = _wheel(row.python, row.hooks, row.emulated)
    install = ("pip", "install", "--exact", "--upgrade", "--only-binary", ":all:", *target)
    packages = ("--group", "test", "onnx", *row.requirements)
    # Without bytecode, importing TensorFlow takes much of the self-check's time limit.
    options = ("--compile-bytecode", "--reinstall-package", "opscope")
    uv("installing", *install, *options, wheel, *packages)
    if row.npm_hosts:
        _install_from_npm(folder, row.npm_hosts)
    return Environment(python, variables)
