"""A block is megabytes, so an input is a list of edits to a sound one. block.cc reads the same."""

import struct
from enum import IntEnum

EDIT = struct.Struct("BBHIQ")  # The kind, the array, the item, where to cut the file, the value.
_ARRAYS_AT = 24
_ENTRY = struct.Struct("40sIIQQ")
_MAX_FILLED = 4096


class Kind(IntEnum):
    SET = 0
    ADD = 1
    FILL = 2
    ENTRY = 3  # The array's sizes, offset or length, in the header.


def arrays(block):
    """Each one's name, item size, stride, offset and length."""
    (count,) = struct.unpack_from("Q", block, _ARRAYS_AT - 8)
    entries = _ENTRY.iter_unpack(block[_ARRAYS_AT : _ARRAYS_AT + count * _ENTRY.size])
    return [(name.rstrip(b"\0").decode(), *sizes) for name, *sizes in entries]


def edits(data):
    return list(EDIT.iter_unpack(data[: len(data) - len(data) % EDIT.size]))


def edited(sound, data):
    """Cuts are left to the native target, as nothing above it ever sees a file that is cut."""
    block, entries = bytearray(sound), arrays(sound)
    for kind, array, item, _, value in edits(data):
        kind, array = kind % len(Kind), array % len(entries)
        _, size, stride, offset, count = entries[array]
        if not count:
            continue
        places = [offset + item % count * stride]
        if kind == Kind.ADD:
            old = int.from_bytes(block[places[0] : places[0] + size], "little")
            value = old + (value + 128) % 256 - 128
        elif kind == Kind.FILL:
            places = range(offset, offset + min(count, _MAX_FILLED) * stride, stride)
        elif kind == Kind.ENTRY:
            places, size = [_ARRAYS_AT + array * _ENTRY.size + 40 + item % 3 * 8], 8
        content = (value % (1 << 8 * size)).to_bytes(size, "little")
        for at in places:
            block[at : at + size] = content
    return block
