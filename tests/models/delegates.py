"""Builds delegate.cc, a TFLite delegate that takes the float NEG and ABS nodes of a model.

For example:

    library = DelegateLibrary(folder)
    delegate = load_delegate(library.path, options(kernel="external"))
"""

from __future__ import annotations

import ctypes
import subprocess
from pathlib import Path
from typing import Literal

KERNEL_NAME = "TestDelegate"

_SOURCE = Path(__file__).with_name("delegate.cc")


def options(
    *,
    kernel: Literal["classic", "external", "external_with_data"] = "classic",
    opaque: bool = False,
    dynamic_tensors: bool = False,
    fail_prepare: bool = False,
) -> dict[str, str]:
    """Return the options for `load_delegate`.

    `kernel` is where the kernel's `invoke` is registered: in the registration itself, in its
    `registration_external`, or there as `invoke_with_data`, which tflite-runtime 2.14 lacks.
    `opaque` makes it a delegate of the stable ABI, whose partitions are described by another
    struct; that needs an external kernel.
    """
    switches = {"opaque": opaque, "dynamic_tensors": dynamic_tensors, "fail_prepare": fail_prepare}
    return {"kernel": kernel} | {name: str(int(on)) for name, on in switches.items()}


class DelegateLibrary:
    """The shared library, compiled into `folder`. Its delegates share one set of counters."""

    def __init__(self, folder: Path) -> None:
        self.path = str(folder / "libtest_delegate.so")
        if not Path(self.path).exists():
            command = ["c++", "-std=c++17", "-shared", "-fPIC", str(_SOURCE), "-o", self.path]
            subprocess.run(command, check=True)
        self._library = ctypes.CDLL(self.path)

    def saw_profiler(self) -> bool:
        """Tell whether `context->profiler` was set in any call to a delegate or its kernels."""
        return bool(self._library.test_delegate_saw_profiler())

    def invocations(self) -> int:
        """Count the times that a kernel ran."""
        return int(self._library.test_delegate_invocations())

    def preparations(self) -> int:
        """Count the times that a kernel was prepared."""
        return int(self._library.test_delegate_preparations())

    def reset(self) -> None:
        """Forget all three."""
        self._library.test_delegate_reset()
