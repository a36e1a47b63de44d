"""Chooses the backend for a model, and asks that backend to open the model.

The work continues in `open_model`, in the backend's backend.py (such as onnxruntime/backend.py).
That function loads the model, and then starts recording through `start_capture`, in
_capture/levels.py.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opscope._backends.model_file import ModelFile
from opscope._backends.modules import backend_module
from opscope._backends.opened import OpenedModel
from opscope._capture.settings import Settings
from opscope._errors import OpscopeError, UsageError
from opscope._inputs import listing
from opscope._interruptions import failures


def open_backend(
    name: str | None,
    model: ModelFile,
    threads: int | None,
    options: Mapping[str, Any],
    settings: Settings,
) -> OpenedModel:
    backend = model.backend(name)
    module = backend_module(backend, "backend")
    if unknown := [key for key in options if key not in module.OPTIONS]:
        raise UsageError(
            f"{backend.name} has no option {listing(unknown)}: "
            f"its options are {listing(module.OPTIONS)}"
        )
    if settings.uses_default_sampling:
        settings = replace(settings, sample_every=backend.default_sample_every)
    try:
        opened: OpenedModel = module.open_model(model, threads, options, settings)
    except OpscopeError:
        raise
    except failures(Exception) as error:
        raise OpscopeError(
            f"{backend.name} cannot load {model}: {str(error).strip() or type(error).__name__} "
            "(check that the file is whole, and that this version of the runtime supports it)"
        ) from error
    return opened
