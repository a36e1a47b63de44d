"""JSON lists that are written an item at a time."""

from collections.abc import Iterable, Iterator

import msgspec


def json_items(items: Iterable[object], separator: bytes) -> Iterator[bytes]:
    """Yield the items as JSON, with `separator` between them. The caller writes the brackets."""
    before = b""
    for item in items:
        yield before + msgspec.json.encode(item)
        before = separator
