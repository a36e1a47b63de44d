"""The engine cache's key: one hash of everything that a built engine depends on."""

import hashlib
import json
import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope._backends.tensorrt.cuda import Device
from opscope._backends.tensorrt.options import Options
from opscope._backends.tensorrt.runtime import runtime_name
from opscope._errors import OpscopeError
from opscope._version import __version__

_CHUNK_BYTES = 1 << 20


def hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
    except OSError as error:
        raise OpscopeError(f"cannot read {str(path)!r}: {error.strerror}. Check it") from error
    return digest.hexdigest()


def _wheel_names(trt: Any) -> list[str]:
    """Return the names of the installed TensorRT wheels.

    The wheels for different CUDA versions have the same module name and version. Only their
    distribution names differ.
    """
    packages = Path(trt.__file__).parent.parent
    return sorted(path.name for path in packages.glob(f"{trt.__name__}_cu*.dist-info"))


def cache_key(
    trt: Any,
    device: Device,
    options: Options,
    content: bytes,
    weight_files: Sequence[Path],
    plugin_hashes: Sequence[str],
) -> str:
    parts = {
        "model": hashlib.sha256(content).hexdigest(),
        "weights": [hash_file(path) for path in weight_files],
        "plugins": plugin_hashes,
        "options": options.for_building,
        "tf32_override": os.environ.get("NVIDIA_TF32_OVERRIDE"),
        "tensorrt": [runtime_name(trt), trt.__version__, _wheel_names(trt)],
        "cuda": device.runtime_version.partition(".")[0],
        "gpu": [device.name, device.compute_capability],
        "system": [platform.system(), platform.machine()],
        "opscope": __version__,  # opscope chooses the rest of the builder's settings.
    }
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
