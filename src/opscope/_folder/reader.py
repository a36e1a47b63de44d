"""Reads a whole recording folder, without a lock and without writing to it."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from opscope._errors import OpscopeError, logger, reason_of
from opscope._folder import files
from opscope._folder.archives import Archive, read_archive
from opscope._folder.recordings import UNREADABLE, read_recording
from opscope._profile.counters import Counters
from opscope._profile.data import ModelInfo, ProfileData
from opscope._profile.merge import by_model, merge
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class ModelStatus:
    """What a live view needs to know about one model. The slow runs have no events."""

    model: ModelInfo
    backend: str
    counters: Counters
    live_workers: int
    slow_runs: Sequence[Run]


def _read_each(
    folder: Path, suffix: str, read: Callable[[Path], _Part]
) -> Iterator[tuple[str, _Part]]:
    try:
        paths = files.listed(folder, suffix)
    except (OSError, ValueError) as error:
        raise OpscopeError(
            f"cannot read {folder}: {reason_of(error)}; give the path of a recording folder"
        ) from error
    for path in paths:
        try:
            yield path.name, read(path)
        except FileNotFoundError:
            pass  # The file was folded after it was listed.
        except UNREADABLE as error:
            logger.warning("%r is skipped: %s", str(path), reason_of(error))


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


def _read_parts(
    path: str | os.PathLike[str],
    of_recording: Callable[[Path], _Part],
    of_archive: Callable[[Archive], _Part],
) -> list[_Part]:
    # Read the archives last. If a recording is folded in the meantime, its data is then in an
    # archive, and that archive lists the recording as absorbed.
    recordings = dict(_read_each(Path(path), files.RECORDING, of_recording))
    archives = [archive for _, archive in _read_each(Path(path), files.ARCHIVE, _archive)]
    absorbed = {name for archive in archives for name in archive.absorbed}
    unfolded = (part for name, part in recordings.items() if name not in absorbed)
    return [*map(of_archive, archives), *unfolded]


def read_folder(path: str | os.PathLike[str]) -> list[ProfileData]:
    """Return one merged profile for each model, sorted by the model's name."""

    def profile_of(file: Path) -> ProfileData:
        recorded = read_recording(file)
        return recorded.snapshot.profile(recorded.metadata)

    parts = _read_parts(path, profile_of, lambda archive: archive.profile)
    profiles = [merge([parts[at] for at in group]) for group in by_model(parts)]
    return sorted(profiles, key=lambda each: (each.model.name, each.model.fingerprint or ""))


@dataclass(frozen=True)
class _Worker:
    key: tuple[ModelInfo, str]
    counters: Counters
    live_process: tuple[str, int] | None
    slow: RunTable


def _worker(file: Path) -> _Worker:
    recorded = read_recording(file, status_only=True)
    metadata, snapshot = recorded.metadata, recorded.snapshot
    process = (metadata.host, metadata.pid) if recorded.is_alive else None
    slow, _ = snapshot.kept_runs(metadata)
    return _Worker((metadata.model, metadata.backend), snapshot.counters(), process, slow)


def _dead_workers(archive: Archive) -> _Worker:
    profile = archive.profile
    slow = dataclasses.replace(profile.slow_table, event_count=profile.slow_table.event_count * 0)
    return _Worker((profile.model, profile.backend), archive.counters, None, slow)


def read_status(path: str | os.PathLike[str]) -> list[ModelStatus]:
    """Return the status of each model, sorted by name. This is much faster than `read_folder`."""
    models: dict[tuple[ModelInfo, str], list[_Worker]] = {}
    for worker in _read_parts(path, _worker, _dead_workers):
        models.setdefault(worker.key, []).append(worker)
    statuses = [
        ModelStatus(
            *key,
            counters=functools.reduce(Counters.__add__, (worker.counters for worker in workers)),
            live_workers=len({worker.live_process for worker in workers} - {None}),
            slow_runs=RunTable.joined([worker.slow for worker in workers]).oldest_first().runs(()),
        )
        for key, workers in models.items()
    ]
    return sorted(statuses, key=lambda each: (each.model.name, each.model.fingerprint or ""))
