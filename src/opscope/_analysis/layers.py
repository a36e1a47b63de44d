"""Groups the operators that are the same step of a repeated layer."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import median_low

from opscope._profile.operator import Operator
from opscope._profile.operator_names import known_name

_NUMBER = re.compile(r"(\d+)")
# The number of a layer, as in `/layer.3/`, `/3/`, `blocks.3.mlp` and `/block_3/`.
_LAYER_NUMBER = re.compile(
    r"(?<=[./])\d+(?=/|\.[a-z])|(?:(?<=layer|block)|(?<=layer_|block_))\d+(?=[./_])", re.IGNORECASE
)
# An operator that takes this many times the median of its group is listed alone.
_STANDS_OUT = 4


@dataclass(frozen=True, slots=True)
class LayerGroup:
    """One operator, or several of one type whose known names differ only in numbers."""

    operators: tuple[Operator, ...]

    @property
    def self_ns(self) -> int:
        return sum(operator.self_ns for operator in self.operators)

    @property
    def label(self) -> str:
        """The common name with `*` for the layer's number, and the number of operators.

        Many groups would share a pattern such as `Conv_*`. Such a group takes the name of its
        costliest operator.
        """
        costliest = known_name(max(self.operators, key=lambda operator: operator.self_ns))
        if (count := len(self.operators)) == 1:
            return costliest
        if not _LAYER_NUMBER.search(costliest):
            return f"{costliest} and {count - 1:,} alike"
        columns = zip(*(_NUMBER.split(known_name(each)) for each in self.operators), strict=True)
        pattern = "".join(column[0] if len(set(column)) == 1 else "*" for column in columns)
        return f"{pattern} \N{MULTIPLICATION SIGN}{count:,}"


def layer_groups(operators: Sequence[Operator]) -> list[LayerGroup]:
    """Put each operator into one group. The group with the most own time is first."""
    alike = defaultdict(list)
    for operator in operators:
        alike[_key(operator)].append(operator)
    groups = [LayerGroup(tuple(part)) for members in alike.values() for part in _split(members)]
    return sorted(groups, key=lambda group: -group.self_ns)


def _key(operator: Operator) -> Hashable:
    name, kind = known_name(operator), (operator.op_type, operator.placement)
    if len(parts := _LAYER_NUMBER.split(name)) > 1:
        return "layer", kind, tuple(parts)
    # A name such as `Conv_12` only counts the nodes. Such operators repeat a layer only if their
    # inputs are alike too.
    if operator.inputs:
        inputs = tuple((spec.dtype, spec.shape) for spec in operator.inputs)
        return "inputs", kind, tuple(_NUMBER.split(name)[::2]), inputs
    return operator.name


def _split(members: list[Operator]) -> list[list[Operator]]:
    """Take out the operators that are much slower than the rest, so that no group hides one."""
    if len(members) == 1:
        return [members]
    steady_ns = [steady_total_ns(each) for each in members]
    limit_ns = _STANDS_OUT * max(median_low(steady_ns), 1)
    pairs = list(zip(members, steady_ns, strict=True))
    alone = [[each] for each, ns in pairs if ns >= limit_ns]
    return [[each for each, ns in pairs if ns < limit_ns], *alone]


def steady_total_ns(operator: Operator) -> int:
    """Return the own time that the operator would have without its slow calls."""
    median_ns = operator.time.percentile(50)
    if median_ns is None:
        return operator.self_ns
    return min(operator.self_ns, median_ns * operator.time.count)
