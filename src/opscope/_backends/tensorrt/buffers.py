"""Device memory and pinned host memory. Both grow on demand and are reused between runs."""

import ctypes
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from opscope._backends.tensorrt.cuda import DeviceMemoryError, checked
from opscope._backends.tensorrt.tensors import Tensor


class Memory:
    def __init__(self, allocate: Callable[[int], Any], free: Callable[[int], Any], use: str):
        self._allocate, self._free, self._use = allocate, free, use
        self.address = self.size = 0

    def reserve(self, size: int) -> int:
        """Return the address of at least `size` bytes.

        This may free the old memory, so no queued GPU work may still be using it.
        """
        size = max(size, 1)  # Even an empty tensor needs an address.
        if size > self.size:
            # Grow by at least half. Otherwise an input that grows a little in each run would cause
            # an allocation in each run.
            ample = max(size, self.size * 3 // 2)
            self.release()
            if ample > size:
                with suppress(DeviceMemoryError):
                    return self._take(ample)
            self._take(size)
        return self.address

    def _take(self, size: int) -> int:
        self.address = int(checked(self._allocate(size), f"allocate {size:,} bytes {self._use}"))
        self.size = size
        return self.address

    def release(self) -> None:
        address, self.address, self.size = self.address, 0, 0
        if address:
            checked(self._free(address), f"free the memory {self._use}")


def device_memory(cuda: Any, use: str) -> Memory:
    return Memory(cuda.cudaMalloc, cuda.cudaFree, f"on the GPU for {use}")


class Buffer:
    """The memory of one input or output. `array` is a view of the pinned host memory."""

    def __init__(self, cuda: Any, tensor: Tensor) -> None:
        self.tensor = tensor
        self.host = Memory(cuda.cudaMallocHost, cuda.cudaFreeHost, f"pinned for {tensor.name!r}")
        self.device = device_memory(cuda, repr(tensor.name))
        self.array: Any = None
        self.address = 0  # The address at which TensorRT reads or writes the tensor.
        self.is_sized_by_run = False  # True if the tensor's shape depends on the data.
        self.reported_shape: tuple[int, ...] | None = None
        self.failure: Exception | None = None

    def shape_host(self, shape: tuple[int, ...]) -> None:
        self.array = None
        address = self.host.reserve(math.prod(shape) * self.tensor.dtype.itemsize)
        # View the whole memory and not only this shape, because ctypes creates a class for each
        # size.
        raw = (ctypes.c_char * self.host.size).from_address(address)
        self.array = np.ndarray(shape, self.tensor.dtype, memoryview(raw))

    def shape(self, shape: tuple[int, ...]) -> None:
        self.shape_host(shape)
        on_host = self.tensor.on_host
        self.address = self.host.address if on_host else self.device.reserve(self.array.nbytes)


def allocator_class(trt: Any) -> Callable[[Buffer], Any]:
    """Return an IOutputAllocator class.

    TensorRT asks such an allocator for memory during a run, once it knows an output's size.
    """

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def __init__(self, buffer: Buffer) -> None:
            trt.IOutputAllocator.__init__(self)
            self._buffer = buffer

        def reallocate_output_async(
            self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
        ) -> int:
            buffer = self._buffer
            try:
                start = buffer.device.reserve(size + alignment)
            # TensorRT would only print the exception, so keep it for the lane to raise.
            except Exception as error:
                buffer.failure = error.with_traceback(None)
                return 0
            buffer.address = start + -start % max(alignment, 1)
            return buffer.address

        def notify_shape(self, tensor_name: str, shape: Any) -> None:
            self._buffer.reported_shape = tuple(shape)

    return Allocator
