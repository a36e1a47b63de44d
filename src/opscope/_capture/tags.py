"""Labels for runs."""

from contextlib import AbstractContextManager

from opscope._native import MAX_TAG_BYTES, current_tag


# This is a class, because the result of `contextmanager` can also be used as a decorator. On an
# `async def`, that decorator would silently tag no runs.
class _Tag:
    def __init__(self, label: bytes) -> None:
        self._label = label

    def __enter__(self) -> None:
        self._outer = current_tag.get()
        current_tag.set(self._label)

    def __exit__(self, *exception: object) -> None:
        # `ContextVar.reset` would raise if a framework enters and exits in different contexts.
        current_tag.set(self._outer)


def tag(text: str) -> AbstractContextManager[None]:
    """Label the runs inside a `with` block, in this thread or asyncio task.

    If tags are nested, the innermost tag is used. Up to 64 bytes of UTF-8 are kept, and the text is
    cut at a character boundary.
    """
    return _Tag(_encoded(str(text)))


def _encoded(text: str) -> bytes:
    # This rough cut keeps enough, because a character takes at least one byte. The recorder makes
    # the exact cut.
    return text[:MAX_TAG_BYTES].encode(errors="backslashreplace")


def as_recorded(text: str) -> str:
    """Return the tag that a run gets when `text` is passed to `tag`."""
    return _encoded(text)[:MAX_TAG_BYTES].decode(errors="ignore")
