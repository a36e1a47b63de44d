"""Turns `--shape` and `--dim` into the shapes of a model's inputs, and describes those shapes."""

import argparse
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from opscope._cli.messages import print_message
from opscope._cli.numbers import whole_numbers
from opscope._errors import UsageError
from opscope._inputs import listing
from opscope._profile.dimensions import Dimensions
from opscope._profile.tensor_spec import TensorSpec, shape_text, shapes_text

Shape = tuple[int, ...]
GivenShapes = Sequence[tuple[str | None, Shape]]
"""The values of `--shape`. The name None stands for every input that has a free dimension."""

_MAX_LISTED = 8


def parse_shape(text: str) -> tuple[str | None, Shape]:
    name, _, sizes = text.rpartition("=")
    words = re.split("[,x]", sizes.strip("[]() "))
    if not all(word.strip().isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"must look like 1,16 or input_ids=1,16, not {text!r}")
    return name or None, tuple(map(int, words))


def parse_dimension(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"must look like sequence_length=16,128, not {text!r}")
    return name, whole_numbers(0, "a name with sizes from 0 up, as in batch=1,8")(sizes)


def combinations(dimensions: Sequence[tuple[str, tuple[int, ...]]]) -> list[dict[str, int]]:
    """Return each combination of the sizes that `--dim` gives. Without `--dim`, return `[{}]`."""
    names = [name for name, _ in dimensions]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"--dim names {repeated[0]!r} twice: give all its sizes in one --dim")
    products = itertools.product(*(sizes for _, sizes in dimensions))
    return [dict(zip(names, sizes, strict=True)) for sizes in products]


def shape_of(spec: TensorSpec, shapes: GivenShapes) -> Shape:
    """Return the shape that `--shape` gives to an input. Without one, a free dimension is 1."""
    given, declared = dict(shapes), spec.shape or ()
    shape = given.get(spec.name, given.get(None) if None in declared else None)
    return shape or tuple(1 if size is None else size for size in declared)


def with_sizes(
    model: str,
    specs: Sequence[TensorSpec],
    declared: Dimensions,
    shapes: GivenShapes,
    sizes: Mapping[str, int],
) -> GivenShapes:
    """Return `shapes`, with the free dimensions that `sizes` names set to those sizes.

    A free dimension is named as the model names it, or as `input[axis]`.
    """
    changed: dict[str | None, Shape] = {}
    usual_names, found = [], set()
    for spec in specs:
        shape = list(shape_of(spec, shapes))
        for axis, own_name in _free_axes(spec, declared):
            position = f"{spec.name}[{axis}]"
            usual_names.append(own_name or position)
            names = [name for name in sizes if name in (own_name, position)]
            if len(names) > 1:
                raise UsageError(f"--dim names one dimension of {model} twice: {listing(names)}")
            found.update(names)
            # A --shape with the wrong number of axes is left for the session to refuse.
            if names and len(shape) == len(spec.shape or ()):
                shape[axis] = sizes[names[0]]
                changed[spec.name] = tuple(shape)
    if unknown := [name for name in sizes if name not in found]:
        advice = f"use {listing(dict.fromkeys(usual_names))}" if usual_names else "it has none"
        raise UsageError(
            f"--dim names no free dimension of {model} with {listing(unknown)}: {advice}"
        )
    return list((dict(shapes) | changed).items())


def _free_axes(spec: TensorSpec, declared: Dimensions) -> Iterator[tuple[int, str | None]]:
    """Yield the position of each free dimension of an input, and its name if it has one."""
    names = dict(enumerate(declared.get(spec.name, ())))
    for axis, size in enumerate(spec.shape or ()):
        if size is None:
            name = names.get(axis)
            yield axis, name if isinstance(name, str) else None


def warn_of_replaced_shapes(models: Iterable[Sequence[TensorSpec]], shapes: GivenShapes) -> None:
    """Print each warning once. `models` has the inputs of each model."""
    for text in dict.fromkeys(text for specs in models for text in _replaced(specs, shapes)):
        print_message(f"warning: {text}")


def _replaced(specs: Sequence[TensorSpec], shapes: GivenShapes) -> Iterator[str]:
    """Yield a warning for each `--shape` that has no effect, because another replaces it."""
    last = dict(shapes)
    for name, shape in shapes:
        if shape != last[name]:
            yield (
                f"{_flag(name, last[name])} replaces {_flag(name, shape)}. "
                "To run several sizes, use --dim NAME=SIZE,SIZE"
            )
    free = [spec.name for spec in specs if None in (spec.shape or ())]
    if None in last and free and all(last.get(name, last[None]) != last[None] for name in free):
        named = " ".join(_flag(name, last[name]) for name in free)
        yield f"{named} replaces {_flag(None, last[None])}, which no other input takes"


def _flag(name: str | None, shape: Shape) -> str:
    return f"--shape {'' if name is None else name + '='}{','.join(map(str, shape))}"


def described(shapes: Mapping[str, Shape]) -> str:
    """Name each input's shape. If there are many inputs, those of one shape are listed once."""
    if len(shapes) <= _MAX_LISTED:
        return shapes_text(shapes.items()) or "no inputs"
    names_by_shape: dict[Shape, list[str]] = {}
    for name, shape in shapes.items():
        names_by_shape.setdefault(shape, []).append(name)
    return ", ".join(
        f"{first}{f' and {len(others):,} more' if others else ''} {shape_text(shape)}"
        for shape, (first, *others) in names_by_shape.items()
    )
