"""The labelled lines at the top of a summary: the session, its runs, and runs that did not end."""

import numpy as np

from opscope._analysis.coverage import window_text
from opscope._analysis.devices import device_caveats
from opscope._profile.data import ProfileData
from opscope._profile.runs import is_abandoned
from opscope._text.in_flight import in_flight_text, longest_first
from opscope._text.values import duration
from opscope._words import counted

_IN_FLIGHT = 3


def heading_fields(profile: ProfileData) -> list[tuple[str, str]]:
    window = [("Window", text)] if (text := window_text(profile)) else []
    return [*_session_fields(profile), *window, *_run_fields(profile), *_unfinished_fields(profile)]


def _session_fields(profile: ProfileData) -> list[tuple[str, str]]:
    environment = profile.environment
    runtime = " ".join(
        str(environment[key]) for key in ("runtime", "runtime_version") if environment.get(key)
    )
    backend = runtime or profile.backend
    if runtime and environment.get("runtime") != profile.backend:
        backend = f"{profile.backend} ({runtime})"
    if profile.threads is not None:
        backend += f", {counted(profile.threads, 'thread')}"
    reason = f": {profile.capture_reason}" if profile.capture_reason else ""
    rows = [
        ("Model", profile.model.name),
        ("Backend", backend),
        ("Capture", profile.capture + reason),
    ]
    if profile.load_ns is not None:
        rows.append(("Load", duration(profile.load_ns, profile.time_unit)))
    if device := environment.get("device"):
        rows.append(("Device", str(device)))
    if cache := environment.get("engine_cache"):
        rows.append(("Engine cache", str(cache)))
    used, size = environment.get("arena_used_bytes"), environment.get("arena_bytes")
    if isinstance(used, int) and isinstance(size, int):
        rows.append(("Arena", f"{used:,} of {size:,} bytes"))
    if profile.first_run_ns is not None:
        rows.append(("First run", duration(profile.first_run_ns, profile.time_unit)))
    return rows


def _run_fields(profile: ProfileData) -> list[tuple[str, str]]:
    latency = profile.latency
    if not latency.count:
        return [("Runs", f"{profile.timed_runs:,}")]
    figures = {
        "min": latency.min_ns,
        "mean": latency.mean_ns,
        **{f"p{q}": latency.percentile(q) for q in (50, 90, 99)},
        "max": latency.max_ns,
    }
    unit = profile.time_unit
    given = (f"{name} {duration(ns, unit)}" for name, ns in figures.items() if ns is not None)
    failed = f"{profile.failed_runs:,}" if profile.failed_runs else "none"
    lacks_failures = profile.is_imported or profile.lacks_subsets
    rows = [
        ("Runs", f"{latency.count:,}" + ("" if lacks_failures else f" ({failed} failed)")),
        ("Latency", "  ".join(given)),
    ]
    rows += device_caveats(profile)
    sampled = profile.sample_every > 1 or profile.timed_runs + profile.replayed_runs < latency.count
    if sampled and profile.operators:
        rate = f" (1 in {profile.sample_every:,})" if profile.sample_every > 1 else ""
        timed = f"{profile.timed_runs:,} of {counted(latency.count, 'run')}{rate}"
        rows.append(("Sampled", f"operators were timed on {timed}; their figures cover only those"))
    if profile.overwritten_runs:
        lost = counted(profile.overwritten_runs, "older run")
        how = "overwritten or left out" if "runs" in profile.left_out else "overwritten"
        rows.append(("Ring", f"{lost} {how}, {len(profile.runs):,} kept; totals count all"))
    if truncated := int(np.count_nonzero(profile.run_table.truncated)):
        runs = counted(truncated, "kept run")
        rows.append(("Events", f"truncated in {runs} that had more than fit; totals count all"))
    return rows


def _unfinished_fields(profile: ProfileData) -> list[tuple[str, str]]:
    count = sum(is_abandoned(run) for run in profile.slow_runs)
    text = f"{counted(count, 'kept run')} in flight when a process died; see `explain --run 0`"
    rows = [("Abandoned", text)] if count else []
    hanging = longest_first(profile.in_flight)
    rows += [("In flight", in_flight_text(each)) for each in hanging[:_IN_FLIGHT]]
    if more := hanging[_IN_FLIGHT:]:
        rows.append(("In flight", f"and {counted(len(more), 'more run')}; see `explain`"))
    return rows
