"""Refuses an export that would fill the memory with copies of text which the profile holds once."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from opscope._analysis.find_runs import find_runs
from opscope._errors import UsageError
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator
from opscope._profile.tensor_spec import shapes_text
from opscope._words import printable

MAX_REPEATED_BYTES = 2 << 30
MAX_PACKED_BYTES = 32 << 30  # For a format that stores a repeated text once, and is made in parts.
SMALLER = "export its totals as pprof, or record with a smaller buffer_events"

Texts = Iterable[object]
"""Values of a row, of which only the strings count."""


def check_events(
    profile: ProfileData,
    purpose: str,
    of_operator: Callable[[Operator], Texts],
    *,
    each_has_its_run: bool = False,
    is_packed: bool = False,
) -> int:
    """For a format in which each event has its operator's texts, and perhaps its run's too.

    Gives the most bytes of them that one event can have.
    """
    table, size = find_runs(profile), _sizer()
    size_of_shapes = functools.cache(lambda items: size([shapes_text(items)]))
    runs = zip(table.input_shapes, table.host, table.tag, table.error, strict=True)
    run_bytes = [size_of_shapes(tuple(shapes.items())) + size(texts) for shapes, *texts in runs]
    operator_bytes = np.array([size(of_operator(each)) for each in profile.operators], float)
    total = np.dot(np.array(run_bytes, float), 1 + table.event_count * each_has_its_run)
    total += operator_bytes[table.event_operator].sum()
    _check(float(total), MAX_PACKED_BYTES if is_packed else MAX_REPEATED_BYTES, purpose, SMALLER)
    return max(run_bytes, default=0) + int(operator_bytes.max(initial=0))


def check_parents(profile: ProfileData, purpose: str) -> None:
    """For a format in which each operator has its parent's name."""
    names = (each.parent.name for each in profile.operators if each.parent)
    _check(_sizer()(names), MAX_REPEATED_BYTES, purpose, "export it as pprof")


def _sizer() -> Callable[[Texts], int]:
    size = functools.cache(lambda text: len(printable(text).encode()))
    return lambda texts: sum(size(text) for text in texts if isinstance(text, str))


def _check(repeated_bytes: float, limit: int, purpose: str, way_out: str) -> None:
    if repeated_bytes > limit:
        raise UsageError(
            f"{purpose} would hold {repeated_bytes / 2**30:,.1f} GiB of repeated names, tags, "
            f"errors and shapes, past the limit of {limit >> 30} GiB; {way_out}"
        )
