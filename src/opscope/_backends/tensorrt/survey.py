"""The status of TensorRT and its GPU, for `opscope doctor`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opscope._backends.runtime_status import RuntimeStatus
from opscope._backends.tensorrt.cuda import open_device
from opscope._backends.tensorrt.engine import start_runtime
from opscope._backends.tensorrt.runtime import runtime_name, tensorrt_module
from opscope._capture.levels import NO_OPERATORS, allocate, cause_of, choose_level
from opscope._capture.settings import Settings
from opscope._descriptors import TENSORRT, RuntimePackage


def survey(installed: Sequence[RuntimePackage], settings: Settings) -> list[RuntimeStatus]:
    """Return the status of only the preferred package, because a Session would use no other."""
    status = RuntimeStatus(TENSORRT.name, TENSORRT.name)
    try:
        trt = tensorrt_module()
        status = replace(status, runtime=runtime_name(trt), version=trt.__version__)
        device = open_device(0)
        status = replace(status, device=str(device))
        start_runtime(trt, device)
    except Exception as error:
        return [replace(status, reason=cause_of(error))]
    choice = choose_level(
        TENSORRT, settings, {"builtin": partial(allocate, TENSORRT, settings, NO_OPERATORS)}
    )
    return [replace(status, capture=choice.level, reason=choice.reason)]
