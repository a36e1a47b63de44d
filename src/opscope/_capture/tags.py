"""Labels for runs."""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from opscope._native import MAX_TAG_BYTES, TagLabel, current_tag

# The tags that this thread or task has entered, innermost last. They are not kept in the _Tag,
# because one _Tag may be entered twice, or by several tasks.
_entered: "ContextVar[tuple[_Tag, ...]]" = ContextVar("opscope.entered_tags", default=())


# This is a class, because the result of `contextmanager` can also be used as a decorator. On an
# `async def`, that decorator would silently tag no runs.
class _Tag:
    def __init__(self, label: TagLabel) -> None:
        self._label = label

    def __enter__(self) -> None:
        _entered.set((*_entered.get(), self))
        current_tag.set(self._label)

    def __exit__(self, *exception: object) -> None:
        # A framework may exit in another context than it entered, and generators exit in any order.
        tags = _entered.get()
        if self in tags:
            at = len(tags) - 1 - tags[::-1].index(self)
            _entered.set(tags := tags[:at] + tags[at + 1 :])
            current_tag.set(tags[-1]._label if tags else b"")


def tag(text: str) -> AbstractContextManager[None]:
    """Label the runs inside a `with` block, in this thread or asyncio task.

    If tags are nested, the innermost tag is used. Up to 64 bytes of UTF-8 are kept, and the text is
    cut at a character boundary.
    """
    return _Tag(TagLabel(_encoded(str(text))))


def _encoded(text: str) -> bytes:
    # This rough cut keeps enough, because a character takes at least one byte. The recorder makes
    # the exact cut.
    return text[:MAX_TAG_BYTES].encode(errors="backslashreplace")


def as_recorded(text: str) -> str:
    """Return the tag that a run gets when `text` is passed to `tag`."""
    return _encoded(text)[:MAX_TAG_BYTES].decode(errors="ignore")
