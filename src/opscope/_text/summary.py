"""A profile as text for a terminal or a log: the brief summary, and then the details."""

from collections.abc import Sequence

from opscope._analysis.notices import Notice
from opscope._analysis.totals import Total, by_placement, by_type, costliest, own_time_ns
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, host_ns_of
from opscope._profile.operator_names import known_name
from opscope._text.brief import Brief
from opscope._text.costs import per_run, remainder, stall_text
from opscope._text.layout import fields, paragraph, section, table
from opscope._text.recent import history_section, slow_runs_section
from opscope._text.sizes import sizes_section
from opscope._text.values import MISSING, duration, known, share
from opscope._text.work import memory_section, work_section

_COSTLIEST = 10
_NAMED_IN_A_NOTICE = 5
_MAX_INDENT = 8
_BAR_WIDTH = 25
_TOTAL = "(total)"


def summary(profile: ProfileData, brief: bool = False) -> str:
    start = Brief(profile)
    return start.text() if brief else "\n\n".join([start.text(), *_details(profile, start)])


def _details(profile: ProfileData, brief: Brief) -> list[str]:
    parts = []
    if left_out := brief.fields_left_out:
        parts.append(section("Recording", fields(left_out)))
    if brief.sizes:
        parts.append(sizes_section(brief.sizes, brief.groups, profile.time_unit))
    if profile.operators:
        stalls = (paragraph(stall_text(each, profile.time_unit)) for each in brief.stalls)
        parts += [
            section("Operators in order of execution", *_in_order(profile)),
            section(
                "Costliest operators", _costliest(profile, profile.operators, _COSTLIEST), *stalls
            ),
        ]
        for heading, totals in (("type", by_type(profile)), ("placement", by_placement(profile))):
            if any(total.name is not None for total in totals):
                parts.append(section(f"By {heading}", _totals(profile, heading, totals)))
    parts += _on_the_host(profile) + work_section(profile, brief.rates) + memory_section(profile)
    recent = slow_runs_section(profile, brief.slow_runs), history_section(brief.periods)
    parts += filter(None, recent)
    if brief.advice:
        parts.append(section("Advice", "\n\n".join(paragraph(a.paragraph) for a in brief.advice)))
    if found := brief.notices:
        parts.append(section("Notices", "\n\n".join(_notice(profile, each) for each in found)))
    return parts


def _in_order(profile: ProfileData) -> list[str]:
    whole_ns = profile.timed_ns
    rows = [
        (
            _node(operator),
            _indent(operator) + _both_names(operator),
            operator.op_type or MISSING,
            f"{operator.time.count:,}",
            duration(operator.time.mean_ns, profile.time_unit),
            share(operator.self_ns, whole_ns),
        )
        for operator in profile.operators
    ]
    rows += [
        ("", label, "", f"{profile.timed_runs:,}", per_run(profile, ns), share(ns, whole_ns))
        for label, ns in (*remainder(profile), (_TOTAL, whole_ns))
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
            known_name(operator),
            operator.op_type or MISSING,
            duration(operator.time.percentile(99), profile.time_unit),
            per_run(profile, operator.self_ns),
            share(operator.self_ns, profile.timed_ns),
        )
        for operator in costliest(operators, count)
    ]
    headings = ("node", "operator", "type", "p99", "per run", "share")
    return table(headings, rows, names=("operator", "type"))


def _on_the_host(profile: ProfileData) -> list[str]:
    """Return the section on the host's time in device-timed operators, if that is known."""
    known = [(ns, each) for each in profile.operators if (ns := host_ns_of(each)) is not None]
    rows = [
        (
            known_name(each),
            each.op_type or MISSING,
            per_run(profile, each.time.total_ns),
            per_run(profile, ns),
        )
        for ns, each in sorted(known, key=lambda pair: -pair[0])[:_COSTLIEST]
    ]
    headings = ("operator", "type", "on the device", "on the host")
    return (
        [section("Longest on the host", table(headings, rows, names=headings[:2]))] if rows else []
    )


def _totals(profile: ProfileData, heading: str, totals: Sequence[Total]) -> str:
    whole_ns = profile.timed_ns

    def cost(ns: int) -> tuple[str, str, str]:
        filled = round(_BAR_WIDTH * min(max(ns / whole_ns, 0), 1)) if whole_ns else 0
        return per_run(profile, ns), share(ns, whole_ns), "#" * filled

    rows = [
        *((known(t.name), f"{t.operators:,}", f"{t.calls:,}", *cost(t.self_ns)) for t in totals),
        *((label, "", "", *cost(ns)) for label, ns in remainder(profile)),
        (_TOTAL, "", "", per_run(profile, whole_ns), share(whole_ns, whole_ns), ""),
    ]
    return table((heading, "operators", "calls", "per run", "share", ""), rows, names=(heading, ""))


def _notice(profile: ProfileData, notice: Notice) -> str:
    if not notice.operators:
        return paragraph(notice.text)
    ns = own_time_ns(notice.operators)
    text = f"{notice.text} Time: {per_run(profile, ns)} a run, {share(ns, profile.timed_ns)}."
    if len(notice.operators) > _NAMED_IN_A_NOTICE:
        text += f" The costliest {_NAMED_IN_A_NOTICE}:"
    return f"{paragraph(text)}\n{_costliest(profile, notice.operators, _NAMED_IN_A_NOTICE)}"


def _both_names(operator: Operator) -> str:
    """The name that the user knows, and then the runtime's, which exports and metrics have."""
    name = known_name(operator)
    return name if name == operator.name else f"{name} (as {operator.name})"


def _node(operator: Operator) -> str:
    return MISSING if operator.index is None else str(operator.index)


def _indent(operator: Operator) -> str:
    depth = 0
    while operator.parent is not None and depth < _MAX_INDENT:
        operator, depth = operator.parent, depth + 1
    return "  " * depth
