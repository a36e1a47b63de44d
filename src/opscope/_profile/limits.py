"""How large the values may be that many runs or events share.

A file holds each of them once, and whatever uses it pays for each use. The limits lie above all
that a recorder writes, and every reader keeps to them.
"""

from opscope._profile.operator import Operator, OperatorRow

MAX_LABEL_LENGTH = 1000  # of a run's tag or host
MAX_TEXT_LENGTH = 100_000  # of a run's error, or an operator's name, type or placement
MAX_DIMENSIONS = 2048  # of an operator's input; or a run's inputs and their dimensions, in all


def past_limit(operator: Operator | OperatorRow) -> str | None:
    """What is too large in an operator, if anything is."""
    texts = {"name": operator.name, "type": operator.op_type, "placement": operator.placement}
    for what, text in texts.items():
        if len(text or "") > MAX_TEXT_LENGTH:
            excess = f"a {what} of over {MAX_TEXT_LENGTH:,} characters"
            return f"operator {operator.name[:40]!r} has {excess}"
    if any(len(each.shape or ()) > MAX_DIMENSIONS for each in operator.inputs):
        return f"operator {operator.name[:40]!r} has an input of over {MAX_DIMENSIONS:,} dimensions"
    return None
