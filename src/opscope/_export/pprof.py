"""Lifetime totals in pprof's format, which is a gzipped protocol buffer."""

import gzip
from collections.abc import Iterator

from opscope._export.models import Models
from opscope._export.stacks import Stack, stacks
from opscope._profile.operator import unique_names
from opscope._words import printable

# The protobuf field numbers from pprof's profile.proto. Only the fields that are written are here.
_FIELDS = {
    "Profile": {
        "sample_type": 1,
        "sample": 2,
        "mapping": 3,
        "location": 4,
        "function": 5,
        "string_table": 6,
        "comment": 13,
    },
    "ValueType": {"type": 1, "unit": 2},
    "Sample": {"location_id": 1, "value": 2, "label": 3},
    "Label": {"key": 1, "str": 2},
    "Mapping": {"id": 1, "filename": 5, "has_functions": 7},
    "Location": {"id": 1, "mapping_id": 2, "line": 4},
    "Line": {"function_id": 1},
    "Function": {"id": 1, "name": 2, "filename": 4},
}
_VARINT, _WITH_LENGTH = 0, 2


class _Strings(dict[str, int]):
    """pprof's string table. Calling it with a string returns the string's index.

    pprof prints strings without escaping them, so they are made printable here.
    """

    def __call__(self, text: str) -> int:
        return self.setdefault(printable(text), len(self))


def encode(models: Models, notes: list[str]) -> Iterator[bytes]:
    totals = stacks(models, notes)
    string = _Strings({"": 0})
    unit = "ticks" if models.time_unit == "ticks" else "nanoseconds"
    # pprof merges functions that have the same name, and an operator may have the same name as the
    # model. The list is reversed so that the model gets the suffix, and the operator keeps its
    # name.
    names = reversed(unique_names([printable(each.frame_name) for each in reversed(totals)]))
    functions = [
        # `system_name` is left out, so that pprof does not simplify the name as a C++ symbol.
        _message("Function", id=at, name=string(name), filename=string(_op_type(each)))
        for at, (each, name) in enumerate(zip(totals, names, strict=True), 1)
    ]
    content = _message(
        "Profile",
        sample_type=[
            _message("ValueType", type=string("calls"), unit=string("count")),
            _message("ValueType", type=string("time"), unit=string(unit)),
        ],
        sample=[_sample(each, string) for each in totals if not each.is_root],
        mapping=_message("Mapping", id=1, filename=string(models.name), has_functions=1),
        location=[
            _message("Location", id=at, mapping_id=1, line=_message("Line", function_id=at))
            for at in range(1, len(totals) + 1)
        ],
        function=functions,
        comment=[string(note) for note in notes],
        # Last, as the arguments above add strings.
        string_table=[text.encode() for text in string],
    )
    yield gzip.compress(content, mtime=0)  # One chunk, since the file holds each text only once.


def _op_type(stack: Stack) -> str:
    return (stack.operator.op_type or "") if stack.operator else stack.name


def _sample(stack: Stack, string: _Strings) -> bytes:
    texts = {
        key: getattr(stack.operator, key, None) for key in ("op_type", "placement", "timed_on")
    }
    labels = [
        _message("Label", key=string(key), str=string(value))
        for key, value in {**texts, "model": stack.model}.items()
        if value
    ]
    leaf_first = [frame + 1 for frame in reversed(stack.frames)]
    values = [stack.calls, stack.self_ns]
    return _message("Sample", location_id=leaf_first, value=values, label=labels)


def _message(kind: str, **fields: int | bytes | list[int] | list[bytes]) -> bytes:
    parts = []
    for name, values in fields.items():
        key = _FIELDS[kind][name] << 3
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(key | _VARINT), _varint(value)]
            else:
                parts += [_varint(key | _WITH_LENGTH), _varint(len(value)), value]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
