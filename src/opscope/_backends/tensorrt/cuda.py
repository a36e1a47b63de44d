"""The CUDA runtime: its errors, and the GPU that a session runs on."""

import importlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opscope._backends.tensorrt.runtime import INSTALL, quoted
from opscope._errors import MissingRuntimeError, OpscopeError, UsageError
from opscope._words import counted

OUT_OF_MEMORY_ADVICE = "Free some of the GPU's memory, or use smaller shapes"
_ADVICE = {
    "cudaErrorMemoryAllocation": OUT_OF_MEMORY_ADVICE,
    "cudaErrorInitializationError": "CUDA does not outlive a fork: open sessions after it",
}
_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|insufficient (\w+ )?memory", re.IGNORECASE)


class DeviceMemoryError(OpscopeError):
    """The GPU has too little free memory."""


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    compute_capability: tuple[int, int]
    driver_version: str  # The newest CUDA that the driver supports, such as "13.0".
    runtime_version: str

    def __str__(self) -> str:
        capability = "{}.{}".format(*self.compute_capability)
        return (
            f"{self.name}, compute capability {capability}, driver for CUDA {self.driver_version}"
        )


def cudart() -> Any:
    try:
        return importlib.import_module("cuda.bindings.runtime")
    except ImportError as error:
        raise MissingRuntimeError(
            f"cuda-bindings cannot be imported ({error}): {INSTALL}"
        ) from error


def checked(result: tuple[Any, ...], doing: str) -> Any:
    """Check the status of a CUDA call, and return its other results: None, one value or a tuple.

    `doing` completes the error message "cannot ...".
    """
    status, *values = result
    if not int(status):
        return tuple(values) if len(values) > 1 else next(iter(values), None)
    cuda = cudart()
    description = "the driver refuses"
    if isinstance(status, cuda.cudaError_t):
        # Clear the error, or the next caller of cudaGetLastError would take it as its own.
        cuda.cudaGetLastError()
        description = (cuda.cudaGetErrorString(status)[1] or b"unknown error").decode()
    advice = _ADVICE.get(status.name, "Check the GPU and its driver with nvidia-smi")
    kind = DeviceMemoryError if status.name == "cudaErrorMemoryAllocation" else OpscopeError
    raise kind(f"cannot {doing}: {description} ({status.name}). {advice}")


def failure(doing: str, errors: Sequence[str], advice: str) -> OpscopeError:
    """Return the exception for a failed TensorRT call, given the errors that TensorRT logged."""
    if about_memory := [error for error in errors if _OUT_OF_MEMORY.search(error)]:
        return DeviceMemoryError(
            f"cannot {doing}: the GPU has too little free memory ({quoted(about_memory)}). "
            f"{OUT_OF_MEMORY_ADVICE}"
        )
    return OpscopeError(f"cannot {doing}: {quoted(errors)}. {advice}")


def _version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def open_device(number: int) -> Device:
    """Check and describe a GPU. Call this before using TensorRT, which crashes without a GPU."""
    cuda = cudart()
    driver = checked(cuda.cudaDriverGetVersion(), "ask for the driver's version")
    if not driver:
        raise OpscopeError(
            "no NVIDIA driver was found. Install one, or start the container with `--gpus all`"
        )
    counting = cuda.cudaGetDeviceCount()
    if counting[0].name == "cudaErrorInsufficientDriver":
        raise OpscopeError(
            f"the NVIDIA driver supports CUDA {_version(driver)}, which is too old for the "
            "installed cuda-bindings. Update the driver, or install the packages for that CUDA"
        )
    count = 0 if counting[0].name == "cudaErrorNoDevice" else checked(counting, "count the GPUs")
    if not count:
        raise OpscopeError(
            "the NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    if number >= count:
        raise UsageError(
            f"there is no device {number}: CUDA finds {counted(count, 'GPU')}, numbered from 0"
        )
    properties = checked(cuda.cudaGetDeviceProperties(number), f"describe device {number}")
    return Device(
        number,
        properties.name.partition(b"\0")[0].decode(errors="replace"),
        (properties.major, properties.minor),
        _version(driver),
        _version(checked(cuda.cudaRuntimeGetVersion(), "ask for CUDA's version")),
    )


class OnDevice:
    """A context manager that makes a GPU's CUDA context current, and then restores the thread.

    It pushes and pops the context, because cudaSetDevice cannot restore a thread. For a thread that
    had no device, cudaSetDevice allocates memory on device 0. It also replaces a context that the
    application created itself.
    """

    def __init__(self, driver: Any, context: Any) -> None:
        self._driver, self._context = driver, context

    @classmethod
    def current(cls) -> "OnDevice":
        driver = importlib.import_module("cuda.bindings.driver")
        return cls(driver, checked(driver.cuCtxGetCurrent(), "ask for the device's context"))

    def __enter__(self) -> None:
        checked(self._driver.cuCtxPushCurrent(self._context), "use the session's device")

    def __exit__(self, *exception: object) -> None:
        # Not checked: it could only repeat an error that was already raised inside the block.
        self._driver.cuCtxPopCurrent()
