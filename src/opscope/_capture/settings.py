"""The recording settings. An argument overrides the environment, which overrides the default."""

import os
from dataclasses import dataclass, field
from typing import Any

from opscope import _native
from opscope._arguments import is_whole
from opscope._errors import UsageError
from opscope._log import logger

LEVELS = ("native", "builtin", "runs")
_RULES = _native.rules_of_settings()  # native/recorder/settings.cc has the limits and defaults.


@dataclass(frozen=True, kw_only=True)
class Recording:
    """How to record a session. An omitted value comes from `OPSCOPE_<NAME>`, or is the default.

    - `name` is the model's name in its profiles.
    - `buffer_events` is the size of the ring, in events.
    - `sample_every=N` times the operators in only one of every N runs.
    - `slow_runs` is how many slow runs are kept after the ring has overwritten them.
    - `capture` is "auto", or a level. It is an error if that level does not work.
    - `directory` is a recording folder. The recording is then a file in that folder, which other
      processes can read and which survives a crash.
    - `folder_bytes` is the most that the folder may take. By default it is a quarter of the
      folder's file system, up to 1 GiB.
    """

    name: str | None = None
    buffer_events: int | None = None
    sample_every: int | None = None
    slow_runs: int | None = None
    capture: str | None = None
    directory: str | os.PathLike[str] | None = None
    folder_bytes: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not _accepts(name, value):
                raise UsageError(f"Recording's {name} must be {_RULES[name][0]}, not {value!r}")


def _accepts(name: str, value: Any) -> bool:
    if counts := _RULES[name][1]:
        return is_whole(value) and int(value) in counts
    if name == "capture":
        return value in ("auto", *LEVELS)
    if name == "directory" and isinstance(value, os.PathLike):
        return bool(os.fspath(value) != "")
    return isinstance(value, str) and value != ""


@dataclass(frozen=True)
class Settings:
    """A Recording after the environment variables and the defaults have been applied."""

    name: str | None = None
    buffer_events: int = _RULES["buffer_events"][2]
    sample_every: int = _RULES["sample_every"][2]
    slow_runs: int = _RULES["slow_runs"][2]
    capture: str = "auto"
    directory: str | None = None
    folder_bytes: int = 0  # 0 stands for a share of the file system.
    # The level was asked for in code, so it is an error if that level does not work.
    level_is_required: bool = False
    disabled: bool = False
    # `sample_every` was not given, so a backend may use its own default.
    uses_default_sampling: bool = field(default=True, compare=False)


def require_recording(recording: object) -> None:
    if not isinstance(recording, Recording | None):
        raise UsageError(f"recording must be an opscope.Recording, not {recording!r}")


def resolve(recording: Recording | None) -> Settings:
    require_recording(recording)
    recording = recording or Recording()
    values: dict[str, Any] = {
        name: int(value) if _RULES[name][1] else os.fsdecode(value)
        for name, value in vars(recording).items()
        if value is not None
    }
    for name, (text, value) in _native.settings_in_environment().items():
        if value is not None:
            values.setdefault(name, value)
        elif name not in values:
            variable = f"OPSCOPE_{name.upper()}"
            logger.warning("%s is ignored: it must be %s, not %r", variable, _RULES[name][0], text)
    disabled = bool(values.pop("disable", False))
    return Settings(
        **values,
        uses_default_sampling="sample_every" not in values,
        level_is_required=recording.capture in LEVELS,
        disabled=disabled,
    )
