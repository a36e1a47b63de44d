"""The block's table of operators, as native/recorder/operator_table.cc writes it."""

import functools
import struct
from collections.abc import Mapping

from opscope._errors import DamagedFileError
from opscope._native import FIELD_SEPARATOR, MAX_FIELD_BYTES
from opscope._profile.columns import Column, present
from opscope._profile.counters import OperatorKey
from opscope._profile.operator import OperatorRow, TimedOn, unique_names
from opscope._profile.stats import Stats
from opscope._profile.tensor_spec import TensorSpec, dtype_named
from opscope._words import text_of

_INPUT_FIELDS = 5
_KEY_FIELDS = 3  # A description starts with the name, the type and the placement.


def _field(raw: bytes) -> str:
    """Decode a field. Cut it at the recorder's own limit, which a damaged file could exceed."""
    return text_of(raw[:MAX_FIELD_BYTES])


def _input(fields: list[str]) -> TensorSpec:
    try:
        name, dtype, sizes, scale_bits, zero_point = fields
        (scale,) = struct.unpack("f", struct.pack("I", int(scale_bits)))
        shape = None if sizes == "none" else [int(size) for size in sizes.split()]
        quantization = (scale, int(zero_point)) if scale else None
    except (ValueError, struct.error) as error:
        raise DamagedFileError("the recording's description of an input is unsound") from error
    free_as_none = None if shape is None else tuple(map(present, shape))
    return TensorSpec(name, dtype_named(dtype), free_as_none, quantization)


# Cached, because a service's workers all have the same table, and a live view reads it repeatedly.
@functools.lru_cache(maxsize=8)
def _keys(descriptions: tuple[bytes, ...]) -> tuple[OperatorKey, ...]:
    fields = [
        tuple(map(_field, raw.split(FIELD_SEPARATOR, _KEY_FIELDS)[:_KEY_FIELDS]))
        for raw in descriptions
    ]
    if any(len(each) < _KEY_FIELDS for each in fields):
        raise DamagedFileError("the recording's description of an operator is unsound")
    # Make the names unique over the whole table, so that they do not depend on which operators ran.
    names = unique_names([name for name, _, _ in fields])
    return tuple((name, kind, place) for name, (_, kind, place) in zip(names, fields, strict=True))


class OperatorTable:
    """The operators, indexed by the recorder's ids. A parent has a lower id than its children."""

    def __init__(self, columns: Mapping[str, Column], text: bytes) -> None:
        self._columns = columns
        self._text = text
        self.parents: list[int] = columns["operator.parent"].tolist()
        self._descriptions = self._texts("description")
        self.keys = _keys(self._descriptions)

    def _texts(self, kind: str) -> tuple[bytes, ...]:
        starts = self._columns[f"operator.{kind}_at"]
        ends = starts + self._columns[f"operator.{kind}_bytes"]
        return tuple(map(self._text.__getitem__, map(slice, starts.tolist(), ends.tolist())))

    @functools.cached_property
    def _inputs(self) -> tuple[bytes, ...]:
        return self._texts("inputs")

    def row(self, op: int, parent: int | None, time: Stats, timed_on: TimedOn) -> OperatorRow:
        description, inputs = (
            [_field(field) for field in texts[op].split(FIELD_SEPARATOR)[:-1]]
            for texts in (self._descriptions, self._inputs)
        )
        name, op_type, placement = self.keys[op]
        return OperatorRow(
            name=name,
            index=present(int(self._columns["operator.index"][op])),
            op_type=op_type,
            placement=placement,
            timed_on=timed_on,
            inputs=tuple(
                _input(inputs[at : at + _INPUT_FIELDS])
                for at in range(0, len(inputs), _INPUT_FIELDS)
            ),
            sources=tuple(description[_KEY_FIELDS:]),
            parent=parent,
            time=time,
        )
