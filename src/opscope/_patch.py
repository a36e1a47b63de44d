"""`patch` and `unpatch`, which record the sessions that other people's code creates.

A runtime's class is not replaced, because other code may already refer to the class or derive from
it. Instead, the class's `__init__` is wrapped. The wrapper changes the new object's `__class__` to
our recording subclass, which is in the backend's `dropin` module.
"""

import copyreg
import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opscope._backends.modules import backend_module
from opscope._backends.subclassing import Recorded, Unrecorded
from opscope._capture.settings import Recording, require_recording
from opscope._descriptors import BACKENDS
from opscope._log import logger

# Maps the name of a runtime's module to the class to patch in it and the backend that records it.
_TARGETS = {
    package.module: (package.patched_class, backend)
    for backend in BACKENDS.values()
    for package in backend.packages
    if package.patched_class
}

_our_inits: dict[Any, Any] = {}  # Maps each patched class to the `__init__` that we put in it.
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
    while _our_inits:
        stock, init = _our_inits.popitem()
        # If another library has wrapped our `__init__`, ours stays in place but records nothing.
        if stock.__init__ is init:
            stock.__init__ = init.__wrapped__


def _patch_module(module: ModuleType) -> None:
    class_name, backend = _TARGETS[module.__name__]
    stock = getattr(module, class_name, None)
    if stock is None or stock in _our_inits:
        return
    stock_init = stock.__init__

    @functools.wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if _our_inits.get(stock) is init and not isinstance(self, Recorded | Unrecorded):
            try:
                recorded = backend_module(backend, "dropin").recorded_class(module)
                own: Any = type(self)
                self.__class__ = recorded if own is stock else _with_recording_base(own, recorded)
            except Exception as error:
                logger.warning("a %s is not recorded: %s", type(self).__name__, error)
            else:
                recorded.__init__(self, *args, **{"recording": _recording, **kwargs})
                return
        stock_init(self, *args, **kwargs)

    if _our_inits.setdefault(stock, init) is init:  # Two threads may get here at once.
        stock.__init__ = init


@functools.cache
def _with_recording_base(theirs: Any, recorded: type) -> Any:
    """Return a class that puts our class between a user's subclass and the runtime's class."""

    def reduce_as_theirs(self: Any, protocol: int) -> Any:
        # Pickle finds a class by its name, and that name leads to the user's class. So the object
        # must be pickled as an instance of the user's class.
        make, arguments, *rest = theirs.__reduce_ex__(self, protocol)
        if make is copyreg.__newobj__:  # type: ignore[attr-defined]
            make, arguments = object.__new__, arguments[:1]
        make, *arguments = (theirs if part is mixed else part for part in (make, *arguments))
        return make, tuple(arguments), *rest

    names = {"__module__": theirs.__module__, "__qualname__": theirs.__qualname__}
    mixed = type(theirs)(
        theirs.__name__, (theirs, recorded), names | {"__reduce_ex__": reduce_as_theirs}
    )
    return mixed


class _PatchingLoader:
    """Wraps a module's loader, in order to patch the module right after it has been executed."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        if _finder in sys.meta_path:
            _patch_module(module)


class _Finder:
    """An import hook that patches the runtimes that are imported after `patch` was called."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _TARGETS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = _PatchingLoader(spec)  # type: ignore[assignment]
                return spec
        return None


_finder = _Finder()
