"""What the drop-in classes have in common."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from opscope._capture.capture import Capture, RecorderControls
from opscope._errors import OpscopeError

if TYPE_CHECKING:
    from opscope._api.profile import Profile

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Unrecorded:
    """Marks opscope's internal subclass of a runtime's class, which `patch` must leave alone."""


class Recorded:
    """The members that a drop-in class adds to the runtime's class."""

    _opscope_capture: Capture | None = None

    def _require_capture(self) -> Capture:
        if self._opscope_capture is None:
            raise OpscopeError("this object is not recorded, because its __init__ has not run")
        return self._opscope_capture

    def profile(self, since: int | None = None) -> "Profile":
        """Return a snapshot of what has been recorded. Recording continues.

        If `since` is a run's id, the profile's `runs` holds only the runs after that run.
        """
        return self._require_capture().profile(since)

    # A plain property would stop a user's subclass from setting its own `recorder` attribute.
    @cached_property
    def recorder(self) -> RecorderControls:
        """The recorder's controls: `pause()`, `resume()` and `clear()`."""
        return self._require_capture().controls


def overriding(stock: Callable[..., Any]) -> Callable[[_Method], _Method]:
    """Give a method the signature and docstring of `stock`, the runtime's method that it overrides.

    If the method has a `recording` parameter, that parameter is added to the signature.
    """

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
