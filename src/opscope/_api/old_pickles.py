"""Lets pickles that opscope 0.2.0 made be loaded.

Those pickles name private modules and hold private fields. Later pickles hold the saved form.
"""

from typing import Any

from opscope._api.diff import Diff, diff
from opscope._api.explanation import Explanation
from opscope._api.profile import Profile
from opscope._profile import runs
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow
from opscope._profile.model_info import ModelInfo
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
        fields["minutes"] = tuple(
            MinuteRow(row.number, row.latency, row.operator_calls, row.operator_ns)
            for row in fields["minutes"]
        )
        _become(self, Profile(ProfileData(**fields)))


class _OldDiff:
    def __setstate__(self, state: dict[str, Any]) -> None:
        _become(self, diff(state["before"], state["after"]))


_OLD_CLASSES = {
    "Profile": _OldProfile,
    "ModelInfo": ModelInfo,
    "Diff": _OldDiff,
    "Explanation": Explanation,
}
vars(runs)["RunTable"] = RunTable  # In 0.2.0 the class was in that module.


def old_class(name: str) -> type:
    if name not in _OLD_CLASSES:
        raise AttributeError(name)
    return _OLD_CLASSES[name]
