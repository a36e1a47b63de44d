"""Reads the runs in one of the block's two stores: the ring, or the kept (slow and usual) runs."""

import dataclasses
import functools
import struct
from collections.abc import Hashable, Mapping, Sequence
from itertools import islice

import numpy as np

from opscope import _native
from opscope._block.classes import names_in
from opscope._block.metadata import Metadata
from opscope._profile.columns import ABSENT, Column, LazySequence, frozen
from opscope._profile.run_table import RUN_COLUMNS, RunTable, run_of_each_event
from opscope._profile.runs import InputShapes, Novelty
from opscope._words import text_of

# A mask that removes START_UNKNOWN_BIT from an event's start.
POSITION_BITS = _native.START_UNKNOWN_BIT - 1
_WORD = 8
# The details of a run, in the order in which they are stored. Each is padded to whole words.
_TAG, _SHAPES, _ERROR, _TRACE_ID = range(4)


@functools.lru_cache(maxsize=64)  # Most runs have the same shapes as an earlier run.
def _numbered_shapes(raw: bytes) -> tuple[tuple[int, tuple[int, ...]], ...]:
    """Decode a run's shapes. Each is stored as the input's number, its rank and its dimensions."""
    words = iter(memoryview(raw).cast("q"))
    shapes = [(number, tuple(islice(words, max(next(words, 0), 0)))) for number in words]
    # Only a damaged file has negative values.
    return tuple((number, shape) for number, shape in shapes if min((number, *shape)) >= 0)


@functools.lru_cache(maxsize=64)
def _session_id(number: int) -> str | None:
    return None if number == ABSENT else f"{number:016x}"


def _trace_id(raw: bytes) -> str | None:
    return struct.pack(">2Q", *struct.unpack("2Q", raw)).hex() if raw else None


def _in_order_of_starts(event_count: Column, start_ns: Column, operator: Column) -> Column | slice:
    """Return an index that sorts each run's events by their start.

    The recorder wrote the events in the order in which they ended. If two events start at the same
    time, the operator with the lower position comes first, so a parent comes before its children.
    """
    run = run_of_each_event(event_count)
    if np.all((start_ns[1:] > start_ns[:-1]) | (run[1:] != run[:-1])):  # Nothing is nested.
        return slice(None)
    return np.lexsort((operator, start_ns, run))


def host_names(texts: Mapping[str, bytes], metadata: Metadata) -> list[str | None]:
    """Return the hosts by number. ABSENT picks the last, which is a 0.2.0 file's only host."""
    return [*names_in(texts["hosts"]), metadata.host]


class RunStore:
    def __init__(self, copy: "_native.Copy", prefix: str) -> None:
        self._columns, self._texts = copy
        self._prefix = prefix
        self._details = self._texts[f"{prefix}details"]
        sizes = [self["run.tag_bytes"], self["run.shape_words"] * _WORD, self["run.error_bytes"]]
        sizes.append(self.flagged(_native.FLAG_TRACED) * _native.TRACE_ID_WORDS * _WORD)
        self._sizes = np.stack(sizes, axis=1)
        padded = -(-self._sizes // _WORD) * _WORD
        self._starts = padded.cumsum().reshape(padded.shape) - padded

    def __getitem__(self, name: str) -> Column:
        return self._columns[self._prefix + name]

    def flagged(self, flag: int) -> Column:
        return frozen(self["run.flags"] & flag != 0)

    def _detail(self, run: int, part: int) -> bytes:
        start = self._starts[run, part]
        return self._details[start : start + self._sizes[run, part]]

    def _all_details(self, part: int) -> list[bytes]:
        starts, sizes = self._starts[:, part], self._sizes[:, part]
        if not sizes.any():
            return [b""] * len(sizes)
        places = map(slice, starts.tolist(), (starts + sizes).tolist())
        return list(map(self._details.__getitem__, places))

    def for_bulk(self, table: RunTable) -> tuple[RunTable, dict[str, Sequence[Hashable]]]:
        """Prepare the ring's `table` for a reader of all of its values, who needs to be quick.

        The columns in which most runs differ are decoded in one go. For the others there is a key
        for each run, and runs with the same key have the same value.
        """
        tags = [text_of(tag) if tag else None for tag in self._all_details(_TAG)]
        trace_ids = [_trace_id(raw) if raw else None for raw in self._all_details(_TRACE_ID)]
        return dataclasses.replace(table, tag=tags, trace_id=trace_ids), {
            "host": self["run.host"].tolist(),
            "session_id": self["run.session"].tolist(),
            "shape_class": self["run.shape_class"].tolist(),
            "input_shapes": self._all_details(_SHAPES),
            "error": self._all_details(_ERROR),
        }

    def _input_shapes(self, run: int, names: Sequence[str]) -> InputShapes:
        shapes = _numbered_shapes(self._detail(run, _SHAPES))
        return {names[number]: shape for number, shape in shapes if number < len(names)}

    def _error(self, run: int, operator_names: Sequence[str]) -> str | None:
        if not self["run.flags"][run] & _native.FLAG_ABANDONED:
            return text_of(self._detail(run, _ERROR)) or None
        reached = self["run.reached"][run]
        where = "" if reached == ABSENT else f", having reached operator {operator_names[reached]}"
        return f"the process died during this run{where}"

    def _part_of_duration(self, name: str) -> Column:
        share = self[f"run.{name}_share"]
        part_ns = self["run.duration_ns"] // _native.WHOLE_SHARE * (share - 1)
        return frozen(np.where(share, part_ns, ABSENT))

    def table(
        self,
        metadata: Metadata,
        positions: Column,
        operator_names: Sequence[str],
        class_labels: Sequence[str],
    ) -> RunTable:
        """Return the runs as a RunTable.

        `positions` maps an operator's id to its position in the profile's operators.
        """
        rows = range(len(self["run.id"]))
        operator, start_ns = positions[self["event.operator"]], self["event.start_ns"]
        order = _in_order_of_starts(self["run.event_count"], start_ns & POSITION_BITS, operator)
        novelty = self.flagged(_native.FLAG_NEW_SHAPE) * int(Novelty.NEW_SHAPE)
        # Most columns are stored in the block under the same name. The others are computed here.
        stored = {
            column.name: self[f"run.{column.name}"]
            for column in RUN_COLUMNS
            if f"{self._prefix}run.{column.name}" in self._columns
            and column.name not in ("host", "shape_class")
        }
        stored["page_faults"] = stored["page_faults"] - 1
        labels = [None, *class_labels]
        if metadata.pid is not None:
            stored["pid"] = np.full(len(rows), metadata.pid)
        hosts = host_names(self._texts, metadata)
        inputs = names_in(self._texts["input_names"]) or metadata.input_names
        # The lazy columns use a store without events, so that those are not in memory twice.
        of_runs = {k: v for k, v in self._columns.items() if k.startswith(f"{self._prefix}run.")}
        lean = RunStore((of_runs, self._texts), self._prefix)
        return RunTable.of(
            **stored,
            is_dated=True,
            sampled=self.flagged(_native.FLAG_SAMPLED),
            truncated=self.flagged(_native.FLAG_TRUNCATED),
            novelty=frozen(
                np.where(self.flagged(_native.FLAG_FIRST_RUN), Novelty.FIRST_RUN, novelty)
            ),
            strided_input=self.flagged(_native.FLAG_STRIDED_INPUT),
            launch_only=self.flagged(_native.FLAG_LAUNCH_ONLY),
            waiting_ns=self._part_of_duration("waiting"),
            throttled_ns=self._part_of_duration("throttled"),
            shape_class=LazySequence(lambda at: labels[lean["run.shape_class"][at]], rows),
            host=LazySequence(lambda at: hosts[lean["run.host"][at]], rows),
            session_id=LazySequence(lambda at: _session_id(int(lean["run.session"][at])), rows),
            tag=LazySequence(lambda at: text_of(lean._detail(at, _TAG)) or None, rows),
            trace_id=LazySequence(lambda at: _trace_id(lean._detail(at, _TRACE_ID)), rows),
            error=LazySequence(lambda at: lean._error(at, operator_names), rows),
            input_shapes=LazySequence(lambda at: lean._input_shapes(at, inputs), rows),
            event_operator=frozen(operator[order]),
            event_start_ns=frozen(np.maximum(start_ns, ABSENT)[order]),
            event_duration_ns=frozen(self["event.duration_ns"][order]),
        )
