"""Finds the files that hold an ONNX model's external weights.

This module parses the protobuf itself, because TensorRT's users may not have the `onnx` package.
"""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

from opscope._backends.model_file import ModelFile
from opscope._errors import OpscopeError

# For each message in onnx.proto that can contain a tensor: the numbers of the fields that lead to a
# tensor, and the message type of each field.
_FIELDS = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "external"},
}
_KEY, _VALUE = 1, 2
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("a number does not end")


def _sized_fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, at = _varint(message, at)
        elif wire_type == _SIZED:
            size, at = _varint(message, at)
            if at + size > len(message):
                raise ValueError("it is cut short")
            yield number, message[at : at + size]
            at += size
        elif wire_type in _FIXED_SIZES:
            at += _FIXED_SIZES[wire_type]
        else:
            raise ValueError("a field is of no known kind")


def _locations(content: bytes) -> Iterator[str]:
    waiting = [("model", memoryview(content))]
    while waiting:
        kind, message = waiting.pop()
        if kind == "external":
            entry = {number: bytes(field) for number, field in _sized_fields(message)}
            if entry.get(_KEY) == b"location":
                yield os.fsdecode(entry.get(_VALUE, b""))
        else:
            inner = _FIELDS[kind]
            waiting += [(inner[n], field) for n, field in _sized_fields(message) if n in inner]


def weight_files(model: ModelFile, content: bytes) -> list[Path]:
    try:
        locations = sorted(set(_locations(content)))
    except ValueError as error:
        raise OpscopeError(
            f"cannot load {model}: it is not valid ONNX, as {error}. Export or download it again"
        ) from error
    files = []
    for location in locations:
        refusal = f"cannot load {model}: it has weights in {location!r}"
        if isinstance(model.source, bytes):
            raise OpscopeError(f"{refusal}. Give the model's path, so that they can be found")
        if PurePath(location).is_absolute() or ".." in PurePath(location).parts:
            raise OpscopeError(f"{refusal}, outside its folder. Export it with them beside it")
        files.append(Path(model.source).parent / location)
        if not os.path.isfile(files[-1]):  # noqa: PTH113 (Path's can raise)
            raise OpscopeError(f"{refusal}, which is missing. Put that file beside the model")
    return files
