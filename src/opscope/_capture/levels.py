"""Takes the best level of capture that can be had, and says why."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from opscope import _native
from opscope._capture.capture import Capture, Subject
from opscope._capture.machine import describe_machine
from opscope._capture.settings import LEVELS, Settings
from opscope._errors import OpscopeError, logger
from opscope._native import Recorder
from opscope._profile.data import ModelInfo

Attempt = Callable[[], Recorder]
"""Starts recording at one level, or raises."""

ASKED_FOR = "it was asked for"
NO_HOOKS = "this build of opscope has no hooks"
REPORTED = "the runtime reports its operators' times"


def allocate(settings: Settings, operators: int, timing_is_costly: bool = False) -> Recorder:
    # With room to spare, for the other operators that a rebuilt or re-delegated graph can have.
    capacity = 2 * operators + 64
    try:
        return Recorder.allocate(
            capacity,
            settings.buffer_events,
            settings.sample_every,
            settings.slow_runs,
            timing_is_costly,
        )
    except MemoryError:
        raise MemoryError(
            f"there is not enough memory for a ring of {settings.buffer_events:,} events"
        ) from None


def levels_to_try(
    settings: Settings, offered: Iterable[str], needs_hooks: bool = True
) -> list[str]:
    """Those of a backend's hooked levels that the settings allow, in the order to try them."""
    if settings.disabled or settings.capture == "runs" or (needs_hooks and not _native.HAS_HOOKS):
        return []
    if settings.insists:
        return [level for level in offered if level == settings.capture]
    return sorted(offered, key=lambda level: (level != settings.capture, LEVELS.index(level)))


def cause_of(error: Exception) -> str:
    if isinstance(error, MemoryError) and str(error) in ("", "std::bad_alloc"):
        return "there is not enough memory"
    return " ".join(str(error).split()) or type(error).__name__


@dataclass(frozen=True)
class Choice:
    level: str
    reason: str
    recorder: Recorder
    fell_short: bool = False  # Something better was wanted, and could not be had.


def choose(
    backend: str, settings: Settings, hooked: Mapping[str, Attempt], needs_hooks: bool = True
) -> Choice:
    """`hooked` has the backend's levels above `runs`."""
    if settings.disabled:
        return Choice("off", "OPSCOPE_DISABLE is set", Recorder())

    attempts = {level: hooked[level] for level in levels_to_try(settings, hooked, needs_hooks)}
    setbacks = []
    if settings.capture not in ("auto", "runs", *attempts):
        why = f"{backend} has no such level" if _native.HAS_HOOKS or not needs_hooks else NO_HOOKS
        setbacks.append(f"{settings.capture} cannot be had: {why}")
    if not settings.insists or settings.capture == "runs":
        # With no operators to time there is nothing to sample.
        attempts["runs"] = lambda: allocate(replace(settings, sample_every=1), 0)

    for level, attempt in attempts.items():
        try:
            recorder = attempt()
        except Exception as error:
            setbacks.append(f"{level} cannot be had: {cause_of(error)}")
            continue
        if setbacks:
            return Choice(level, "; ".join(setbacks), recorder, fell_short=True)
        if level == settings.capture:
            return Choice(level, ASKED_FOR, recorder)
        if not needs_hooks:
            return Choice(level, REPORTED, recorder)
        return Choice(level, NO_HOOKS if level == "runs" else "the self-check passed", recorder)
    return Choice("off", "; ".join(setbacks), Recorder(), fell_short=True)


def climb(subject: Subject, settings: Settings, hooked: Mapping[str, Attempt]) -> Capture:
    """Start recording. It raises only if a level that was asked for in code cannot be had."""
    choice = choose(subject.backend, settings, hooked, needs_hooks=subject.timed_on == "host")
    if choice.fell_short and settings.insists:
        raise OpscopeError(f'{choice.reason}. Use capture="auto" to take the best level that can')
    if choice.fell_short:
        logger.warning(
            "%r is recorded at level %r, as %s", subject.model.name, choice.level, choice.reason
        )
    if choice.level in ("runs", "off"):
        settings = replace(settings, sample_every=1)
    machine = describe_machine()
    return Capture(subject, machine, settings, choice.recorder, choice.level, choice.reason)


def give_up(backend: str, settings: Settings, error: Exception) -> Capture:
    """For a fault outside any level's attempt. It costs the recording, and never the session."""
    if settings.insists and isinstance(error, OpscopeError):
        raise error
    reason = f"recording could not start: {cause_of(error)}"
    if settings.insists:
        raise OpscopeError(f'{reason}. Use capture="auto" to run without it') from error
    subject = Subject(ModelInfo(settings.name or "model", "unknown"), backend)
    logger.warning("a session of %s is not recorded, as %s", backend, reason)
    return Capture(subject, {}, Settings(), Recorder(), "off", reason)
