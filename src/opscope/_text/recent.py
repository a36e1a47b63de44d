"""The summary's sections on slow runs and on the history."""

from collections.abc import Sequence
from datetime import datetime

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.find_runs import worst_first
from opscope._analysis.periods import Period, periods
from opscope._analysis.size_changes import DimensionChange, MixChange
from opscope._profile.data import ProfileData
from opscope._profile.history import MINUTE_NS
from opscope._profile.operator_names import known_name
from opscope._profile.runs import Run, is_abandoned, utc_time
from opscope._text.layout import paragraph, section, table
from opscope._text.values import MISSING, duration, moment, shorten, times
from opscope._words import counted, printable

_SLOW_RUNS = 8
_FAILURES = 3
_MIN_MINUTES = 3
_TAG_WIDTH = 20
_WHEN = "when (UTC)"


def notable_runs(profile: ProfileData) -> list[Diagnosis]:
    """Return the worst slow runs and the latest failures, starting with the most important.

    The recorder keeps its slowest runs even if they are ordinary. So runs that are not slow against
    their baseline are left out here.
    """
    kept = profile.slow_runs
    if not kept:
        return []
    baselines = Baselines(profile)

    def notable(runs: Sequence[Run]) -> list[Diagnosis]:
        diagnoses = (diagnose(profile, run, baselines) for run in runs)
        return [each for each in diagnoses if each.is_notable]

    failed = [run for run in kept if run.error is not None and not is_abandoned(run)][-_FAILURES:]
    failed += [run for run in kept if is_abandoned(run)][-_FAILURES:]
    worst = [r for r in worst_first(profile, profile.slow_table, baselines) if r.error is None]
    slow, failures = notable(worst[:_SLOW_RUNS]), notable(failed[::-1])
    return [*slow[:1], *failures[:1], *slow[1:], *failures[1:]]


def slow_runs_table(diagnoses: Sequence[Diagnosis], first_heading: str) -> str:
    headings = (first_heading, "run", "tag", "took", "x usual", "cause")
    names = ("cause", "tag") if first_heading == _WHEN else ("cause", "tag", first_heading)
    return table(headings, map(_slow_run, diagnoses), names)


def slow_runs_section(profile: ProfileData, diagnoses: Sequence[Diagnosis]) -> str | None:
    if not diagnoses:
        return None

    def order(each: Diagnosis) -> tuple[datetime, int]:
        return each.run.started_at or utc_time(0), each.run.id

    kept = counted(len(profile.slow_table.id), "kept run")
    return section(
        "Slow runs",
        slow_runs_table(sorted(diagnoses, key=order), _WHEN),
        paragraph(f"{len(diagnoses):,} of {kept}; see `opscope explain`."),
    )


def shown_periods(profile: ProfileData) -> list[Period]:
    """Return the periods of the history, or none if it is too short to say anything."""
    found = periods(profile)
    is_telling = len(profile.minutes) >= _MIN_MINUTES or any(each.sizes.change for each in found)
    return found if is_telling else []


def history_section(found: Sequence[Period]) -> str | None:
    if not found:
        return None
    headings = ("from (UTC)", "minutes", "runs", "p50", "p99", "max", "most of the change, a run")
    notes = (
        paragraph(f"{_start(period)}  {text}") for period in found if (text := sizes_text(period))
    )
    return section("History", table(headings, map(_period, found), names=headings[-1:]), *notes)


def step_text(before: Period, after: Period) -> str:
    """Describe the change from one period to the next."""
    p50, p99 = (
        " to ".join(duration(period.latency.percentile(q)) for period in (before, after))
        for q in (50, 99)
    )
    when = utc_time(after.first_minute * MINUTE_NS)
    sentences = [f"At {when:%Y-%m-%d %H:%M} UTC, p50 went from {p50}, and p99 from {p99}."]
    if after.operator:
        way = "more" if after.operator_change_ns > 0 else "less"
        change = f"{duration(abs(after.operator_change_ns))} {way} a run"
        sentences.append(
            f'Most of that was in "{known_name(after.operator)}", which took {change}.'
        )
    return printable(" ".join(filter(None, [*sentences, sizes_text(after)])))


def sizes_text(period: Period) -> str | None:
    """Say how the sizes of the inputs changed at the start of a period."""
    change = period.sizes.change
    if isinstance(change, MixChange):
        shares = (
            f"from {_figure(100 * change.before)}% to {_figure(100 * change.after)}% of the runs"
        )
        return f"The mix of sizes changed: {change.label} went {shares}."
    if isinstance(change, DimensionChange):
        means = f"from {_figure(change.before)} to {_figure(change.after)}"
        return f"The mix of sizes changed: the mean of {change.name} went {means}."
    if period.sizes.is_unknown:
        return "The inputs vary in size, and their sizes at that time are not known."
    return None


def _figure(value: float) -> str:
    return f"{value:.2g}" if value < 10 else f"{value:,.0f}"


def _start(period: Period) -> str:
    return f"{utc_time(period.first_minute * MINUTE_NS):%m-%d %H:%M}"


def _slow_run(diagnosis: Diagnosis) -> tuple[str, ...]:
    run, compared = diagnosis.run, diagnosis.comparison
    cause = run.error or (diagnosis.cause or "unknown").replace("_", " ")
    if diagnosis.cause == "one_operator" and compared and compared.culprit:
        assert compared.culprit.operator is not None
        cause = f"operator {known_name(compared.culprit.operator)}"
    return (
        moment(run.started_at),
        str(run.id or MISSING),
        MISSING if run.tag is None else shorten(printable(run.tag), _TAG_WIDTH),
        MISSING if is_abandoned(run) else duration(run.duration_ns, diagnosis.profile.time_unit),
        times(run.duration_ns, compared.baseline.duration_ns) if compared else MISSING,
        cause,
    )


def _period(period: Period) -> tuple[str, ...]:
    latency, change_ns = period.latency, period.operator_change_ns
    sign = "+" if change_ns > 0 else ""
    behind = "sizes changed" if period.sizes.explains else ""
    if period.operator:
        behind = f"{sign}{duration(change_ns)} {known_name(period.operator)}"
    return (
        _start(period),
        f"{period.last_minute - period.first_minute + 1:,}",
        f"{latency.count:,}",
        *map(duration, (latency.percentile(50), latency.percentile(99), latency.max_ns)),
        behind,
    )
