"""A profile as text for a terminal or a log. Only text from the profile can be non-ASCII."""

from collections.abc import Sequence

import numpy as np

from opscope._analysis.notices import Notice, notices
from opscope._analysis.totals import Total, by_placement, by_type, costliest, own_time_ns
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.runs import is_abandoned
from opscope._text.in_flight import in_flight_text, longest_first
from opscope._text.layout import fields, paragraph, section, table
from opscope._text.recent import history_section, slow_runs_section
from opscope._text.values import MISSING, duration, known, share
from opscope._words import counted

_COSTLIEST = 10
_IN_FLIGHT = 3
_NAMED_IN_A_NOTICE = 5
_MAX_INDENT = 8
_BAR_WIDTH = 25
_TOTAL = "(total)"


def summary(profile: ProfileData, brief: bool = False) -> str:
    parts = [
        fields([*_session_fields(profile), *_run_fields(profile), *_unfinished_fields(profile)])
    ]
    if brief:
        if profile.operators:
            parts.append(
                section("Costliest operators", _costliest(profile, profile.operators, _COSTLIEST))
            )
        return "\n\n".join(parts)
    if profile.operators:
        parts += [
            section("Operators in order of execution", *_in_order(profile)),
            section("Costliest operators", _costliest(profile, profile.operators, _COSTLIEST)),
        ]
        for heading, totals in (("type", by_type(profile)), ("placement", by_placement(profile))):
            if any(total.name is not None for total in totals):
                parts.append(section(f"By {heading}", _totals(profile, heading, totals)))
    else:
        parts.append(paragraph(_why_no_operators(profile)))
    parts += filter(None, (slow_runs_section(profile), history_section(profile)))
    if found := notices(profile):
        parts.append(section("Notices", "\n\n".join(_notice(profile, each) for each in found)))
    return "\n\n".join(parts)


def _session_fields(profile: ProfileData) -> list[tuple[str, str]]:
    environment = profile.environment
    runtime = " ".join(
        str(environment[key]) for key in ("runtime", "runtime_version") if environment.get(key)
    )
    backend = runtime or profile.backend
    if runtime and environment.get("runtime") != profile.backend:
        backend = f"{profile.backend} ({runtime})"
    if isinstance(threads := environment.get("threads"), int):
        backend += f", {counted(threads, 'thread')}"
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
    rows = [
        ("Runs", f"{latency.count:,}" + ("" if profile.is_imported else f" ({failed} failed)")),
        ("Latency", "  ".join(given)),
    ]
    sampled = profile.sample_every > 1 or profile.timed_runs < latency.count
    if sampled and profile.operators:
        rate = f" (1 in {profile.sample_every:,})" if profile.sample_every > 1 else ""
        timed = f"{profile.timed_runs:,} of {counted(latency.count, 'run')}{rate}"
        rows.append(("Sampled", f"operators were timed on {timed}; their figures cover only those"))
    if profile.overwritten_runs:
        lost = counted(profile.overwritten_runs, "older run")
        rows.append(("Ring", f"{lost} overwritten, {len(profile.runs):,} kept; totals count all"))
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


def _why_no_operators(profile: ProfileData) -> str:
    if profile.capture == "off":
        return "Recording is off, so nothing was timed."
    if not profile.latency.count:
        return "No runs have been recorded."
    if profile.capture == "runs":
        return "Only whole runs are timed at this capture level, so there are no operators to show."
    return "No operator was timed in these runs."


def _in_order(profile: ProfileData) -> list[str]:
    whole_ns = profile.timed_ns
    rows = [
        (
            _node(operator),
            _indent(operator) + operator.name,
            operator.op_type or MISSING,
            f"{operator.time.count:,}",
            duration(operator.time.mean_ns, profile.time_unit),
            share(operator.self_ns, whole_ns),
        )
        for operator in profile.operators
    ]
    rows += [
        ("", label, "", f"{profile.timed_runs:,}", _per_run(profile, ns), share(ns, whole_ns))
        for label, ns in (*_remainder(profile), (_TOTAL, whole_ns))
    ]
    headings = ("node", "operator", "type", "calls", "mean", "share")
    parts = [table(headings, rows, names=("operator", "type"))]
    if any(operator.parent is not None for operator in profile.operators):
        parts.append("A parent's mean and p99 include its children. Share and per run are its own.")
    return parts


def _costliest(profile: ProfileData, operators: Sequence[Operator], count: int) -> str:
    rows = [
        (
            _node(operator),
            operator.name,
            operator.op_type or MISSING,
            duration(operator.time.percentile(99), profile.time_unit),
            _per_run(profile, operator.self_ns),
            share(operator.self_ns, profile.timed_ns),
        )
        for operator in costliest(operators, count)
    ]
    headings = ("node", "operator", "type", "p99", "per run", "share")
    return table(headings, rows, names=("operator", "type"))


def _totals(profile: ProfileData, heading: str, totals: Sequence[Total]) -> str:
    whole_ns = profile.timed_ns

    def cost(ns: int) -> tuple[str, str, str]:
        filled = round(_BAR_WIDTH * min(max(ns / whole_ns, 0), 1)) if whole_ns else 0
        return _per_run(profile, ns), share(ns, whole_ns), "#" * filled

    rows = [
        *((known(t.name), f"{t.operators:,}", f"{t.calls:,}", *cost(t.self_ns)) for t in totals),
        *((label, "", "", *cost(ns)) for label, ns in _remainder(profile)),
        (_TOTAL, "", "", _per_run(profile, whole_ns), share(whole_ns, whole_ns), ""),
    ]
    return table((heading, "operators", "calls", "per run", "share", ""), rows, names=(heading, ""))


def _remainder(profile: ProfileData) -> list[tuple[str, int]]:
    if (ns := profile.remainder_ns) is None:
        return []
    return [("(remainder: outside operators)" if ns >= 0 else "(remainder: overlap)", ns)]


def _notice(profile: ProfileData, notice: Notice) -> str:
    if not notice.operators:
        return paragraph(notice.text)
    ns = own_time_ns(notice.operators)
    text = f"{notice.text} Time: {_per_run(profile, ns)} a run, {share(ns, profile.timed_ns)}."
    if len(notice.operators) > _NAMED_IN_A_NOTICE:
        text += f" The costliest {_NAMED_IN_A_NOTICE}:"
    return f"{paragraph(text)}\n{_costliest(profile, notice.operators, _NAMED_IN_A_NOTICE)}"


def _per_run(profile: ProfileData, ns: int) -> str:
    return duration(ns / profile.timed_runs if profile.timed_runs else None, profile.time_unit)


def _node(operator: Operator) -> str:
    return MISSING if operator.index is None else str(operator.index)


def _indent(operator: Operator) -> str:
    depth = 0
    while operator.parent is not None and depth < _MAX_INDENT:
        operator, depth = operator.parent, depth + 1
    return "  " * depth
