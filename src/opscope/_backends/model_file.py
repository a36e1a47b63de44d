"""The model that the user gave, as a path or bytes. Its first bytes identify its format."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from opscope._capture.fingerprint import Model
from opscope._descriptors import BACKENDS, Backend, ModelFormat
from opscope._errors import OpscopeError, UsageError, reason_of
from opscope._inputs import listing
from opscope._interruptions import failures

_GIT_LFS_START = b"version https://git-lfs"


@dataclass(frozen=True)
class ModelFile:
    source: Model = field(repr=False)
    head: bytes

    def __str__(self) -> str:
        return "the model's bytes" if isinstance(self.source, bytes) else repr(self.source)

    @property
    def format(self) -> ModelFormat | None:
        """The format, or None if it is unknown. If several formats match, the longest mark wins."""
        matches = [
            (len(mark), each)
            for backend in BACKENDS.values()
            for each in backend.formats
            for mark in each.marks
            if self.head.startswith(mark, each.offset)
        ]
        return max(matches)[1] if matches else None

    def backend(self, asked: str | None) -> Backend:
        """Return the backend named `asked`, or the format's default backend if `asked` is None.

        Raise if that backend cannot load the format. A file of unknown format is accepted only when
        a backend is named.
        """
        if asked is not None and asked not in list(BACKENDS):
            raise UsageError(f"there is no backend {asked!r}: choose from {listing(BACKENDS)}")
        if self.format is None:
            if asked is None:
                raise OpscopeError(
                    f"cannot load {self}: it does not start as an ONNX, ORT or TFLite model does, "
                    "nor as a TensorRT engine. Check the file, or name a backend to try it with"
                )
            return BACKENDS[asked]
        fitting = [name for name, each in BACKENDS.items() if self.format in each.formats]
        if asked not in (None, *fitting):
            raise UsageError(
                f"{asked} cannot load {self}, which is in {self.format.name} format: "
                f"use {' or '.join(map(repr, fitting))}"
            )
        return BACKENDS[asked or fitting[0]]

    def content(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else Path(self.source).read_bytes()


def read_model(model: object) -> ModelFile:
    source: Model
    if isinstance(model, bytes | bytearray | memoryview):
        source = bytes(model)
        head = source[: len(_GIT_LFS_START)]
    elif isinstance(model, str | os.PathLike):
        try:
            # An absolute path, so that the model can be loaded again after a change of directory.
            source = str(Path(os.fsdecode(model)).absolute())
            with Path(source).open("rb") as file:
                head = file.read(len(_GIT_LFS_START))
                if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):  # It can be read only once.
                    source = head + file.read()
        except failures(OSError, ValueError) as error:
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
