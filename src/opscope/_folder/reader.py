"""Reads a whole recording folder, without a lock and without writing to it."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from opscope._errors import DamagedFileError, OpscopeError, reason_of
from opscope._folder import files
from opscope._folder.archives import Archive, read_archive
from opscope._folder.recordings import UNREADABLE, read_recording
from opscope._log import logger
from opscope._profile.columns import frozen
from opscope._profile.counters import Counters
from opscope._profile.data import ProfileData
from opscope._profile.model_info import ModelInfo, UnusedProviders
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run, RunInFlight, utc_time
from opscope._saves.layout import MAGIC

_Part = TypeVar("_Part")
_MAGICS = (b"opscope\0", b"opscopz\1")  # Of a block, and of a packed block.


@dataclass(frozen=True)
class ModelStatus:
    """What a live view needs to know about one model. The slow runs have no events."""

    model: ModelInfo
    backend: str
    counters: Counters
    live_workers: int
    slow_runs: Sequence[Run]
    in_flight: Sequence[RunInFlight] = ()
    shortfalls: Sequence[str] = ()  # What was not recorded, and why.
    unused_providers: UnusedProviders = dataclasses.field(default_factory=dict)
    # The parts of `counters` that are in slots, by the slot's id. Files of opscope 0.2.0 have none.
    slots: Mapping[str, Counters] = dataclasses.field(default_factory=dict)


def _listed(folder: Path, suffix: str) -> list[Path]:
    try:
        return files.listed(folder, suffix)
    except (OSError, ValueError) as error:
        raise OpscopeError(
            f"cannot read {folder}: {reason_of(error)}; give the path of a recording folder"
        ) from error


def read_each(paths: Sequence[Path], read: Callable[[Path], _Part]) -> Iterator[tuple[Path, _Part]]:
    for path in paths:
        try:
            yield path, read(path)
        except FileNotFoundError:
            pass  # The file was folded or deleted after it was listed.
        except UNREADABLE as error:
            logger.warning("%r is skipped: %s", str(path), reason_of(error))


def slot_paths(folder: Path) -> list[Path]:
    """List the slots. A save that a user has given the same suffix is left out."""
    found = _listed(folder, files.RECORDING)
    return [path for path in found if not is_save(str(path))]


def archives_in(folder: Path) -> list[tuple[Path, Archive]]:
    """Read the archives of opscope 0.2.0. Call this after reading the slots.

    A worker of 0.2.0 may move a file's data into an archive at any time. In this order the data is
    not missed, and the archive lists that file as absorbed.
    """
    return list(read_each(_listed(folder, files.ARCHIVE), _archive))


def holds_recordings(path: str | os.PathLike[str]) -> bool:
    """Whether it is a recording folder itself, and not only a folder above some."""
    return bool(slot_paths(Path(path)) or _listed(Path(path), files.ARCHIVE))


def warn_of_missing(folder: Path) -> None:
    list(read_each(_listed(folder, files.MISSING), _warn_of_missing))


def _warn_of_missing(marker: Path) -> None:
    logger.warning(
        "a session of %r is missing: it could not make its file at %s. "
        "Make room or raise folder_bytes, and then delete %r",
        marker.name.removesuffix(files.MISSING),
        f"{utc_time(marker.lstat().st_mtime_ns):%Y-%m-%d %H:%M} UTC",
        str(marker),
    )


@functools.lru_cache(maxsize=32)
def _reader_of(path: Path) -> Callable[[tuple[int, ...]], Archive]:
    """Return a function that takes a version of the file and returns the decoded archive.

    The function caches only the latest version, because every fold creates a new version.
    """
    return functools.lru_cache(maxsize=1)(lambda version: read_archive(path))


def _archive(path: Path) -> Archive:
    """Read an archive. It is decoded only if it has changed, because live views read it often."""
    status = path.lstat()
    return _reader_of(path)((status.st_ino, status.st_size, status.st_ctime_ns))


def profile_in(file: Path) -> ProfileData:
    return read_recording(file).profile()


def _first_bytes(path: str, count: int) -> bytes:
    """Return the start of a regular file, or nothing. Reading a pipe would use up its content."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):  # noqa: PTH113 (a Path is slower)
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return file.read(count)
    return b""


def is_save(path: str) -> bool:
    """Whether this is a regular file that `opscope save` wrote."""
    return _first_bytes(path, len(MAGIC)) == MAGIC


def is_recording(path: str) -> bool:
    """Whether this is one of a folder's recording files. It may have been copied and renamed."""
    return _first_bytes(path, len(_MAGICS[0])) in _MAGICS


def read_lone_file(path: str) -> ProfileData:
    try:
        return profile_in(Path(path).resolve())
    except (DamagedFileError, OSError) as error:
        raise OpscopeError(f"cannot read {path}: {reason_of(error)}") from error


@dataclass(frozen=True)
class _Worker:
    key: tuple[ModelInfo, str]
    counters: Counters
    live_process: object  # None if the writer is dead.
    slow: RunTable
    in_flight: Sequence[RunInFlight] = ()
    shortfalls: Sequence[str] = ()
    unused_providers: UnusedProviders = dataclasses.field(default_factory=dict)
    slot_id: str | None = None


def _worker(file: Path) -> _Worker:
    recorded = read_recording(file, status_only=True)
    metadata, snapshot = recorded.metadata, recorded.snapshot
    process = (snapshot.process or (metadata.host, metadata.pid)) if recorded.is_alive else None
    slow, _ = snapshot.kept_runs(metadata)
    return _Worker(
        (metadata.model, metadata.backend),
        snapshot.counters(metadata.dimensions or {}),
        process,
        slow,
        snapshot.in_flight(metadata),
        snapshot.shortfalls,
        metadata.unused_providers,
        snapshot.slot_id,
    )


def _dead_workers(archive: Archive) -> _Worker:
    profile = archive.profile
    slow = dataclasses.replace(profile.slow_table, event_count=profile.slow_table.event_count * 0)
    return _Worker((profile.model, profile.backend), archive.counters, None, slow)


def status_of(profile: ProfileData) -> ModelStatus:
    """The status of a model that is no longer being recorded."""
    operators, classes = profile.operators, profile.classes
    counters = Counters(
        profile.latency,
        profile.failed_runs,
        tuple((each.name, each.op_type or "", each.placement or "") for each in operators),
        frozen([each.time.count for each in operators]),
        frozen([each.self_ns for each in operators]),
        {row.label: row.latency.count for row in classes},
        {row.label: row.latency.total_ns for row in classes},
        profile.replayed_runs,
        profile.launch_only_runs,
    )
    return ModelStatus(
        profile.model,
        profile.backend,
        counters,
        live_workers=0,
        slow_runs=profile.slow_runs,
        unused_providers=profile.unused_providers,
    )


def _workers(folder: Path) -> list[_Worker]:
    warn_of_missing(folder)
    slots = list(read_each(slot_paths(folder), _worker))
    archives = [archive for _, archive in archives_in(folder)]
    absorbed = {name for archive in archives for name in archive.absorbed}
    unfolded = (worker for path, worker in slots if path.name not in absorbed)
    return [*map(_dead_workers, archives), *unfolded]


def read_status(path: str | os.PathLike[str]) -> list[ModelStatus]:
    """Return the status of each model, sorted by name. It is much faster than reading profiles."""
    models: dict[tuple[ModelInfo, str], list[_Worker]] = {}
    for worker in _workers(Path(path)):
        models.setdefault(worker.key, []).append(worker)
    statuses = [
        ModelStatus(
            *key,
            counters=functools.reduce(Counters.__add__, (worker.counters for worker in workers)),
            live_workers=len({worker.live_process for worker in workers} - {None}),
            slow_runs=RunTable.joined([worker.slow for worker in workers]).oldest_first().runs(()),
            in_flight=[run for worker in workers for run in worker.in_flight],
            shortfalls=list(dict.fromkeys(text for each in workers for text in each.shortfalls)),
            unused_providers={k: v for each in workers for k, v in each.unused_providers.items()},
            slots={each.slot_id: each.counters for each in workers if each.slot_id},
        )
        for key, workers in models.items()
    ]
    return sorted(statuses, key=lambda each: (each.model.name, each.model.fingerprint or ""))
