"""The arithmetic that a call needs."""

from opscope._work.call import Call


def flops_of(call: Call) -> int | None:
    """Twice the multiply-adds. None for a type without a rule, or if a shape is not known."""
    return None
