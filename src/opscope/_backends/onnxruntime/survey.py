"""The status of ONNX Runtime, for `opscope doctor`."""

from collections.abc import Sequence

from opscope._backends.onnxruntime.runtime import LEVELS, installed_module, runtime_of
from opscope._backends.runtime_status import RuntimeStatus, hooked_status
from opscope._capture.machine import physical_cores
from opscope._capture.self_check import Runtime
from opscope._capture.settings import Settings
from opscope._descriptors import ONNXRUNTIME, RuntimePackage


def _load(package: RuntimePackage) -> tuple[Runtime, Sequence[str]]:
    return runtime_of(installed_module()), LEVELS


def survey(installed: Sequence[RuntimePackage], settings: Settings) -> list[RuntimeStatus]:
    threads = physical_cores()
    return [hooked_status(ONNXRUNTIME, each, settings, _load, threads) for each in installed]
