"""Unique names for the main graph's inputs and outputs. A model may omit or repeat names."""

from collections.abc import Iterable
from typing import Any


def by_name(interpreter: Any, tensors: Iterable[int], kind: str) -> dict[str, int]:
    details = interpreter._get_tensor_details
    return with_unique_names(((details(tensor, 0)["name"], tensor) for tensor in tensors), kind)


def with_unique_names(tensors: Iterable[tuple[str, int]], kind: str) -> dict[str, int]:
    named: dict[str, int] = {}
    for position, (given, tensor) in enumerate(tensors):
        name = given or f"{kind}_{position}"
        while name in named:
            name += f"_{position}"
        named[name] = int(tensor)
    return named
