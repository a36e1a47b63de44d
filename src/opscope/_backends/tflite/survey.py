"""The status of each TFLite runtime, for `opscope doctor`."""

import importlib
from collections.abc import Sequence

from opscope._backends.runtime_status import RuntimeStatus, hooked_status
from opscope._backends.tflite.runtime import LEVELS, runtime_of
from opscope._capture.self_check import Runtime
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE, RuntimePackage


def _load(package: RuntimePackage) -> tuple[Runtime, Sequence[str]]:
    return runtime_of(importlib.import_module(package.module)), LEVELS


def survey(installed: Sequence[RuntimePackage], settings: Settings) -> list[RuntimeStatus]:
    return [hooked_status(TFLITE, each, settings, _load) for each in installed]
