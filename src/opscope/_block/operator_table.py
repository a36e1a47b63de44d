"""The block's table of operators, as native/recorder/operator_table.cc writes it."""

import functools
import struct
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from opscope._errors import DamagedFileError
from opscope._native import FIELD_SEPARATOR, MAX_FIELD_BYTES
from opscope._profile.columns import ABSENT, Column, present
from opscope._profile.counters import OperatorKey
from opscope._profile.limits import MAX_TENSOR_BYTES
from opscope._profile.operator import OperatorRow, TimedOn, unique_names
from opscope._profile.stats import Stats
from opscope._profile.tensor_spec import TensorSpec, dtype_named
from opscope._words import text_of
from opscope._work.call import Call, Tensor
from opscope._work.flops import flops_of
from opscope._work.moved_bytes import moved_bytes_of

_TENSOR_FIELDS = 5
_KEY_FIELDS = 3  # A description starts with the name, the type and the placement.


def _field(raw: bytes) -> str:
    """Decode a field. Cut it at the recorder's own limit, which a damaged file could exceed."""
    return text_of(raw[:MAX_FIELD_BYTES])


class _Role(IntEnum):
    """As in native/recorder/tensor_description.h."""

    INPUT, WEIGHT, PACKED_WEIGHT, OUTPUT, RESULT = range(5)


class _FirstCall(NamedTuple):
    call: Call
    inputs: tuple[TensorSpec, ...]  # Without the packed weights.


# Cached, because the workers of a service have the same operators.
@functools.lru_cache(maxsize=2048)
def _first_call(op_type: str, text: bytes) -> _FirstCall:
    fields = [_field(field) for field in text.split(FIELD_SEPARATOR)[:-1]]
    inputs: dict[int, Tensor] = {}
    outputs: dict[int, Tensor] = {}
    attributes: dict[str, str | tuple[int, ...]] = {}
    shown = []
    for at in range(0, len(fields), _TENSOR_FIELDS):
        name, dtype, sizes, scale_bits, numbers = fields[at : at + _TENSOR_FIELDS]
        shape = None if sizes == "none" else tuple(map(int, sizes.split()))
        if not numbers:
            attributes[name] = dtype or shape or ()
            continue
        zero_point, *rest = map(int, numbers.split())
        role, position, size = rest or (_Role.INPUT, len(inputs), ABSENT)
        if not ABSENT <= size < MAX_TENSOR_BYTES:
            raise ValueError("no tensor has that size")
        (scale,) = struct.unpack("f", struct.pack("I", int(scale_bits)))
        spec = TensorSpec(
            name,
            dtype_named(dtype),
            None if shape is None else tuple(map(present, shape)),
            (scale, zero_point) if scale else None,
        )
        is_weight = role in (_Role.WEIGHT, _Role.PACKED_WEIGHT)
        tensor = Tensor(spec, present(size), is_weight, role == _Role.RESULT)
        (outputs if role >= _Role.OUTPUT else inputs)[position] = tensor
        if role < _Role.PACKED_WEIGHT:
            shown.append(spec)
    return _FirstCall(Call(op_type, inputs, outputs, attributes), tuple(shown))


def _attribute_text(name: str, value: str | tuple[int, ...]) -> str:
    return f"{name}={value if isinstance(value, str) else ','.join(map(str, value))}"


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
        # A profile keeps this table. It must not keep the snapshot's events alive.
        self._columns = {k: v for k, v in columns.items() if k.startswith("operator.")}
        self._text = text
        self.parents: list[int] = columns["operator.parent"].tolist()
        self._descriptions = self._texts("description")
        self.keys = _keys(self._descriptions)
        self._first_calls: dict[int, _FirstCall] = {}

    def _texts(self, kind: str) -> tuple[bytes, ...]:
        starts = self._columns[f"operator.{kind}_at"]
        ends = starts + self._columns[f"operator.{kind}_bytes"]
        return tuple(map(self._text.__getitem__, map(slice, starts.tolist(), ends.tolist())))

    @functools.cached_property
    def _calls(self) -> list[bytes]:
        return list(map(bytes.__add__, self._texts("inputs"), self._texts("outputs")))

    def _first_call(self, op: int) -> _FirstCall:
        if op not in self._first_calls:
            try:
                self._first_calls[op] = _first_call(self.keys[op][1], self._calls[op])
            except (ValueError, struct.error) as error:
                message = "the recording's description of an input is unsound"
                raise DamagedFileError(message) from error
        return self._first_calls[op]

    def first_call(self, op: int) -> Call:
        return self._first_call(op).call

    def row(self, op: int, parent: int | None, time: Stats, timed_on: TimedOn) -> OperatorRow:
        name, op_type, placement = self.keys[op]
        sources = self._descriptions[op].split(FIELD_SEPARATOR)[_KEY_FIELDS:-1]
        call, inputs = self._first_call(op)
        return OperatorRow(
            name=name,
            index=present(int(self._columns["operator.index"][op])),
            op_type=op_type,
            placement=placement,
            timed_on=timed_on,
            inputs=inputs,
            sources=tuple(map(_field, sources)),
            parent=parent,
            time=time,
            outputs=tuple(tensor.spec for tensor in call.outputs.values()),
            output_bytes=call.output_bytes,
            flops=flops_of(call),
            moved_bytes=moved_bytes_of(call),
            weights=tuple(tensor.spec for tensor in call.inputs.values() if tensor.is_weight),
            attributes=tuple(map(_attribute_text, call.attributes, call.attributes.values())),
        )
