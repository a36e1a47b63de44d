"""Tells opscope's own failures from the application's exceptions.

An exception of the application can appear at any line of opscope's code. A signal handler can raise
one, as a time limit does, and another thread can plant one. Such an exception must reach the
application. So code that runs inside an application writes `except failures(Kind):`, and never
`except Kind:`.
"""

import signal
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import TypeVar

from opscope._descriptors import BACKENDS

_Error = TypeVar("_Error", bound=BaseException)

# The packages whose code opscope calls.
_CALLED = {"opscope", "numpy", "cuda", "opentelemetry", *sys.stdlib_module_names}
_CALLED |= {each.module.split(".")[0] for backend in BACKENDS.values() for each in backend.packages}
# The modules in those packages that are plugins of OpenTelemetry, or stand in for one.
_PLUGINS = ("opentelemetry.exporter", "unittest.mock")


def failures(*kinds: type[_Error]) -> tuple[type[_Error], ...]:
    """For an `except` clause. Return `kinds`, or nothing if the exception is the application's."""
    error = sys.exc_info()[1]
    return () if error is not None and is_interruption(error) else kinds


def imported(name: str) -> ModuleType:
    """Import a module. For one that is already imported, this runs no Python code.

    On Python 3.10, `importlib.import_module` always runs a finalizer, which can lose an exception.
    """
    __import__(name)
    return sys.modules[name]


def is_interruption(error: BaseException) -> bool:
    frames = list(_frames_of(error))
    is_in_called_code = bool(frames) and _is_called_code(frames[-1])
    return _has_signal_handler(frames) or (is_in_called_code and _is_planted(error))


def is_interruption_among_plugins(error: BaseException) -> bool:
    """Like `is_interruption`, for a call into OpenTelemetry.

    OpenTelemetry calls the application's samplers, processors and exporters. Those may raise
    anything, also from inside the standard library, as a socket does when it times out. So an
    exception counts as planted only if no such plugin was running.
    """
    frames = list(_frames_of(error))
    modules = [str(each.f_globals.get("__name__")) for each in frames]
    has_plugin = any(name.startswith(_PLUGINS) or not _is_called(name) for name in modules)
    return _has_signal_handler(frames) or (not has_plugin and _is_planted(error))


def _has_signal_handler(frames: list[FrameType]) -> bool:
    return any(_is_signal_handler(each) for each in frames if not _is_called_code(each))


def _is_planted(error: BaseException) -> bool:
    """A planted exception has no frame. It appears in code that never raises its class."""
    is_timeout = isinstance(error, TimeoutError) and error.errno is None
    return is_timeout or not _is_called(type(error).__module__)


def _frames_of(error: BaseException) -> Iterator[FrameType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry.tb_frame
        entry = entry.tb_next


def _is_signal_handler(frame: FrameType) -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    if any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers):
        return True
    # A handler may have removed itself. But Python passes a frame to every handler.
    groups = (each if type(each) is tuple else (each,) for each in frame.f_locals.values())
    return any(type(value) is FrameType for group in groups for value in group)


def _is_called_code(frame: FrameType) -> bool:
    return _is_called(frame.f_globals.get("__name__"))


def _is_called(module: object) -> bool:
    return str(module).split(".")[0] in _CALLED
