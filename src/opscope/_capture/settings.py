"""How a session is recorded: an argument beats the environment, which beats the default."""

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
    """How to record a session. What is left out comes from `OPSCOPE_<NAME>`, or is the default.

    `name` is the model's in its profiles. `buffer_events` is the size of the ring. Operators are
    timed in one run of `sample_every`. Up to `slow_runs` runs are kept after the ring has
    overwritten them. `capture` is "auto", or the level to insist on. With a `directory`, the
    recording is a file there, which other processes can read and which outlives a crash.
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
    """A Recording with nothing left open."""

    name: str | None = None
    buffer_events: int = 1 << 17
    sample_every: int = 1
    slow_runs: int = 32
    capture: str = "auto"
    directory: str | None = None
    insists: bool = False  # The level was asked for in code, so not getting it is an error.
    disabled: bool = False
    # `sample_every` was not given, so a backend may take a default of its own.
    samples_by_default: bool = field(default=True, compare=False)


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
        samples_by_default="sample_every" not in values,
        insists=recording.capture in LEVELS,
        disabled=bool(_from_environment("disable", _DISABLE)),
    )
