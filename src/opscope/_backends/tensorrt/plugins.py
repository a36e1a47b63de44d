"""Registers TensorRT's own plugins and the user's. They stay for the life of the process."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope._backends.tensorrt.cache_key import hash_file
from opscope._backends.tensorrt.runtime import logged_errors, logger_for, quoted
from opscope._errors import OpscopeError
from opscope._words import printable

# A library that exports one of these functions must be asked for its plugins. Other libraries
# register their plugins when they are loaded.
_ENTRY_POINTS = ("getCreators", "getPluginCreators")

# Each library's hash when it was loaded. A later change to the file does not change the loaded
# code.
_hashes: dict[Path, str] = {}


def _load(trt: Any, path: Path) -> None:
    registry = trt.get_plugin_registry()
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise OpscopeError(
            f"cannot load the plugin library {str(path)!r}: {printable(str(error))}. "
            "Check that it was built for this TensorRT and CUDA"
        ) from error
    if not any(hasattr(library, name) for name in _ENTRY_POINTS):
        return
    with logged_errors() as errors:
        handle = registry.load_library(str(path))
    if handle is None and not any("already" in error for error in errors):
        raise OpscopeError(
            f"TensorRT refuses the plugin library {str(path)!r}: {quoted(errors)}. "
            "Check that it was built for this TensorRT"
        )


def load_plugins(trt: Any, paths: Sequence[Path]) -> list[str]:
    """Load the plugin libraries, and return the hash of each library."""
    trt.init_libnvinfer_plugins(logger_for(trt), "")
    for path in paths:
        if path not in _hashes:
            found = hash_file(path)
            _load(trt, path)
            _hashes[path] = found
    return [_hashes[path] for path in paths]
