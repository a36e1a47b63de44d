"""What PyInstaller needs to freeze a program that uses opscope. It finds this by an entry point."""

from pathlib import Path

from opscope._backends.modules import backend_module
from opscope._backends.survey import installed_packages
from opscope._capture.self_check import PASSED_WHEN_FROZEN
from opscope._capture.settings import Settings
from opscope._descriptors import BACKENDS

# These would add gigabytes to a program that may not use them. A program that does use them
# imports them, or names them with `--hidden-import`.
_TOO_LARGE = ("tensorflow", "tensorrt", "tensorrt-rtx")


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]


def runtime_modules() -> list[str]:
    """Return the installed runtimes. opscope imports them by name, which PyInstaller cannot see."""
    packages = (each for backend in BACKENDS.values() for each in installed_packages(backend))
    return [each.module for each in packages if each.name not in _TOO_LARGE]


def write_passed_checks(folder: str) -> str:
    """Run the installed runtimes' self-checks, and write the file that lists those that passed.

    A frozen program has no Python in which to try an untested build first.
    """
    lines = [
        f"{status.runtime} {status.version} {level}"
        for backend in BACKENDS.values()
        if backend.needs_hooks and (packages := installed_packages(backend))
        for level in ("native", "builtin")
        for status in backend_module(backend, "survey").survey(packages, Settings(capture=level))
        if status.capture == level
    ]
    path = Path(folder, PASSED_WHEN_FROZEN.name)
    path.write_text("\n".join(lines), "utf-8")
    return str(path)
