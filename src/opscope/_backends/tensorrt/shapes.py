"""The range of shapes that an engine is built for."""

import math
from typing import Any

from opscope._backends.tensorrt.options import Options, Shape, ShapeRange
from opscope._errors import UsageError
from opscope._inputs import listing
from opscope._profile.tensor_spec import shape_text
from opscope._words import counted


def _text(shape: Shape) -> str:
    return shape_text(tuple(None if size < 0 else size for size in shape))


def _filled(declared: Shape, sizes: Shape) -> ShapeRange:
    return ShapeRange(*(tuple(size if own < 0 else own for own in declared) for size in sizes))


def _range_of(name: str, declared: Shape, options: Options) -> ShapeRange:
    found = options.shapes.get(name) or options.shapes.get(None)
    if found is None and options.free_dimensions:
        found = _filled(declared, options.free_dimensions)
    if found is None:
        example = {name: list(_filled(declared, (1, 8, 32)))}
        raise UsageError(
            f"input {name!r} has shape {_text(declared)}, and TensorRT must know the smallest, the "
            f"usual and the largest that it will take. Give options={{'shapes': {example}}}, "
            "or {'free_dimensions': (1, 8, 32)} for all inputs"
        )
    for shape in found:
        if len(shape) != len(declared) or any(
            0 <= own != size for own, size in zip(declared, shape, strict=True)
        ):
            raise UsageError(
                f"input {name!r} has shape {_text(declared)}, which {shape} does not fit: "
                "only free dimensions may vary"
            )
    return found


def _values_of(name: str, count: int, options: Options) -> ShapeRange:
    found = options.shape_values.get(name) or options.shape_values.get(None)
    if found is None or len(found.least) != count:
        example = {name: [(size,) * count for size in (1, 8, 32)]}
        raise UsageError(
            f"input {name!r} decides a shape, so TensorRT must know the smallest, the usual and "
            f"the largest of its {counted(count, 'value')}. "
            f"Give options={{'shape_values': {example}}}"
        )
    return found


def add_profile(builder: Any, network: Any, config: Any, options: Options) -> None:
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    for option, given, names in (
        ("shapes", options.shapes, [tensor.name for tensor in inputs]),
        ("shape_values", options.shape_values, [t.name for t in inputs if t.is_shape_tensor]),
    ):
        if unknown := [name for name in given if name not in (None, *names)]:
            raise UsageError(
                f"the option {option!r} names {listing(unknown)}, "
                f"but the inputs that it can name are {listing(names)}"
            )
    profile = builder.create_optimization_profile()
    for tensor in inputs:
        declared = tuple(tensor.shape)
        if -1 in declared or tensor.name in options.shapes:
            profile.set_shape(tensor.name, *_range_of(tensor.name, declared, options))
        if tensor.is_shape_tensor:
            values = _values_of(tensor.name, math.prod(declared), options)
            profile.set_shape_input(tensor.name, *values)
    # If TensorRT rejects the profile, the build reports why.
    config.add_optimization_profile(profile)
