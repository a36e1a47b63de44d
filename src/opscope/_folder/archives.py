"""Archives. An archive holds the sum of what dead workers recorded of one model, up to a limit."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from opscope._errors import DamagedFileError
from opscope._folder import files
from opscope._native import SLOW_RUN_HALF_LIFE_NS
from opscope._profile.columns import Column, frozen
from opscope._profile.counters import Counters
from opscope._profile.data import ProfileData
from opscope._profile.run_table import RunTable
from opscope._profile.runs import shapes_key
from opscope._storage import document, json_reader, json_writer
from opscope._storage.atomic import sync
from opscope._storage.json_values import Integer, Natural
from opscope._storage.saved_stats import SavedStats, write_stats

_Struct = TypeVar("_Struct", bound=msgspec.Struct)

_VERSION = 1
# These limits bound an archive's size. The size also depends on the model's number of operators.
MAX_RUNS, MAX_EVENTS, MAX_MINUTES = 2048, 1 << 15, 360
SLOW_RUNS_OF_A_KIND, MAX_SLOW_EVENTS = 24, 1 << 18


@dataclass(frozen=True)
class Archive:
    profile: ProfileData
    counters: Counters
    # The names of the recording files that were folded into this archive. If such a file still
    # exists, it must not be counted again.
    absorbed: tuple[str, ...]


class _Version(msgspec.Struct):
    opscope_archive: int


class _Saved(_Version):
    absorbed: tuple[str, ...]
    profile: document.Document
    latency: SavedStats
    failed_runs: Natural
    operators: list[tuple[str, str, str, Natural, Integer]]


def read_archive(path: Path) -> Archive:
    with files.opened(path) as descriptor:
        if os.fstat(descriptor).st_size > document.MAX_FILE_BYTES:
            raise DamagedFileError("it is larger than any archive")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return _decoded(file.read(), path.name)


def _parsed(content: bytes, kind: type[_Struct]) -> _Struct:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedFileError(str(error)) from error


def _decoded(content: bytes, name: str) -> Archive:
    version = _parsed(content, _Version).opscope_archive
    if version != _VERSION:
        raise DamagedFileError(f"the archive is of format {version}, which needs a newer opscope")
    saved = _parsed(content, _Saved)
    counters = Counters(
        json_reader.stats_of(saved.latency, "latency", name),
        saved.failed_runs,
        tuple(row[:3] for row in saved.operators),
        frozen([row[3] for row in saved.operators]),
        frozen([row[4] for row in saved.operators]),
    )
    return Archive(json_reader.profile_of(saved.profile, name), counters, saved.absorbed)


def write_archive(path: Path, archive: Archive) -> None:
    counters = archive.counters
    columns = counters.operator_calls.tolist(), counters.operator_self_ns.tolist()
    saved = _Saved(
        _VERSION,
        archive.absorbed,
        json_writer.document_of(cut(archive.profile)),
        write_stats(counters.latency),
        counters.failed_runs,
        [(*key, calls, ns) for key, calls, ns in zip(counters.operators, *columns, strict=True)],
    )
    content = msgspec.json.encode(saved)
    # Check that the archive can be read back, because the files that it replaces will be deleted.
    _decoded(content, path.name)
    with files.created(path) as file:
        file.write(content)
        sync(file)


def _take_within_budget(table: RunTable, rows: Column, most_events: int) -> RunTable:
    """Take runs in the order of `rows`, and skip any that would exceed `most_events` in total."""
    fitting = []
    for row in dict.fromkeys(rows.tolist()):
        if table.event_count[row] <= most_events:
            most_events -= table.event_count[row]
            fitting.append(row)
    return table.take(frozen(sorted(fitting)))


def _ranked_slow_runs(slow: RunTable) -> Column:
    """Return the rows of the slow runs to keep, most important first. A row may appear repeatedly.

    The runs are ranked in four ways. Three correspond to the recorder's groups
    (native/recorder/slow_runs.h): failures, slowest runs and outliers. The result takes one row
    from each ranking in turn.
    """
    age = (slow.started_at_ns.max(initial=0) - slow.started_at_ns) / SLOW_RUN_HALF_LIFE_NS
    length = np.log2(slow.duration_ns + 1)
    excess = np.where(slow.usual_ns > 0, length - np.log2(np.maximum(slow.usual_ns, 1)), -np.inf)
    failed = np.array([error is not None for error in slow.error], bool)
    # The fourth ranking is by age alone, so that old spikes cannot keep a new spike out.
    scores = np.stack([np.where(failed, -age, -np.inf), length - age, excess - age, -age])
    best = np.argsort(-scores, kind="stable")[:, :SLOW_RUNS_OF_A_KIND]
    return frozen(best.T[np.isfinite(np.take_along_axis(scores, best, 1)).T])


def cut(profile: ProfileData) -> ProfileData:
    """Return the profile with only the runs and minutes that an archive keeps."""
    ring = profile.run_table
    newest_first = np.arange(len(ring.id))[::-1][:MAX_RUNS]
    fits = np.cumsum(ring.event_count[newest_first]) <= MAX_EVENTS
    runs = ring.take(frozen(newest_first[fits][::-1]))
    slow = _take_within_budget(
        profile.slow_table, _ranked_slow_runs(profile.slow_table), MAX_SLOW_EVENTS
    )

    usual = profile.usual_table
    latest = {shapes_key(shapes): row for row, shapes in enumerate(usual.input_shapes)}
    wanted = (shapes_key(shapes) for shapes in slow.input_shapes)
    beside = frozen([latest[shapes] for shapes in wanted if shapes in latest])
    return dataclasses.replace(
        profile,
        overwritten_runs=profile.overwritten_runs + len(ring.id) - len(runs.id),
        run_table=runs,
        slow_table=slow,
        usual_table=_take_within_budget(usual, beside, MAX_SLOW_EVENTS),
        minutes=profile.minutes[-MAX_MINUTES:],
    )
