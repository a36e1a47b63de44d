"""What the drop-in classes have in common."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from opscope._api.profile import Profile
from opscope._capture.capture import Capture, RecorderControls
from opscope._errors import OpscopeError

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Unrecorded:
    """Marks a subclass of a runtime's class as one of ours that `patch` must leave alone."""


class Recorded:
    """The names that a drop-in class adds to the runtime's."""

    _opscope_capture: Capture | None = None

    def _require_capture(self) -> Capture:
        if self._opscope_capture is None:
            raise OpscopeError("this object is not recorded, because its __init__ has not run")
        return self._opscope_capture

    def profile(self, since: int | None = None) -> Profile:
        """A snapshot; recording goes on. With a run's id, `runs` holds only later ones."""
        return Profile(self._require_capture().snapshot(since))

    # Not a property, which would keep a user's subclass from having a `recorder` of its own.
    @cached_property
    def recorder(self) -> RecorderControls:
        """Has `pause()`, `resume()` and `clear()`."""
        return self._require_capture().controls


def overriding(stock: Callable[..., Any]) -> Callable[[_Method], _Method]:
    """Give a method the signature and documentation of the one that it overrides."""

    def decorate(method: _Method) -> _Method:
        signature = inspect.signature(stock)
        if "recording" in inspect.signature(method).parameters:
            recording = inspect.Parameter("recording", inspect.Parameter.KEYWORD_ONLY, default=None)
            parameters = sorted([*signature.parameters.values(), recording], key=lambda p: p.kind)
            signature = signature.replace(parameters=parameters)
        method.__signature__ = signature  # type: ignore[attr-defined]
        method.__doc__ = stock.__doc__
        return method

    return decorate
