"""Refuses an export that could fill a disk.

A profile holds each name, tag, error and shape once. Some formats repeat them for every event.
"""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from opscope._errors import UsageError
from opscope._export.kept import KeptTables
from opscope._export.models import Models
from opscope._profile.operator import Operator
from opscope._profile.tensor_spec import shapes_text

MAX_REPEATED_BYTES = 32 << 30


def check_events(
    models: Models,
    tables: KeptTables,
    of_operator: Callable[[Operator], Iterable[object]],
    *,
    each_has_its_run: bool = False,
) -> None:
    """Raise UsageError if the texts that are repeated for runs and events exceed the limit.

    `of_operator` returns the values that the format writes for each event of an operator. Set
    `each_has_its_run` if the format also writes the run's texts for each event.
    """
    of_shapes = functools.cache(lambda items: len(shapes_text(items)))
    size = 0.0
    for profile, table in tables:
        runs = zip(
            table.input_shapes, table.host, table.tag, table.error, table.trace_id, strict=True
        )
        of_run = [of_shapes(tuple(shapes.items())) + text_size(texts) for shapes, *texts in runs]
        of_event = np.array([text_size(of_operator(each)) for each in profile.operators], float)
        uses = 1 + table.event_count * each_has_its_run
        size += np.dot(np.array(of_run, float), uses) + of_event[table.event_operator].sum()
        size += text_size([models.label(profile)]) * (len(of_run) + len(table.event_operator))
    check_size(size)


def text_size(values: Iterable[object]) -> int:
    """Estimate the size of the strings in `values`, at one byte per character."""
    return sum(len(value) for value in values if isinstance(value, str))


def check_size(repeated_bytes: float) -> None:
    if repeated_bytes > MAX_REPEATED_BYTES:
        raise UsageError(
            f"the file would hold {repeated_bytes / 2**30:,.1f} GiB of repeated names, tags, "
            f"errors and shapes, past the limit of {MAX_REPEATED_BYTES >> 30} GiB; export its "
            "totals as pprof, or record with a smaller buffer_events"
        )
