"""A flight recorder for model inference."""

import importlib as _importlib
import sys as _sys

from opscope._version import __version__ as __version__

# Each name is imported on first use, so a process that only records loads none of the code that
# reads recordings. Type checkers take the imports below as true.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from opscope._api.advice import Advice
    from opscope._api.diff import Diff, diff
    from opscope._api.explanation import Explanation
    from opscope._api.load import load, load_all
    from opscope._api.profile import Profile, merge
    from opscope._capture.settings import Recording
    from opscope._capture.tags import tag
    from opscope._errors import OpscopeError
    from opscope._patch import patch, unpatch
    from opscope._profile.history import Minute
    from opscope._profile.model_info import ModelInfo
    from opscope._profile.operator import Operator
    from opscope._profile.runs import Event, Run
    from opscope._profile.shape_classes import ShapeClass
    from opscope._profile.stats import Stats
    from opscope._profile.tensor_spec import TensorSpec
    from opscope._session import Session, profiles
del TYPE_CHECKING

_HOMES = {
    "Advice": "_api.advice",
    "Diff": "_api.diff",
    "diff": "_api.diff",
    "Explanation": "_api.explanation",
    "load": "_api.load",
    "load_all": "_api.load",
    "Profile": "_api.profile",
    "merge": "_api.profile",
    "Recording": "_capture.settings",
    "tag": "_capture.tags",
    "OpscopeError": "_errors",
    "patch": "_patch",
    "unpatch": "_patch",
    "ModelInfo": "_profile.model_info",
    "Minute": "_profile.history",
    "Operator": "_profile.operator",
    "Event": "_profile.runs",
    "Run": "_profile.runs",
    "ShapeClass": "_profile.shape_classes",
    "Stats": "_profile.stats",
    "TensorSpec": "_profile.tensor_spec",
    "Session": "_session",
    "profiles": "_session",
}

__all__ = [
    "Advice",
    "Diff",
    "Event",
    "Explanation",
    "Minute",
    "ModelInfo",
    "Operator",
    "OpscopeError",
    "Profile",
    "Recording",
    "Run",
    "Session",
    "ShapeClass",
    "Stats",
    "TensorSpec",
    "diff",
    "load",
    "load_all",
    "merge",
    "patch",
    "profiles",
    "tag",
    "unpatch",
]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        value = getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals().setdefault(name, value)
    from importlib.util import find_spec

    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _old_class(name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(name)
    return _importlib.import_module(f"{__name__}._api.old_pickles").old_class(name)


# The pickles of opscope 0.2.0 name these modules.
for _old_name in ("_profile.profile", "_formats.diff", "_formats.explanation"):
    _module = _sys.modules[f"{__name__}.{_old_name}"] = type(_sys)(f"{__name__}.{_old_name}")
    vars(_module)["__getattr__"] = _old_class
