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
_CALLED = {"opscope", "numpy", "cuda", *sys.stdlib_module_names}
_CALLED |= {each.module.split(".")[0] for backend in BACKENDS.values() for each in backend.packages}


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
    if any(_is_signal_handler(each) for each in frames if not _is_called_code(each)):
        return True
    # A planted exception has no frame of its own. It appears in code that does not raise its class.
    if not frames or not _is_called_code(frames[-1]):
        return False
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
