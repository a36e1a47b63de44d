"""The registry of this process's sessions."""

import itertools
import weakref
from typing import Protocol

from opscope._capture.capture import Capture, Description
from opscope._native import Recorder


class Watch(Protocol):
    def retire(self, recorder: Recorder, description: Description) -> None:
        """Take note of a session that has ended."""


watches: "weakref.WeakSet[Watch]" = weakref.WeakSet()
_numbers = itertools.count()
_captures: "weakref.WeakValueDictionary[int, Capture]" = weakref.WeakValueDictionary()


def register(capture: Capture) -> Capture:
    _captures[next(_numbers)] = capture
    weakref.finalize(capture, _retire, capture.recorder, capture.description).atexit = False
    return capture


def live_captures() -> list[Capture]:
    captures = (reference() for reference in _captures.valuerefs())
    return [capture for capture in captures if capture is not None]


def _retire(recorder: Recorder, description: Description) -> None:
    for watch in list(watches):
        watch.retire(recorder, description)
