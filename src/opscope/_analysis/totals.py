"""Where the time went. Every total is of operators' own time, so nothing is counted twice."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator


@dataclass(frozen=True, slots=True)
class Total:
    """The operators of one type or placement, taken together."""

    name: str | None
    operators: int
    calls: int
    self_ns: int


def by_type(profile: ProfileData) -> list[Total]:
    """A total for each operator type, largest first."""
    return _totals(profile, lambda operator: operator.op_type)


def by_placement(profile: ProfileData) -> list[Total]:
    """A total for each provider or delegate, largest first."""
    return _totals(profile, lambda operator: operator.placement)


def costliest(operators: Iterable[Operator], count: int) -> list[Operator]:
    """Return the `count` operators with the most own time. Ties keep their order."""
    return sorted(operators, key=lambda operator: -operator.self_ns)[:count]


def own_time_ns(operators: Iterable[Operator]) -> int:
    return sum(operator.self_ns for operator in operators)


def _totals(profile: ProfileData, name_of: Callable[[Operator], str | None]) -> list[Total]:
    groups = defaultdict(list)
    for operator in profile.operators:
        groups[name_of(operator)].append(operator)
    totals = [
        Total(name, len(group), sum(each.time.count for each in group), own_time_ns(group))
        for name, group in groups.items()
    ]
    return sorted(totals, key=lambda total: -total.self_ns)
