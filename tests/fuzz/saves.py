"""A save as one JSON document, which the fuzzer can change without breaking its compression."""

import json
import struct
import zlib

import numpy as np

from opscope._saves import arrays, layout

_ARRAYS = {"events": 4, "periods": 10, "arrays": 10}  # How many arrays each kind of section has.


def opened(file):
    """Each place of a section is replaced by {"json": ...} or {"numbers": ...}."""

    def section(place, key):
        content = zlib.decompress(file[place[0] : sum(place)])
        if key in _ARRAYS:
            return {"numbers": [each.tolist() for each in arrays.unpack(content, _ARRAYS[key])]}
        value = json.loads(content)
        return {"json": value if key in ("totals", "runs") else walk(value)}

    def walk(value, key=None):
        if key == "entries":
            return [section(each, None) for each in value]
        if key in (*_ARRAYS, "totals", "runs") and isinstance(value, list):
            return section(value, key)
        if isinstance(value, dict):
            return {name: walk(each, name) for name, each in value.items()}
        return list(map(walk, value)) if isinstance(value, list) else value

    index = layout.FOOTER.unpack(file[-layout.FOOTER.size :])[:2]
    return json.dumps(section(index, None), separators=(",", ":")).encode()


def closed(document):
    """The inverse of `opened`. Anything else is taken as the bytes that follow the header."""
    file = bytearray(layout.HEADER.pack(layout.MAGIC, layout.MAJOR_VERSION, 0))

    def add(content):
        file.extend(packed := zlib.compress(content, 1))
        return [len(file) - len(packed), len(packed)]

    def walk(value):
        match value:
            case {"json": inner}:
                return add(json.dumps(walk(inner)).encode())
            case {"numbers": inner}:
                return add(arrays.pack([np.array(each, np.int64) for each in inner]))
            case dict():
                return {name: walk(each) for name, each in value.items()}
            case list():
                return list(map(walk, value))
        return value

    try:
        index = walk(json.loads(document))
        return bytes(file) + layout.FOOTER.pack(*index, layout.END)
    except (ValueError, TypeError, OverflowError, RecursionError, struct.error):
        return bytes(file) + document + layout.END
