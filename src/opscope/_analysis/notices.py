"""Notices about a profile: limits of its figures, and where its operators ran.

What the user could change is in the package `advice`, which uses the public functions here.
"""

from dataclasses import dataclass

from opscope._analysis.coverage import gaps_text, left_out_text
from opscope._analysis.devices import unused_providers_texts
from opscope._descriptors import BACKENDS
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, host_ns_of

_CPU_PLACEMENTS = {name for backend in BACKENDS.values() for name in backend.cpu_placements}
_COPY_TYPES = {name for backend in BACKENDS.values() for name in backend.copy_types}


@dataclass(frozen=True, slots=True)
class Notice:
    """A few sentences, and any operators that are worth showing beside them."""

    text: str
    operators: tuple[Operator, ...] = ()


def notices(profile: ProfileData) -> list[Notice]:
    checks = (
        _in_ticks,
        _only_operators,
        _overlap,
        _timed_on_host,
        _timed_on_device,
        _fallback,
        _copies,
    )
    unused = map(Notice, unused_providers_texts(profile.unused_providers))
    gaps, left_out = (
        [Notice(text)] if text else [] for text in (gaps_text(profile), left_out_text(profile))
    )
    return [*gaps, *unused, *(notice for check in checks if (notice := check(profile))), *left_out]


def excess_threads(profile: ProfileData) -> tuple[int, float] | None:
    """Return the threads and the allowed CPUs, if there are more threads than CPUs."""
    threads, cpus = profile.threads, profile.cpus_allowed
    if threads is not None and cpus is not None and threads > max(cpus, 1):
        return threads, cpus
    return None


def fitting_threads(cpus_allowed: float) -> int:
    return max(int(cpus_allowed), 1)


def oversubscription(threads: int | None, cpus_allowed: float | None) -> str | None:
    """Return a warning if the runtime has more threads than the process may use CPUs."""
    if threads is None or cpus_allowed is None or threads <= max(cpus_allowed, 1):
        return None
    cpus = f"{cpus_allowed:g} CPU{'' if cpus_allowed == 1 else 's'}"
    return (
        f"The runtime has {threads} threads but the process is allowed {cpus}, so they wait for "
        f"each other and latency suffers. Set threads to {fitting_threads(cpus_allowed)}."
    )


def _in_ticks(profile: ProfileData) -> Notice | None:
    if profile.time_unit != "ticks":
        return None
    if rate := profile.environment.get("tick_rate"):
        return Notice(
            f"Times are in ticks of the device's clock. The log's milliseconds fit {rate} ticks a "
            f"second. To see real time, give --tick-rate {rate}, or tick_rate= to opscope.load."
        )
    return Notice(
        "Times are in ticks of the device's clock. To see real time, give the ticks in a second "
        "with --tick-rate, or tick_rate= to opscope.load."
    )


def _only_operators(profile: ProfileData) -> Notice | None:
    if not profile.has_only_operators:
        return None
    return Notice(
        "The file does not time whole runs. Totals and shares are of the operators' sum, and the "
        "time between operators is not known."
    )


def _overlap(profile: ProfileData) -> Notice | None:
    if (profile.remainder_ns or 0) >= 0 and all(each.self_ns >= 0 for each in profile.operators):
        return None
    return Notice(
        "Operators overlap: they add up to more than the run or parent that holds them, as when "
        "they run in parallel. Each keeps its full time, so a remainder or a parent's share is "
        "negative."
    )


def _timed_on_host(profile: ProfileData) -> Notice | None:
    operators = [each for each in accelerated(profile) if each.timed_on == "host"]
    if not operators:
        return None
    placements = ", ".join(dict.fromkeys(str(each.placement) for each in operators))
    return Notice(
        f"Operators on {placements} were timed on the host while a device may have done the work. "
        "Their times may show only the launch, and the wait may fall on a later operator or the "
        "remainder."
    )


def _timed_on_device(profile: ProfileData) -> Notice | None:
    operators = [each for each in profile.operators if host_ns_of(each) is not None]
    if not operators:
        return None
    placements = ", ".join(dict.fromkeys(each.placement or "the device" for each in operators))
    longest = max(operators, key=lambda each: host_ns_of(each) or 0)
    return Notice(
        f"Operators on {placements} show the time of their kernels on the device. The host's time "
        f'to launch them and to wait is in no total. It was longest in "{longest.name}".'
    )


def _fallback(profile: ProfileData) -> Notice | None:
    if not (on_cpu := fallen_back(profile)):
        return None
    return Notice(
        f"{len(on_cpu):,} of {len(profile.operators):,} operators fell back to the CPU.", on_cpu
    )


def _copies(profile: ProfileData) -> Notice | None:
    copies = tuple(each for each in profile.operators if each.op_type in _COPY_TYPES)
    if not copies or not accelerated(profile):
        return None
    subject = "1 operator copies" if len(copies) == 1 else f"{len(copies):,} operators copy"
    return Notice(f"{subject} tensors between providers.", copies)


def accelerated(profile: ProfileData) -> list[Operator]:
    return [each for each in profile.operators if each.placement not in {None, *_CPU_PLACEMENTS}]


def fallen_back(profile: ProfileData) -> tuple[Operator, ...]:
    """Return the operators that ran on the CPU although others ran on an accelerator."""
    on_cpu = tuple(each for each in profile.operators if each.placement in _CPU_PLACEMENTS)
    return on_cpu if accelerated(profile) else ()
