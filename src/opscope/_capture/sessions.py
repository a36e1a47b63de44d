"""The registry of this process's sessions."""

from typing import Protocol

from opscope._capture.capture import Capture, Description
from opscope._native import ObjectTable, Recorder


class Watch(Protocol):
    def retire(self, recorder: Recorder, description: Description) -> None:
        """Take note of a session that has ended."""


_watches = ObjectTable()
_captures = ObjectTable()


def register(capture: Capture) -> Capture:
    _captures[capture] = capture.recorder, capture.description
    return capture


def live_captures() -> list[Capture]:
    return _captures.keys()


def add_watch(watch: Watch) -> None:
    """Tell `watch` of each session that ends, for as long as `watch` exists."""
    _watches[watch] = None
    _captures.on_free = _retire


def _retire(ended: tuple[Recorder, Description]) -> None:
    watches: list[Watch] = _watches.keys()
    for watch in watches:
        watch.retire(*ended)
