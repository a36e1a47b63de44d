"""The public `Explanation`: why one run was slow."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import Cause, diagnose
from opscope._analysis.find_runs import run_with_id
from opscope._errors import UsageError
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.runs import Run
from opscope._text.explanation import explanation_text, slower_parts


@dataclass(frozen=True, slots=True, eq=False)
class Explanation:
    """Why a run was slow. `str()` gives a short paragraph.

    `cause` is None when the run was not slow, or when there is not enough evidence. `operators`
    lists the operators that took longer than usual, largest excess first. `excess_ns` maps each of
    their names to that excess. The excess is in the operator's own time, which leaves out its
    children.
    """

    cause: Cause | None
    operators: tuple[Operator, ...] = field(repr=False)
    excess_ns: Mapping[str, int] = field(repr=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def explain(profile: ProfileData, run: Run | int) -> Explanation:
    if not isinstance(run, Run):
        if isinstance(run, bool) or not hasattr(run, "__index__"):
            raise UsageError(f"explain takes a Run or a run's id, not {run!r}")
        run = run_with_id(profile, int(run))
    diagnosis = diagnose(profile, run, Baselines(profile))
    excess = [(part.operator, part.excess_ns) for part in slower_parts(diagnosis) if part.operator]
    return Explanation(
        diagnosis.cause,
        tuple(operator for operator, _ in excess),
        {operator.name: ns for operator, ns in excess},
        explanation_text(diagnosis),
    )
