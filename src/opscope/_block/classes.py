"""Reads a snapshot's shape classes; see native/recorder/shape_classes.h."""

from collections.abc import Sequence
from itertools import islice

from opscope import _native
from opscope._profile.dimensions import Dimensions
from opscope._profile.runs import InputShapes
from opscope._profile.shape_classes import OTHER, label_of
from opscope._words import text_of


def names_in(text: bytes) -> list[str]:
    return [text_of(name) for name in text.split(_native.FIELD_SEPARATOR)[:-1]]


def class_labels(copy: "_native.Copy", declared: Dimensions) -> list[str]:
    """Return the label of each of the block's classes. Several classes may have the same label."""
    columns, texts = copy
    inputs, size = names_in(texts["input_names"]), _native.CLASS_SHAPE_BYTES
    described = texts["class.shapes"]
    labels = [
        label_of(declared, _shapes(described[at : at + size], inputs))
        for at in range(0, len(described), size)
    ]
    return labels + [OTHER] * (len(columns["class.count"]) - len(labels))


def _shapes(described: bytes, inputs: Sequence[str]) -> InputShapes:
    """Decode a class's shapes; see kClassShapeBytes in native/recorder/layout.h."""
    shapes, stream = {}, iter(described)
    while number := int.from_bytes(bytes(islice(stream, 2)), "little"):
        shape = tuple(1 << code >> 1 for code in islice(stream, next(stream, 0)))
        if number <= len(inputs):
            shapes[inputs[number - 1]] = shape
    return shapes
