"""A model as it was given, and its format as its first bytes tell it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from opscope._capture.fingerprint import Model
from opscope._errors import OpscopeError, UsageError, reason_of

_FLATBUFFER_FORMATS = {b"TFL3": "TFLite", b"ORTM": "ORT"}
ENGINE = "TensorRT engine"
# TensorRT's, that of TensorRT-RTX and of version-compatible engines, and that of old versions.
_ENGINE_STARTS = (b"ftrt", b"vtrt", b"ptrt")
# The first is the default.
_BACKENDS_OF = {
    "TFLite": ("tflite", "tflite-micro"),
    "ORT": ("onnxruntime",),
    "ONNX": ("onnxruntime", "tensorrt"),
    ENGINE: ("tensorrt",),
}
# Protobuf has no mark of its own, but writers put ONNX's first field, its version, first.
_ONNX_START = b"\x08"
_GIT_LFS_START = b"version https://git-lfs"


@dataclass(frozen=True)
class ModelFile:
    source: Model = field(repr=False)
    head: bytes

    def __str__(self) -> str:
        return "the model's bytes" if isinstance(self.source, bytes) else repr(self.source)

    @property
    def format(self) -> str | None:
        if self.head.startswith(_ENGINE_STARTS):
            return ENGINE
        guess = "ONNX" if self.head.startswith(_ONNX_START) else None
        return _FLATBUFFER_FORMATS.get(self.head[4:8], guess)

    def backend(self, asked: str | None) -> str:
        if self.format is None:
            if asked is None:
                raise OpscopeError(
                    f"cannot load {self}: it does not start as an ONNX, ORT or TFLite model does, "
                    "nor as a TensorRT engine. Check the file, or name a backend to try it with"
                )
            return asked
        fitting = _BACKENDS_OF[self.format]
        if asked not in (None, *fitting):
            raise UsageError(
                f"{asked} cannot load {self}, which is in {self.format} format: "
                f"use {' or '.join(map(repr, fitting))}"
            )
        return asked or fitting[0]

    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else Path(self.source).read_bytes()


def read_model(model: object) -> ModelFile:
    source: Model
    if isinstance(model, bytes | bytearray | memoryview):
        source = bytes(model)
        head = source[: len(_GIT_LFS_START)]
    elif isinstance(model, str | os.PathLike):
        try:
            # Absolute, so that it can be loaded again after a change of directory.
            source = str(Path(os.fsdecode(model)).absolute())
            with Path(source).open("rb") as file:
                head = file.read(len(_GIT_LFS_START))
        except (OSError, ValueError) as error:
            raise OpscopeError(
                f"cannot read the model {os.fsdecode(model)!r}: {reason_of(error)}. Check the path"
            ) from error
    else:
        raise UsageError(f"model must be a path or bytes, not {type(model).__name__}")

    found = ModelFile(source, head)
    if not head:
        raise OpscopeError(f"cannot load {found}: it is empty. Export or download it again")
    if head == _GIT_LFS_START:
        raise OpscopeError(f"cannot load {found}: it is a Git LFS pointer. Run `git lfs pull`")
    return found
