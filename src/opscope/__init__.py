"""A flight recorder for model inference."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from opscope._api.diff import Diff, diff
from opscope._api.explanation import Explanation
from opscope._api.load import load, load_all
from opscope._api.old_pickles import register_old_names as _register_old_names
from opscope._api.profile import Profile, merge
from opscope._capture.settings import Recording
from opscope._capture.tags import tag
from opscope._errors import OpscopeError
from opscope._patch import patch, unpatch
from opscope._profile.data import ModelInfo
from opscope._profile.history import Minute
from opscope._profile.operator import Operator
from opscope._profile.runs import Event, Run
from opscope._profile.stats import Stats
from opscope._profile.tensor_spec import TensorSpec
from opscope._session import Session, profiles
from opscope._version import __version__ as __version__

__all__ = [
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

_register_old_names()


def __getattr__(name: str) -> _typing.Any:
    # The public submodules import optional packages, so each submodule is imported on first use.
    if name.isidentifier() and not name.startswith("_") and _find_spec(f"{__name__}.{name}"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
