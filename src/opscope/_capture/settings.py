"""The recording settings. An argument overrides the environment, which overrides the default."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opscope._arguments import is_whole
from opscope._errors import UsageError, logger

LEVELS = ("native", "builtin", "runs")
MAX_BUFFER_EVENTS = 1 << 24
MAX_SAMPLE_EVERY = 1 << 31
MAX_SLOW_RUNS = 1024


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
    """

    name: str | None = None
    buffer_events: int | None = None
    sample_every: int | None = None
    slow_runs: int | None = None
    capture: str | None = None
    directory: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, rule in _RULES.items():
            value = getattr(self, name)
            if value is not None and not rule.accepts(value):
                raise UsageError(f"Recording's {name} must be {rule.wanted}, not {value!r}")


@dataclass(frozen=True)
class Settings:
    """A Recording after the environment variables and the defaults have been applied."""

    name: str | None = None
    buffer_events: int = 1 << 17
    sample_every: int = 1
    slow_runs: int = 32
    capture: str = "auto"
    directory: str | None = None
    # The level was asked for in code, so it is an error if that level does not work.
    level_is_required: bool = False
    disabled: bool = False
    # `sample_every` was not given, so a backend may use its own default.
    uses_default_sampling: bool = field(default=True, compare=False)


@dataclass(frozen=True)
class _Rule:
    wanted: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any] = str


def _count(least: int, most: int) -> _Rule:
    return _Rule(
        f"a whole number from {least} to {most:,}",
        lambda n: is_whole(n) and least <= n <= most,
        int,
    )


def _is_path(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fspath(path) != ""


_RULES = {
    "name": _Rule("a text that is not empty", lambda name: isinstance(name, str) and name != ""),
    "buffer_events": _count(1, MAX_BUFFER_EVENTS),
    "sample_every": _count(1, MAX_SAMPLE_EVERY),
    "slow_runs": _count(0, MAX_SLOW_RUNS),
    "directory": _Rule("a path", _is_path, os.fsdecode),
    "capture": _Rule("one of auto, " + ", ".join(LEVELS), ("auto", *LEVELS).__contains__),
}
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_DISABLE = _Rule("1 or 0", lambda on: on is not None, lambda text: _SWITCH.get(text.lower()))


def _from_environment(name: str, rule: _Rule) -> Any:
    variable = f"OPSCOPE_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    try:
        value = rule.parse(text)
        if rule.accepts(value):
            return value
    except ValueError:
        pass
    logger.warning("%s is ignored: it must be %s, not %r", variable, rule.wanted, text)
    return None


def require_recording(recording: object) -> None:
    if not isinstance(recording, Recording | None):
        raise UsageError(f"recording must be an opscope.Recording, not {recording!r}")


def resolve(recording: Recording | None) -> Settings:
    require_recording(recording)
    recording = recording or Recording()
    values = {}
    for name, rule in _RULES.items():
        given = getattr(recording, name)
        value = _from_environment(name, rule) if given is None else rule.parse(given)
        if value is not None:
            values[name] = value
    return Settings(
        **values,
        uses_default_sampling="sample_every" not in values,
        level_is_required=recording.capture in LEVELS,
        disabled=bool(_from_environment("disable", _DISABLE)),
    )
