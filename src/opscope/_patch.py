"""`patch` and `unpatch`, which record the sessions that other people's code creates.

A runtime's class is not replaced, because other code may already refer to the class or derive from
it. Its methods are replaced instead; see _backends/wrapping.py.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from opscope._backends.modules import backend_module
from opscope._backends.wrapping import InPlace
from opscope._bootstrap._opscope_unrecorded import LINES, UnrecordedFinder, spec_that_calls
from opscope._capture.self_check import package_of
from opscope._capture.settings import Recording, require_recording
from opscope._descriptors import BACKENDS
from opscope._interruptions import failures
from opscope._log import logger

# Maps the name of a runtime's module to the class to patch in it and the backend that records it.
_TARGETS = {
    module: (class_name, backend)
    for backend in BACKENDS.values()
    for package in backend.packages
    for module, class_name in ((package.module, package.patched_class), *package.also_patched)
    if class_name
}

_patched: dict[type, InPlace] = {}  # By the runtime's class. A runtime may be imported again.
_recording: Recording | None = None


def patch(recording: Recording | None = None) -> None:
    """Record every session and interpreter that is created from now on, by whatever code.

    It works before or after a runtime is imported, and imports none. Calling it again only
    replaces `recording`.
    """
    global _recording
    require_recording(recording)
    _recording = recording
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _unrecorded.install()
    for wrapping in list(_patched.values()):
        wrapping.start(recording)
    for name in _TARGETS:
        # Skip a module that is not imported. Also skip an entry of `sys.modules` that is None,
        # another module or a mock.
        if getattr(sys.modules.get(name), "__name__", None) == name:
            # If another thread is still importing the module, `import_module` waits for it.
            _patch_module(importlib.import_module(name))


def unpatch() -> None:
    """Undo `patch`. Sessions that were created meanwhile go on recording."""
    if _finder in sys.meta_path:
        sys.meta_path.remove(_finder)
    _unrecorded.remove()
    for wrapping in list(_patched.values()):
        wrapping.stop()


def _patch_module(module: ModuleType) -> None:
    class_name, backend = _TARGETS[module.__name__]
    stock = getattr(module, class_name, None)
    if not isinstance(stock, type) or stock in _patched:
        return
    try:
        package_of(module)  # Cache it now, before the application can import another copy.
        # Import the backend now. While a session is being made, the import system would swallow a
        # TimeoutError that the application raises from a signal handler.
        wrapping = InPlace(module, backend_module(backend, "dropin").PLANS[class_name])
        _patched.setdefault(stock, wrapping).start(_recording)  # Two threads may get here at once.
    except failures(Exception) as error:
        logger.warning("%s is not recorded: %s", module.__name__, error)


def _patch_unless_undone(module: ModuleType) -> None:
    if _finder in sys.meta_path:
        _patch_module(module)


class _Finder:
    """An import hook that patches the runtimes that are imported after `patch` was called."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _TARGETS:
            return None
        return spec_that_calls(_patch_unless_undone, self, name, path, target)


_finder = _Finder()
_unrecorded = UnrecordedFinder(lambda subject: logger.warning("%s", LINES[subject]))
