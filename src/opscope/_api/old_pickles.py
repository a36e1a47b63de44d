"""Lets pickles that opscope 0.2.0 made be loaded.

Those pickles name private modules and hold private fields. Later pickles hold the saved form.
"""

import sys
from types import ModuleType
from typing import Any

from opscope._api.diff import Diff, diff
from opscope._api.explanation import Explanation
from opscope._api.profile import Profile
from opscope._profile import runs
from opscope._profile.data import ModelInfo, ProfileData
from opscope._profile.run_table import RunTable


def _become(old: object, new: Profile | Diff) -> None:
    """Pickle has already handed out `old`, so that object itself must turn into the new one."""
    vars(old).update(vars(new))
    old.__class__ = type(new)


class _OldProfile:
    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = {name.lstrip("_"): value for name, value in state.items()}
        for name in ("run_table", "slow_table", "usual_table"):
            columns = {key: value for key, value in vars(fields[name]).items() if key[0] != "_"}
            fields[name] = RunTable.of(**columns)
        _become(self, Profile(ProfileData(**fields)))


class _OldDiff:
    def __setstate__(self, state: dict[str, Any]) -> None:
        _become(self, diff(state["before"], state["after"]))


_OLD_MODULES: dict[str, dict[str, type]] = {
    "opscope._profile.profile": {"Profile": _OldProfile, "ModelInfo": ModelInfo},
    "opscope._formats.diff": {"Diff": _OldDiff},
    "opscope._formats.explanation": {"Explanation": Explanation},
}


def register_old_names() -> None:
    for name, classes in _OLD_MODULES.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(classes)
    vars(runs)["RunTable"] = RunTable
