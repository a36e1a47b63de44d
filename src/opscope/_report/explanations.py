"""Explains runs for the page, with the baseline and the words of `opscope explain`."""

from typing import Any

import numpy as np

from opscope._analysis.baseline import Baseline, Baselines, identity, identity_at
from opscope._analysis.causes import Diagnosis, diagnose
from opscope._analysis.find_runs import find_runs, worst_first
from opscope._profile.operator import positions_by_name
from opscope._profile.runs import Run, usual_ns_of
from opscope._report.page_runs import PageRuns
from opscope._text.explanation import explanation_text, slower_parts

_PARTS = 5

Content = dict[str, Any]


class Explanations:
    """The explanations of one profile's runs, by each run's position in the page."""

    def __init__(self, runs: PageRuns, limit: int) -> None:
        """Explain up to `limit` runs: first the slow runs, then runs with a tag or a trace."""
        self.runs = runs
        self.baselines = Baselines(runs.profile)
        self._operators = positions_by_name(runs.profile.operators)
        self._by_position: dict[int, Content] = {}
        self.worst = self._explain_slow_runs(limit)
        self._explain_tagged_runs(limit)

    def add(self, position: int, diagnosis: Diagnosis) -> None:
        compared = diagnosis.comparison
        cause = diagnosis.cause or ("not slow" if diagnosis.doubt == "not slow" else "unknown")
        parts = [
            {
                "operator": part.operator and self._operators[part.operator.name],
                "usual_ns": part.baseline_ns,
                "actual_ns": part.actual_ns,
            }
            for part in slower_parts(diagnosis)[:_PARTS]
        ]
        self._by_position[position] = {
            "run": position,
            "cause": cause.replace("_", " ").replace("cpu", "CPU"),
            "text": explanation_text(diagnosis),
            "is_notable": diagnosis.is_notable,
            "usual_ns": compared and compared.baseline.duration_ns,
            "usual_run": compared and self._usual_run(diagnosis.run, compared.baseline),
            "is_doubtful": compared and compared.baseline.is_doubtful,
            "parts": parts,
        }

    def content(self) -> list[Content]:
        return list(self._by_position.values())

    def _explain(self, position: int, run: Run) -> None:
        self.add(position, diagnose(self.runs.profile, run, self.baselines))

    def _explain_slow_runs(self, limit: int) -> int | None:
        """Return the position of the worst run, which is the one that `opscope explain` picks."""
        profile = self.runs.profile
        if not profile.slow_runs:
            return None
        # As in `opscope explain`, a truncated slow run is replaced by a complete copy in the ring.
        table = find_runs(profile).take(np.arange(len(profile.slow_runs)))
        runs = list(table.runs(profile.operators))
        worst = [identity(run) for run in runs].index(
            identity(worst_first(profile, table, self.baselines)[0])
        )

        def priority(at: int) -> tuple[bool, bool, int]:
            run = runs[at]
            return at == worst, run.error is not None, run.duration_ns - (usual_ns_of(run) or 0)

        for at in sorted(range(len(runs)), key=priority)[-limit:]:
            self._explain(self.runs.position_of_slow_run(at), runs[at])
        return self.runs.position_of_slow_run(worst)

    def _explain_tagged_runs(self, limit: int) -> None:
        """Use what is left of the limit, starting at the runs furthest above the running median."""
        ring = self.runs.ring
        runs = ring.runs(self.runs.profile.operators)
        for row in np.argsort(-ring.over_usual_ns(), kind="stable"):
            if len(self._by_position) >= limit:
                return
            if ring.tag[row] is not None or ring.trace_id[row] is not None:
                position = self.runs.include(ring, row)
                if position not in self._by_position:
                    self._explain(position, runs[row])

    def _usual_run(self, run: Run, baseline: Baseline) -> int | None:
        """Return the run of the baseline to draw beneath `run`: the one nearest to its duration."""
        table = baseline.runs

        def unsuitability(row: int) -> tuple[int, ...]:
            return (
                bool(table.event_count[row]) != bool(run.events),
                int(table.truncated[row]),
                abs(int(table.duration_ns[row]) - baseline.duration_ns),
                self.runs.position_of(identity_at(table, row)) is None,
                int(table.started_at_ns[row]),
            )

        best = min(range(len(table.id)), key=unsuitability, default=None)
        return None if best is None else self.runs.include(table, best)
