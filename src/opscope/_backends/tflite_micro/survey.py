"""The status of TFLite Micro, for `opscope doctor`."""

from collections.abc import Sequence

from opscope._backends.runtime_status import RuntimeStatus, hooked_status
from opscope._backends.tflite_micro.runtime import LEVELS, installed_module, runtime_of
from opscope._capture.self_check import Runtime
from opscope._capture.settings import Settings
from opscope._descriptors import TFLITE_MICRO, RuntimePackage


def _load(package: RuntimePackage) -> tuple[Runtime, Sequence[str]]:
    return runtime_of(installed_module()), LEVELS


def survey(installed: Sequence[RuntimePackage], settings: Settings) -> list[RuntimeStatus]:
    return [hooked_status(TFLITE_MICRO, each, settings, _load) for each in installed]
