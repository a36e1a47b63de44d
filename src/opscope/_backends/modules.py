"""Finds the code of a backend. Its package has the backend's name, with `_` in place of `-`."""

import importlib
from types import ModuleType
from typing import Literal

from opscope._descriptors import Backend

Job = Literal[
    "backend",  # Has `OPTIONS`, the option keys that it takes, and `open_model`, for Session.
    "survey",  # Has `survey`, for `opscope doctor`.
    "dropin",  # Has `recorded_class`, for `patch`. Needed only with a `patched_class`.
    "own_profiler",  # Has `measure`, for `opscope bench`. Needed only with `has_own_profiler`.
]


def backend_module(backend: Backend, job: Job) -> ModuleType:
    return importlib.import_module(f"{__package__}.{backend.name.replace('-', '_')}.{job}")
