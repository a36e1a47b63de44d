"""Makes the rows of `minutes`.

What is still to be shipped is the slot's totals, which only grow, minus the sums of the spooled
rows. The slot's history only says to which minutes that difference belongs. So the rows add up
exactly, also after a `clear`, after the history has wrapped, and when a minute is shipped in parts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from opscope._block.snapshot import SeriesTotals
from opscope._folder.recordings import RecordingContent
from opscope._profile.columns import ABSENT, Column
from opscope._profile.history import MINUTE_NS
from opscope._profile.tree import OperatorTree
from opscope._ship.progress import Progress
from opscope._ship.tables import INSTANT, TEXT, Rows, rows_of
from opscope._words import well_formed

# The shipper looks at each slot just after a minute has ended. If it does so within this time, the
# runs that were cleared since its last look count towards that minute.
_LATE_NS = 2 * 10**9


@dataclass(frozen=True)
class _Part:
    minute: int | None  # None if it is not known.
    figures: Column  # Calls and total times, each for whole runs and then for each operator.


def minute_rows(
    content: RecordingContent, progress: Progress, now_ns: int, *, with_open: bool
) -> tuple[Progress, list[Rows]]:
    """Return the new progress and the new rows. `now_ns` is from before the slot was read.

    The minute that has not ended yet waits, unless `with_open` is set.
    """
    totals, now = content.snapshot.series_totals(), now_ns // MINUTE_NS
    spooled = np.zeros_like(totals.lifetime)
    known = min(len(progress.calls), spooled.shape[1])
    spooled[:, :known] = progress.calls[:known], progress.total_ns[:known]
    parts = list(_newest_first(totals, np.maximum(totals.lifetime - spooled, 0), progress, now_ns))
    cleared = totals.cleared_runs
    if parts and not with_open and (parts[0].minute or 0) >= now:
        del parts[0]
        if progress.minute == now:  # Runs that were cleared in this minute are waiting too.
            cleared = progress.cleared
    if progress.missed and not parts:
        parts = [_Part(now, np.zeros_like(spooled))]

    rows: list[Rows] = []
    for part in reversed(parts):
        spooled += part.figures
        rows += _rows(content, totals, part, progress.missed if part is parts[0] else 0, now)
    calls, total_ns = map(tuple, spooled.tolist())
    return replace(
        progress, missed=0, calls=calls, total_ns=total_ns, minute=now, cleared=cleared
    ), rows


def _newest_first(
    totals: SeriesTotals, left: Column, progress: Progress, now_ns: int
) -> Iterator[_Part]:
    """Share out what is `left` among the minutes. What is left is always the slot's newest runs."""
    since = progress.minute
    # A `clear` takes a session's minutes out of the history. The minutes before them are then the
    # newest, but may have been shipped already.
    has_gap = since is not None and totals.cleared_runs != progress.cleared
    for number, figures in zip(totals.minutes[::-1], totals.history[::-1], strict=True):
        if not left.any() or (has_gap and since is not None and number <= since):
            break
        if (part := np.minimum(figures, left)).any():
            yield _Part(number, part)
            left = left - part
    if left.any():
        is_known = since is not None and 0 <= now_ns - since * MINUTE_NS < MINUTE_NS + _LATE_NS
        yield _Part(since if is_known else None, left)


def _rows(
    content: RecordingContent, totals: SeriesTotals, part: _Part, missed: int, now: int
) -> Iterator[Rows]:
    """A row for the whole runs, and then one for each operator that has a part in their time."""
    metadata, (calls, total_ns) = content.metadata, part.figures
    # `own_times` puts the remainder last, but here the whole run comes first.
    self_ns = np.roll(OperatorTree(totals.parents).own_times(total_ns[1:], total_ns[0]), 1)
    used = np.flatnonzero(calls[1:] | total_ns[1:] | self_ns[1:]).tolist()
    series, nothing = np.array([-1, *used]) + 1, [None] * len(used)
    keys, parents = totals.operators, totals.parents
    start_us = None if part.minute is None else part.minute * MINUTE_NS // 1000
    environment = [
        (well_formed(name), well_formed(str(value)))
        for name, value in metadata.environment.items()
        if value is not None
    ]
    columns = {
        "host": pa.repeat(pa.scalar(content.snapshot.host(metadata), TEXT), len(series)),
        "minute": pa.repeat(pa.scalar(start_us, INSTANT), len(series)),
        **{
            name: [None, *(keys[op][at] for op in used)]
            for at, name in enumerate(("operator", "op_type", "placement"))
        },
        "parent": [None, *(None if parents[op] == ABSENT else keys[parents[op]][0] for op in used)],
        "calls": calls[series],
        "total_ns": total_ns[series],
        "self_ns": self_ns[series],
        "missed_runs": [missed, *nothing],
        "sample_every": np.full(len(series), metadata.sample_every),
        "environment": [environment, *nothing],
    }
    times_ns = np.full(len(series), (now if part.minute is None else part.minute) * MINUTE_NS)
    return rows_of("minutes", metadata, content.slot_id, times_ns, columns)
