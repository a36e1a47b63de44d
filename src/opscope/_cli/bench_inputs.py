"""The inputs that `opscope bench` runs a model on: generated from a seed, or read from a file."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opscope._cli.bench_shapes import GivenShapes, Shape, shape_of
from opscope._errors import UsageError, reason_of
from opscope._inputs import listing
from opscope._profile.tensor_spec import TensorSpec, shape_text

MAX_ELEMENTS = 1 << 28
_BARE = "arr_0"  # The name that numpy.savez gives to the first unnamed array.


def make_inputs(specs: Sequence[TensorSpec], shapes: GivenShapes, seed: int) -> dict[str, Any]:
    given = dict(shapes)
    names = [spec.name for spec in specs]
    if unknown := [name for name in given if name not in (None, *names)]:
        raise UsageError(f"--shape names no input with {listing(unknown)}: use {listing(names)}")
    if None in given and not any(None in (spec.shape or ()) for spec in specs):
        raise UsageError("--shape has no use here: no input of the model has a free dimension")
    random = np.random.default_rng(seed)
    feed = {}
    for spec in specs:
        if spec.shape is None or isinstance(spec.dtype, str):
            raise UsageError(
                f"input {spec.name!r} is a {spec.dtype}, which bench cannot make up: "
                "run the model through opscope.Session"
            )
        shape = shape_of(spec, shapes)
        if math.prod(max(size, 1) for size in shape) > MAX_ELEMENTS:
            raise UsageError(
                f"input {spec.name!r} of shape {shape_text(shape)} is past the limit of "
                f"{MAX_ELEMENTS:,} made-up elements: give a smaller --shape or --dim, or --inputs"
            )
        feed[spec.name] = np.asarray(_values(random, spec, spec.dtype, shape), spec.dtype)
    return feed


def _values(
    random: np.random.Generator, spec: TensorSpec, dtype: np.dtype[Any], shape: Shape
) -> Any:
    if dtype.kind == "O":
        return np.full(shape, "text", object)
    if dtype.kind in "fc":
        return random.random(shape, np.float32)
    if spec.quantization or dtype in (np.int8, np.uint8):
        return random.integers(
            np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True
        )
    # Other integers are mostly indices or masks. For those, only 0 and 1 are safe values.
    return random.integers(0, 2, shape, dtype)


def _read_arrays(path: str) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file))  # By default, NpzFile does not unpickle.
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(
            f"cannot read inputs from {path!r}: {reason_of(error)}. "
            "Save them with numpy.savez(file, name=array, ...)"
        ) from error


def read_inputs(path: str, specs: Sequence[TensorSpec]) -> dict[str, Any]:
    feed = _read_arrays(path)
    return {specs[0].name: feed[_BARE]} if len(specs) == 1 and list(feed) == [_BARE] else feed


def shapes_in(path: str) -> dict[str | None, Shape]:
    """Return the shapes of the arrays in an .npz file, in the form that `--shape` gives."""
    feed = _read_arrays(path)
    return {None if list(feed) == [_BARE] else name: np.shape(feed[name]) for name in feed}
