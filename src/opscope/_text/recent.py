"""The summary's sections on slow runs and on the history."""

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.find_runs import worst_first
from opscope._analysis.periods import Period, periods
from opscope._profile.data import ProfileData
from opscope._profile.history import MINUTE_NS
from opscope._profile.runs import is_abandoned, utc_time
from opscope._text.layout import paragraph, section, table
from opscope._text.values import MISSING, duration, moment, shorten, times
from opscope._words import counted, printable

_SLOW_RUNS = 8
_FAILURES = 3
_PERIODS = 12
_MIN_MINUTES = 3
_TAG_WIDTH = 20


def slow_runs_section(profile: ProfileData) -> str | None:
    """Return a table of the worst slow runs and the latest failures, or None if there are none.

    The recorder keeps its slowest runs even if they are ordinary. So runs that are not slow against
    their baseline are left out here.
    """
    kept = profile.slow_runs
    if not kept:
        return None
    baselines = Baselines(profile)
    failed = [run for run in kept if run.error is not None and not is_abandoned(run)][-_FAILURES:]
    failed += [run for run in kept if is_abandoned(run)][-_FAILURES:]
    worst = [r for r in worst_first(profile, profile.slow_table, baselines) if r.error is None]
    diagnoses = [diagnose(profile, run, baselines) for run in failed + worst[:_SLOW_RUNS]]
    diagnoses = [each for each in diagnoses if each.doubt not in ("not slow", "nothing to compare")]
    if not diagnoses:
        return None
    diagnoses.sort(
        key=lambda diagnosis: (diagnosis.run.started_at or utc_time(0), diagnosis.run.id)
    )
    headings = ("when (UTC)", "run", "tag", "took", "x usual", "cause")
    return section(
        "Slow runs",
        table(headings, map(_slow_run, diagnoses), names=("cause", "tag")),
        paragraph(
            f"{len(diagnoses):,} of {counted(len(kept), 'kept run')}; see `opscope explain`."
        ),
    )


def history_section(profile: ProfileData) -> str | None:
    if len(profile.minutes) < _MIN_MINUTES:
        return None
    headings = ("from (UTC)", "minutes", "runs", "p50", "p99", "max", "most of the change, a run")
    rows = map(_period, periods(profile, _PERIODS))
    return section("History", table(headings, rows, names=headings[-1:]))


def _slow_run(diagnosis: Diagnosis) -> tuple[str, ...]:
    run, compared = diagnosis.run, diagnosis.comparison
    cause = run.error or (diagnosis.cause or "unknown").replace("_", " ")
    if diagnosis.cause == "one_operator" and compared and compared.culprit:
        assert compared.culprit.operator is not None
        cause = f"operator {compared.culprit.operator.name}"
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
    return (
        f"{utc_time(period.first_minute * MINUTE_NS):%m-%d %H:%M}",
        f"{period.last_minute - period.first_minute + 1:,}",
        f"{latency.count:,}",
        *map(duration, (latency.percentile(50), latency.percentile(99), latency.max_ns)),
        f"{sign}{duration(change_ns)} {period.operator.name}" if period.operator else "",
    )
