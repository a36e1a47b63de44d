"""Size limits for the values that many runs or events share.

A file holds a shared value once, but an export or a report may repeat the value for each use. So a
small file could produce a huge output. The limits are higher than anything that a recorder writes,
and every reader enforces them.
"""

from opscope._profile.operator import Operator, OperatorRow, weights_of

MAX_LABEL_LENGTH = 1000  # For a run's tag or host.
MAX_TEXT_LENGTH = 100_000  # For a run's error, or an operator's name, type or placement.
# For the dimensions of one tensor of an operator. Also for a run, where the number of inputs and
# the number of all their dimensions are added together.
MAX_DIMENSIONS = 2048
# A tensor's size in bytes is below 2 to this power. No real tensor is larger, and sums of such
# sizes still fit in 64 bits.
TENSOR_BYTES_BITS = 49
MAX_TENSOR_BYTES = 1 << TENSOR_BYTES_BITS


def past_limit(operator: Operator | OperatorRow) -> str | None:
    """Return a message that says which limit the operator exceeds, or None if there is none."""
    texts = {"name": operator.name, "type": operator.op_type, "placement": operator.placement}
    for what, text in texts.items():
        if len(text or "") > MAX_TEXT_LENGTH:
            excess = f"a {what} of over {MAX_TEXT_LENGTH:,} characters"
            return f"operator {operator.name[:40]!r} has {excess}"
    weights = operator.weights if isinstance(operator, OperatorRow) else weights_of(operator)
    for what, tensors in (("input", operator.inputs + weights), ("output", operator.outputs)):
        if any(len(each.shape or ()) > MAX_DIMENSIONS for each in tensors):
            excess = f"an {what} of over {MAX_DIMENSIONS:,} dimensions"
            return f"operator {operator.name[:40]!r} has {excess}"
    return None
