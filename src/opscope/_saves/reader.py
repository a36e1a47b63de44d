"""Reads the sections of a save that are asked for, and checks each one as it is read."""

import contextlib
import os
import sys
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from opscope._errors import DamagedFileError, OpscopeError
from opscope._profile.columns import Column
from opscope._profile.data import ProfileData
from opscope._profile.minute_table import MinuteTable, summed
from opscope._profile.origins import Origin
from opscope._profile.run_table import RunTable
from opscope._profile.seen import TABLES
from opscope._profile.window import EARLIEST, LATEST
from opscope._saves import arrays, layout
from opscope._saves.layout import Section
from opscope._saves.parts import Outline, Periods, Runs
from opscope._storage import document, json_reader
from opscope._storage.json_values import InconsistentError, require
from opscope._storage.saved_events import checked_events
from opscope._storage.saved_origins import read_origin
from opscope._storage.saved_runs import SavedRuns, read_run_columns

_Value = TypeVar("_Value")


class ChangedError(OpscopeError):
    """A file was replaced or deleted while it was being read."""


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    kinds = InconsistentError, zlib.error, msgspec.DecodeError, UnicodeDecodeError, RecursionError
    try:
        yield
    except kinds as error:
        raise DamagedFileError(f"it is damaged: {error}; copy or save it again") from error


class SaveFile:
    """A save on disk. This holds no descriptor and no content, so a reader can keep thousands."""

    __slots__ = ("_stamp", "path")

    def __init__(self, path: str) -> None:
        self.path = path
        self._stamp: int | None = None

    def _read(self, offset: int, size: int) -> bytes:
        """A negative offset counts from the end. The result is short if the file is."""
        try:
            with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slower)
                status = os.fstat(file.fileno())
                stamp = hash((status.st_ino, status.st_size, status.st_mtime_ns))
                if self._stamp not in (None, stamp):
                    raise ChangedError("it was replaced while it was being read")
                self._stamp = stamp
                file.seek(
                    min(offset if offset >= 0 else max(status.st_size + offset, 0), status.st_size)
                )
                return file.read(min(size, status.st_size))
        except FileNotFoundError as error:
            raise ChangedError("it was deleted while it was being read") from error

    def prefetch(self, start: int, end: int) -> None:
        """Ask for these bytes now, so that a slow disk fetches those of many files at once."""
        if sys.platform == "linux" and 0 < end - start < layout.MAX_SECTION_BYTES:
            with contextlib.suppress(OSError), open(self.path, "rb", buffering=0) as file:  # noqa: PTH123
                os.posix_fadvise(file.fileno(), start, end - start, os.POSIX_FADV_WILLNEED)

    def section(self, section: Section) -> bytes:
        limit = layout.MAX_SECTION_BYTES
        unpacker = zlib.decompressobj()
        content = unpacker.decompress(self._read(section[0], min(section[1], 2 * limit)), limit + 1)
        require(len(content) <= limit, f"a section unpacks to over {limit >> 20} MiB")
        require(unpacker.eof, "a section is cut off")
        return content

    def json(self, section: Section, kind: type[_Value]) -> _Value:
        return msgspec.json.decode(self.section(section), type=kind)

    @_checking()
    def entries(self) -> list[Section]:
        header, footer = self._read(0, layout.HEADER.size), self._read(-layout.FOOTER.size, 1 << 10)
        if not layout.MAGIC.startswith(header[: len(layout.MAGIC)]):
            raise DamagedFileError("it does not start as a save does; copy or save it again")
        if len(header) == layout.HEADER.size:
            _, major, minor = layout.HEADER.unpack(header)
            if major > layout.MAJOR_VERSION:
                raise DamagedFileError(
                    f"it is a save of format {major}.{minor}, newer than the "
                    f"{layout.MAJOR_VERSION}.x that this opscope reads; upgrade opscope"
                )
        if len(footer) < layout.FOOTER.size or not footer.endswith(layout.END):
            raise DamagedFileError("it is cut off; copy or save it again")
        offset, size, _ = layout.FOOTER.unpack(footer)
        return list(dict.fromkeys(self.json((offset, size), layout.Index).entries))

    @_checking()
    def part(self, entry: Section) -> "SavedPart":
        return SavedPart(self, self.json(entry, layout.Entry))


class SavedPart:
    """A `Part` in a save."""

    def __init__(self, file: SaveFile, entry: layout.Entry) -> None:
        self._file, self._entry = file, entry
        self.is_pruned = entry.is_pruned

    @cached_property
    def origins(self) -> tuple[Origin, ...]:
        return tuple(map(read_origin, self._entry.origins))

    @property
    def outline(self) -> Outline:
        return self._entry.outline

    def prefetch(self) -> None:
        """Ask for the oldest minutes and the slow runs, which are needed of almost every save."""
        entry = self._entry
        first = entry.history[0].arrays if entry.history else entry.slow_table.runs
        self._file.prefetch(first[0], sum(entry.usual_table.events))

    @_checking()
    def totals(self) -> ProfileData:
        totals = json_reader.checked_profile(self._file.json(self._entry.totals, document.Document))
        tables = (getattr(totals, name) for name in TABLES)
        require(
            (len(totals.operators), totals.latency.count)
            == (self.outline.operators, self.outline.runs)
            and not (totals.minutes or any(len(table.id) for table in tables))
            and (totals.time_unit == "ns" or not self._entry.history),
            "a slot's totals do not match its entry",
        )
        return replace(totals, origins=self.origins)

    @_checking()
    def runs(self, name: str) -> Runs:
        saved: layout.SavedTable = getattr(self._entry, name)
        table = read_run_columns(self._file.json(saved.runs, SavedRuns), name)

        @_checking()
        def take(rows: Column) -> RunTable:
            packed = arrays.packed_arrays(self._file.section(saved.events), 4)
            require(
                {each.planes.shape[1] for each in packed} == {sum(table.event_count.tolist())},
                f"{name} has not the events that its runs count",
            )
            events = table.events_of(rows)
            operator, gap_ns, ns, has_start = (each.values(events) for each in packed)
            chosen = table.take(rows, with_events=False)
            columns: dict[str, Any] = checked_events(
                operator,
                gap_ns,
                ns,
                has_start != 0,
                f"{name}.events",
                chosen.event_count,
                self.outline.operators,
            )
            return replace(chosen, **columns)

        return Runs(table, take)

    def minutes(self, since: int, until: int) -> Iterator[MinuteTable]:
        for hour in self._entry.history:
            if since <= hour.minutes[1] and hour.minutes[0] < until:
                yield self._minutes(hour.arrays, self._entry.class_labels).between(since, until)

    @_checking()
    def _minutes(self, section: Section, labels: list[str]) -> MinuteTable:
        return arrays.unpack_minutes(self._file.section(section), self.outline.operators, labels)

    @_checking()
    def periods(self) -> Periods:
        rows = self._minutes(self._entry.periods, []).rows()
        require(len(rows) == 2, "a slot's periods are missing")
        return Periods(*rows)

    def profile(self) -> ProfileData:
        """Read all of it."""
        tables: dict[str, Any] = {}
        for name in TABLES:
            table, take = self.runs(name)
            tables[name] = take(table.every_row)
        hours = list(self.minutes(EARLIEST, LATEST))
        return replace(self.totals(), **tables, minutes=summed(hours).rows() if hours else ())
