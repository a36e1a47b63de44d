"""What `opscope doctor` reports about one installed runtime."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from opscope._capture.levels import NO_OPERATORS, allocate, cause_of, choose_level
from opscope._capture.self_check import Runtime, checked_layout
from opscope._capture.settings import Settings
from opscope._descriptors import Backend, RuntimePackage
from opscope._native import Recorder


@dataclass(frozen=True)
class RuntimeStatus:
    """The field names are also the keys in the output of `opscope doctor --json`."""

    runtime: str
    backend: str
    version: str | None = None  # None if the runtime is installed but cannot be imported.
    tested: bool = False
    capture: str | None = None  # None if the runtime cannot run a model at all.
    reason: str = ""
    default_threads: int | None = None
    device: str | None = None


def hooked_status(
    backend: Backend,
    package: RuntimePackage,
    settings: Settings,
    load: Callable[[RuntimePackage], tuple[Runtime, Sequence[str]]],
    default_threads: int = 1,
) -> RuntimeStatus:
    """Run the self-checks of a runtime that needs hooks, and return the runtime's status.

    `load` imports the runtime. It returns the Runtime and the levels that the backend offers.
    """
    try:
        runtime, levels = load(package)
    except Exception as error:
        reason = f"it cannot be imported: {cause_of(error)}"
        return RuntimeStatus(package.name, backend.name, reason=reason)

    def attempt(level: str) -> Recorder:
        checked_layout(runtime, level)
        return allocate(backend, settings, NO_OPERATORS)

    choice = choose_level(backend, settings, {level: partial(attempt, level) for level in levels})
    return RuntimeStatus(
        runtime=package.name,
        backend=backend.name,
        version=runtime.version,
        tested=runtime.is_tested,
        capture=choice.level,
        reason=choice.reason,
        default_threads=default_threads,
    )
