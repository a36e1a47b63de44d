"""Starts recording at the best level of capture that works, and notes the reason for that level.

The levels, best first, are `native`, `builtin` and `runs`. A backend calls `start_capture` with an
`Attempt` for each level above `runs` that it offers. On a backend with hooks, an attempt runs the
self-check (self_check.py), allocates a recorder, and attaches the hook to the model.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from opscope import _native
from opscope._capture.capture import Capture, SessionInfo
from opscope._capture.machine import describe_machine, watch_throttling
from opscope._capture.sessions import register
from opscope._capture.settings import LEVELS, Settings
from opscope._descriptors import Backend
from opscope._errors import OpscopeError
from opscope._interruptions import failures
from opscope._log import logger
from opscope._native import Recorder
from opscope._profile.model_info import ModelInfo

Attempt = Callable[[], Recorder]
"""Starts recording at one level and returns the recorder, or raises."""

ASKED_FOR = "it was asked for"
NO_HOOKS = "this build of opscope has no hooks"
NO_OPERATORS = _native.estimated_size(0, has_loops=False)
REPORTED = "the runtime reports its operators' times"


def allocate(backend: Backend, settings: Settings, model: "_native.ModelSize") -> Recorder:
    try:
        return Recorder.allocate(
            model,
            settings.buffer_events,
            settings.sample_every,
            settings.slow_runs,
            backend.timing_slows_runs,
        )
    except failures(MemoryError):
        raise MemoryError(
            f"there is not enough memory for a ring of {settings.buffer_events:,} events"
        ) from None


def levels_to_try(backend: Backend, settings: Settings, offered: Iterable[str]) -> list[str]:
    """Return the `offered` levels that the settings allow, in the order in which to try them."""
    if (
        settings.disabled
        or settings.capture == "runs"
        or (backend.needs_hooks and not _native.HAS_HOOKS)
    ):
        return []
    if settings.level_is_required:
        return [level for level in offered if level == settings.capture]
    return sorted(offered, key=lambda level: (level != settings.capture, LEVELS.index(level)))


def cause_of(error: Exception) -> str:
    if isinstance(error, MemoryError) and str(error) in ("", "std::bad_alloc"):
        return "there is not enough memory"
    return " ".join(str(error).split()) or type(error).__name__


class LevelChoice(NamedTuple):
    level: str
    reason: str
    recorder: Recorder
    is_fallback: bool = False  # True if a better level was wanted but did not work.


def choose_level(
    backend: Backend, settings: Settings, hooked: Mapping[str, Attempt]
) -> LevelChoice:
    """Try each allowed level in turn, and return the first level that works.

    `hooked` has an Attempt for each level above `runs` that the backend offers. If no level works,
    the result has the level `off`.
    """
    if settings.disabled:
        return LevelChoice("off", "OPSCOPE_DISABLE is set", Recorder())

    attempts = {level: hooked[level] for level in levels_to_try(backend, settings, hooked)}
    reasons = []
    if settings.capture not in ("auto", "runs", *attempts):
        why = (
            f"{backend.name} has no such level"
            if _native.HAS_HOOKS or not backend.needs_hooks
            else NO_HOOKS
        )
        reasons.append(f"{settings.capture} cannot be had: {why}")
    if not settings.level_is_required or settings.capture == "runs":
        # This level times no operators, so there is nothing to sample.
        attempts["runs"] = lambda: allocate(
            backend, replace(settings, sample_every=1), NO_OPERATORS
        )

    for level, attempt in attempts.items():
        try:
            recorder = attempt()
        except failures(Exception) as error:
            reasons.append(f"{level} cannot be had: {cause_of(error)}")
            continue
        if reasons:
            return LevelChoice(level, "; ".join(reasons), recorder, is_fallback=True)
        if level == settings.capture:
            return LevelChoice(level, ASKED_FOR, recorder)
        if not backend.needs_hooks:
            return LevelChoice(level, REPORTED, recorder)
        return LevelChoice(
            level, NO_HOOKS if level == "runs" else "the self-check passed", recorder
        )
    return LevelChoice("off", "; ".join(reasons), Recorder(), is_fallback=True)


def start_capture(
    session_info: SessionInfo, settings: Settings, hooked: Mapping[str, Attempt]
) -> Capture:
    """Start recording, and return the session's Capture.

    Raise if the level was asked for in code and does not work. In every other case, a level that
    does not work causes only a warning.
    """
    choice = choose_level(session_info.backend, settings, hooked)
    if choice.is_fallback and settings.level_is_required:
        raise OpscopeError(f'{choice.reason}. Use capture="auto" to take the best level that can')
    if choice.is_fallback:
        logger.warning(
            "%r is recorded at level %r, as %s",
            session_info.model.name,
            choice.level,
            choice.reason,
        )
    if choice.level in ("runs", "off"):
        settings = replace(settings, sample_every=1)
    machine = describe_machine()
    watch_throttling()
    return register(
        Capture(session_info, machine, settings, choice.recorder, choice.level, choice.reason)
    )


def capture_nothing(backend: Backend, settings: Settings, error: Exception) -> Capture:
    """Return a Capture that records nothing, after an error outside any level's attempt.

    The session then still works. But if the level was asked for in code, raise instead.
    """
    if settings.level_is_required and isinstance(error, OpscopeError):
        raise error
    reason = f"recording could not start: {cause_of(error)}"
    if settings.level_is_required:
        raise OpscopeError(f'{reason}. Use capture="auto" to run without it') from error
    session_info = SessionInfo(ModelInfo(settings.name or "model", "unknown"), backend)
    logger.warning("a session of %s is not recorded, as %s", backend.name, reason)
    return register(Capture(session_info, {}, Settings(), Recorder(), "off", reason))
