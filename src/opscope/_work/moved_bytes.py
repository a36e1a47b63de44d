"""The bytes that a call must read and write."""

from opscope._work.call import Call


def moved_bytes_of(call: Call) -> int | None:
    return None
