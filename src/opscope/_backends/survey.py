"""Finds the runtimes that are installed, and the level of capture that each reaches."""

from collections.abc import Iterator
from importlib.util import find_spec

from opscope._backends.modules import backend_module
from opscope._backends.runtime_status import RuntimeStatus
from opscope._capture.settings import Settings
from opscope._descriptors import BACKENDS, Backend, RuntimePackage


def installed_packages(backend: Backend) -> list[RuntimePackage]:
    return [each for each in backend.packages if find_spec(each.module.partition(".")[0])]


def survey(settings: Settings) -> Iterator[RuntimeStatus]:
    for backend in BACKENDS.values():
        if installed := installed_packages(backend):
            yield from backend_module(backend, "survey").survey(installed, settings)
