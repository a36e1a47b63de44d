"""Labels for runs."""

from contextlib import AbstractContextManager

from opscope._native import MAX_TAG_BYTES, current_tag


# Not through `contextmanager`, which is also a decorator, and would tag nothing of an `async def`.
class _Tag:
    def __init__(self, label: bytes) -> None:
        self._label = label

    def __enter__(self) -> None:
        self._outer = current_tag.get()
        current_tag.set(self._label)

    def __exit__(self, *exception: object) -> None:
        # Not `reset`, which raises where a framework enters and leaves in different contexts.
        current_tag.set(self._outer)


def tag(text: str) -> AbstractContextManager[None]:
    """Label the runs inside a `with` block, in this thread or asyncio task. The innermost wins.

    Up to 64 bytes of UTF-8 are kept, cut at a character.
    """
    return _Tag(_encoded(str(text)))


def _encoded(text: str) -> bytes:
    # A character has at least one byte. The recorder makes the exact cut.
    return text[:MAX_TAG_BYTES].encode(errors="backslashreplace")


def as_recorded(text: str) -> str:
    """The tag that a run has when `text` was given to `tag`."""
    return _encoded(text)[:MAX_TAG_BYTES].decode(errors="ignore")
