"""Imports a backend's modules. A backend's package has its name, with `_` in place of `-`."""

from types import ModuleType
from typing import Literal

from opscope._descriptors import Backend
from opscope._interruptions import imported

# The modules of a backend's package, and what each module must define.
Job = Literal[
    "backend",  # `open_model` and `OPTIONS` (the option keys that it accepts), for Session.
    "survey",  # `survey`, for `opscope doctor`.
    "dropin",  # `PLANS` by class, for `patch`. Needed only with a `patched_class`.
    "own_profiler",  # `measure`, for `opscope bench`. Needed only with `has_own_profiler`.
]


def backend_module(backend: Backend, job: Job) -> ModuleType:
    return imported(f"{__package__}.{backend.name.replace('-', '_')}.{job}")
