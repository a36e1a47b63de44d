"""Finds the operators whose sizes can differ between runs that have the same input shapes."""

from collections import defaultdict
from collections.abc import Sequence

from opscope._profile.operator import Operator

# The values that they read decide how large their outputs are.
_SELECTING = frozenset({
    "Compress", "NonMaxSuppression", "NonZero", "Unique", "ImageDecoder",
    "StringNormalizer", "StringSplit", "Tokenizer", "RemovePadding",
    "WHERE", "UNIQUE", "SEGMENT_SUM", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5",
})  # fmt: skip


def sized_by_values(operators: Sequence[Operator]) -> set[str]:
    """Return the names of the operators that select by value, and of all that depend on them."""
    waiting = [each for each in operators if each.op_type in _SELECTING]
    if not waiting:
        return set()
    # Old exporters write a range as the NonZero of a tensor of ones, whose size alone decides.
    filled = {s.name for op in operators if op.op_type == "ConstantOfShape" for s in op.outputs}
    waiting = [op for op in waiting if not (op.inputs and {s.name for s in op.inputs} <= filled)]
    readers: dict[str, list[Operator]] = defaultdict(list)
    for each in operators:
        for spec in each.inputs:
            readers[spec.name].append(each)
    readers.pop("", None)
    found: set[str] = set()
    while waiting:
        operator = waiting.pop()
        if operator.name in found:
            continue
        found.add(operator.name)
        for spec in operator.outputs:
            waiting += readers.pop(spec.name, ())
        # A branch or a loop passes on what its body has selected.
        if operator.parent:
            waiting.append(operator.parent)
    return found
