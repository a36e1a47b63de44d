"""The backend's options, checked before anything is loaded."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from opscope._arguments import is_whole
from opscope._errors import UsageError
from opscope._inputs import listing

PRECISIONS = ("fp16", "bf16")
_MAX_INTEGER = 2**63 - 1

Shape = tuple[int, ...]


class ShapeRange(NamedTuple):
    least: Shape
    usual: Shape  # The shape that the engine is tuned for (TensorRT's "opt" shape).
    most: Shape


@dataclass(frozen=True)
class Options:
    device: int = 0
    # The key None stands for every other input that has a free dimension.
    shapes: Mapping[str | None, ShapeRange] = field(default_factory=dict)
    # The smallest, usual and largest size of a free dimension that `shapes` does not cover.
    free_dimensions: Shape | None = None
    shape_values: Mapping[str | None, ShapeRange] = field(default_factory=dict)
    precision: str | None = None
    tf32: bool | None = None
    workspace_bytes: int | None = None
    optimization_level: int | None = None
    plugins: tuple[Path, ...] = ()
    allow_host_code: bool = False
    cache: Path | bool = True

    @property
    def for_building(self) -> dict[str, Any]:
        """The options that were given and that affect how an engine is built."""
        given = {
            "shapes": sorted(self.shapes.items(), key=repr) or None,
            "free_dimensions": self.free_dimensions,
            "shape_values": sorted(self.shape_values.items(), key=repr) or None,
            "precision": self.precision,
            "tf32": self.tf32,
            "workspace_bytes": self.workspace_bytes,
            "optimization_level": self.optimization_level,
        }
        return {key: value for key, value in given.items() if value is not None}


def _refused(key: str, wanted: str, value: object) -> UsageError:
    return UsageError(f"{key} must be {wanted}, not {value!r}")


def _whole(least: int, most: int, wanted: str) -> Callable[[str, Any], int]:
    def parse(key: str, value: Any) -> int:
        if not (is_whole(value) and least <= value <= most):
            raise _refused(key, wanted, value)
        return int(value)

    return parse


def _precision(key: str, value: Any) -> str:
    if not (isinstance(value, str) and value in PRECISIONS):
        raise _refused(key, f"one of {listing(PRECISIONS)}, or None for the model's own", value)
    return value


def _switch(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _refused(key, "True or False", value)
    return value


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _is_shape(value: Any) -> bool:
    return _is_list(value) and all(is_whole(size) and abs(size) <= _MAX_INTEGER for size in value)


def _range(label: str, value: Any) -> ShapeRange:
    shapes = [value] * 3 if _is_shape(value) else value
    if not (_is_list(shapes) and len(shapes) == 3 and all(map(_is_shape, shapes))):
        raise UsageError(
            f"{label} must be one shape, or the smallest, the usual and the largest, "
            f"such as [(1, 8), (1, 128), (4, 512)], not {value!r}"
        )
    found = ShapeRange(*(tuple(map(int, shape)) for shape in shapes))
    if len(set(map(len, found))) > 1 or any(
        not least <= usual <= most for least, usual, most in zip(*found, strict=True)
    ):
        raise UsageError(
            f"{label} must be of one rank, and go from the smallest to the largest "
            f"in every dimension, which {value!r} does not"
        )
    return found


def _ranges(key: str, value: Any) -> dict[str | None, ShapeRange]:
    if not (isinstance(value, Mapping) and all(isinstance(name, str | None) for name in value)):
        raise _refused(key, "a mapping of an input's name to its range", value)
    return {name: _range(f"{key}[{name!r}]", shapes) for name, shapes in value.items()}


def _shapes(key: str, value: Any) -> dict[str | None, ShapeRange]:
    ranges = _ranges(key, value)
    if any(size < 0 for found in ranges.values() for size in found.least):
        raise _refused(key, "of sizes from 0 up", value)
    return ranges


def _sizes(key: str, value: Any) -> Shape:
    sizes = [value] * 3 if is_whole(value) else value
    if not (_is_shape(sizes) and len(sizes) == 3 and 0 <= sizes[0] <= sizes[1] <= sizes[2]):
        raise _refused(key, "one size, or the smallest, the usual and the largest", value)
    return tuple(map(int, sizes))


def _is_path(value: Any) -> bool:
    return (
        isinstance(value, str | os.PathLike)
        and bool(os.fspath(value))
        and "\0" not in os.fsdecode(value)
    )


def _plugins(key: str, value: Any) -> tuple[Path, ...]:
    if not (_is_list(value) and all(map(_is_path, value))):
        raise _refused(key, "a list of paths of shared libraries", value)
    paths = tuple(Path(os.fsdecode(path)).absolute() for path in value)
    for path in paths:
        if not os.path.isfile(path):  # noqa: PTH113 (Path's can raise)
            raise UsageError(f"the plugin library {str(path)!r} is not a file. Check the path")
    return paths


def _cache(key: str, value: Any) -> Path | bool:
    if isinstance(value, bool):
        return value
    if not _is_path(value):
        raise _refused(key, "a folder's path, or False for no cache", value)
    return Path(os.path.expanduser(os.fsdecode(value))).absolute()  # noqa: PTH111


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "device": _whole(0, 2**31 - 1, "a GPU's number, from 0 up"),
    "shapes": _shapes,
    "free_dimensions": _sizes,
    "shape_values": _ranges,
    "precision": _precision,
    "tf32": _switch,
    "workspace_bytes": _whole(0, _MAX_INTEGER, "a whole number of bytes"),
    "optimization_level": _whole(0, 5, "a whole number from 0 to 5"),
    "plugins": _plugins,
    "allow_host_code": _switch,
    "cache": _cache,
}
OPTIONS = tuple(_PARSERS)


def parse_options(given: Mapping[str, Any]) -> Options:
    """Check the options. Every key must be in OPTIONS. A value of None means the default."""
    return Options(
        **{key: _PARSERS[key](key, value) for key, value in given.items() if value is not None}
    )
