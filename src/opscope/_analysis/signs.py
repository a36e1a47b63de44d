"""Looks for signs of why a run lost time. They add detail to a cause, and never choose it."""

from dataclasses import dataclass

import numpy as np

from opscope._analysis.baseline import median
from opscope._analysis.comparison import Comparison
from opscope._analysis.notices import excess_threads
from opscope._profile.columns import ABSENT
from opscope._profile.run_table import RunTable, run_of_each_event
from opscope._profile.runs import Run, evidence_of

# A sign is worth telling if it accounts for this part of the time in question.
_NOTABLE = 0.25
# The most that a page fault usually costs, in a virtual machine.
PAGE_FAULT_NS = 4000
# A thread that wants Python's GIL waits for the switch interval, which is 5 ms by default.
_LEAST_GIL_WAIT_NS = 1_000_000


@dataclass(frozen=True, slots=True)
class Signs:
    """Each field is None or False unless it can account for much of the time that was lost."""

    waiting_ns: int | None  # For a CPU, apart from `throttled_ns`.
    throttled_ns: int | None
    threads_and_cpus: tuple[int, float] | None  # If there are more threads than CPUs.
    page_faults: int | None
    # The time from the last operator to the run's end, when the thread takes the GIL back.
    gil_ns: int | None
    has_strided_input: bool
    copy_ns: int | None  # The extra time before the first operator, if an input was strided.


def signs_of(compared: Comparison) -> Signs:
    run, evidence = compared.run, evidence_of(compared.run)
    lost_ns = max(compared.excess_ns, compared.lasting_loss_ns or 0, 1)

    def notable(ns: int | None) -> int | None:
        return ns if ns is not None and ns >= _NOTABLE * lost_ns else None

    throttled_ns = notable(evidence.throttled_ns)
    waiting_ns = notable((evidence.waiting_ns or 0) - (throttled_ns or 0))
    faults = evidence.page_faults or 0
    margins = _margins_of_run(run)
    gil_ns = copy_ns = None
    if margins is not None:
        usual_before_ns, usual_after_ns = _median_margins(compared.baseline.runs)
        before_ns, after_ns = margins
        if evidence.has_strided_input:
            copy_ns = notable(before_ns - usual_before_ns)
        # If the loss lasts, the usual runs wait for the GIL too.
        extra_ns = after_ns - (0 if compared.lasting_loss_ns else usual_after_ns)
        if notable(extra_ns) and _may_be_for_gil(compared, extra_ns):
            gil_ns = after_ns
    was_crowded = waiting_ns or throttled_ns or compared.is_all_slower
    return Signs(
        waiting_ns,
        throttled_ns,
        excess_threads(compared.profile) if was_crowded else None,
        faults if notable(faults * PAGE_FAULT_NS) else None,
        gil_ns,
        evidence.has_strided_input,
        copy_ns,
    )


def _may_be_for_gil(compared: Comparison, wait_ns: int) -> bool:
    """A thread sleeps while it waits for the GIL. It does not work, and it waits for no CPU."""
    run = compared.run
    if wait_ns < _LEAST_GIL_WAIT_NS or not compared.profile.environment.get("python"):
        return False
    if run.cpu_ns is None:
        return True
    asleep_ns = run.duration_ns - run.cpu_ns - (evidence_of(run).waiting_ns or 0)
    return 2 * asleep_ns >= wait_ns


def _margins_of_run(run: Run) -> tuple[int, int] | None:
    """The time before the run's first operator, and after its last. None if they are not known."""
    # An operator that is timed on a device has no place on the host's clock.
    spans = [
        (event.start_ns, event.start_ns + event.duration_ns)
        for event in run.events
        if event.start_ns is not None and event.operator.timed_on == "host"
    ]
    if not spans or len(spans) < len(run.events) or run.truncated:
        return None
    return min(start for start, _ in spans), run.duration_ns - max(end for _, end in spans)


def _median_margins(runs: RunTable) -> tuple[int, int]:
    placed = runs.event_start_ns != ABSENT
    owners, starts = run_of_each_event(runs.event_count)[placed], runs.event_start_ns[placed]
    first, last = runs.duration_ns.copy(), np.zeros_like(runs.duration_ns)
    np.minimum.at(first, owners, starts)
    np.maximum.at(last, owners, starts + runs.event_duration_ns[placed])
    known = (last > 0) & (runs.truncated == 0)
    if not known.any():
        return 0, 0
    return int(median(first[known])), int(median((runs.duration_ns - last)[known]))
