"""Writes a save, one slot at a time, from its start to its end."""

import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from opscope._errors import OpscopeError
from opscope._profile.columns import frozen
from opscope._profile.minute_table import MinuteTable
from opscope._profile.run_table import RunTable
from opscope._profile.window import EARLIEST, LATEST
from opscope._saves import arrays, layout
from opscope._saves.layout import Section
from opscope._saves.parts import ProfilePart
from opscope._storage import json_writer
from opscope._storage.saved_events import SavedEvents, gaps_of
from opscope._storage.saved_origins import write_origin
from opscope._storage.saved_runs import write_runs
from opscope._version import __version__
from opscope._words import well_formed

_LEVEL = 1  # Most of a save is timing noise, which no higher level makes much smaller.


def encode(parts: Iterable[tuple[ProfilePart, bool]]) -> Iterator[bytes]:
    """Yield the file in chunks. Each part has a flag that is true if its slot is pruned."""
    sections, entries = _Sections(), []
    for part, is_pruned in parts:
        entries.append(sections.add_json(_entry(part, is_pruned, sections)))
        yield sections.take()
    index = sections.add_json(layout.Index(__version__, time.time_ns(), entries))
    yield sections.take() + layout.FOOTER.pack(*index, layout.END)


class _Sections:
    def __init__(self) -> None:
        header = layout.HEADER.pack(layout.MAGIC, layout.MAJOR_VERSION, layout.MINOR_VERSION)
        self._chunks, self._end = [header], len(header)

    def add(self, content: bytes) -> Section:
        if len(content) > layout.MAX_SECTION_BYTES:
            raise OpscopeError(
                f"a part of the save would be larger than the {layout.MAX_SECTION_BYTES >> 20} MiB "
                "that opscope reads; record with a smaller buffer_events"
            )
        packed = zlib.compress(content, _LEVEL)
        self._chunks.append(packed)
        self._end += len(packed)
        return self._end - len(packed), len(packed)

    def add_json(self, value: object) -> Section:
        return self.add(msgspec.json.encode(value))

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def _entry(part: ProfilePart, is_pruned: bool, sections: _Sections) -> layout.Entry:
    profile = part.profile
    (minutes,) = part.minutes(EARLIEST, LATEST)
    periods = [replace(row, number=at) for at, row in enumerate(part.periods())]
    return layout.Entry(
        origins=list(map(write_origin, part.origins)),
        outline=part.outline,
        is_pruned=is_pruned,
        totals=sections.add(json_writer.encode(part.totals())),
        periods=sections.add(arrays.pack_minutes(MinuteTable.of(periods, len(profile.operators)))),
        run_table=_table(profile.run_table, sections),
        # What a reader needs even of a save that a later one replaces lies together, at the end:
        # the oldest minutes and the slow runs.
        history=list(_hours(minutes, sections))[::-1],
        slow_table=_table(profile.slow_table, sections),
        usual_table=_table(profile.usual_table, sections),
        class_labels=list(map(well_formed, minutes.class_labels)),
    )


def _table(table: RunTable, sections: _Sections) -> layout.SavedTable:
    gap_ns, has_start = gaps_of(table)
    events = table.event_operator, gap_ns, table.event_duration_ns, frozen(has_start)
    runs = write_runs(table, SavedEvents([], [], []))
    return layout.SavedTable(sections.add_json(runs), sections.add(arrays.pack(events)))


def _hours(minutes: MinuteTable, sections: _Sections) -> Iterator[layout.SavedHour]:
    size = layout.MINUTES_IN_A_SECTION
    for start in reversed(range(0, len(minutes.number), size)):
        first, last = minutes.number[start : start + size][[0, -1]].tolist()
        rows = minutes.between(first, last + 1)
        yield layout.SavedHour((first, last), sections.add(arrays.pack_minutes(rows)))
