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
    """What a live view needs of one model. Its slow runs have no events."""

    model: ModelInfo
    backend: str
    counters: Counters
    live_workers: int
    slow_runs: Sequence[Run]


def _each(folder: Path, suffix: str, read: Callable[[Path], _Part]) -> Iterator[tuple[str, _Part]]:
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
            pass  # It has just been folded.
        except UNREADABLE as error:
            logger.warning("%r is skipped: %s", str(path), reason_of(error))


@functools.lru_cache(maxsize=32)
def _reader_of(path: Path) -> Callable[[tuple[int, ...]], Archive]:
    """Given the file's version. It holds only the latest, since every fold makes another."""
    return functools.lru_cache(maxsize=1)(lambda version: read_archive(path))


def _archive(path: Path) -> Archive:
    """Decoded only when it has changed, as a live view reads it again and again."""
    status = path.lstat()
    return _reader_of(path)((status.st_ino, status.st_size, status.st_ctime_ns))


def _parts(
    path: str | os.PathLike[str],
    of_recording: Callable[[Path], _Part],
    of_archive: Callable[[Archive], _Part],
) -> list[_Part]:
    # Archives last. A file that is folded meanwhile is then in one, and named there as absorbed.
    recordings = dict(_each(Path(path), files.RECORDING, of_recording))
    archives = [archive for _, archive in _each(Path(path), files.ARCHIVE, _archive)]
    absorbed = {name for archive in archives for name in archive.absorbed}
    unfolded = (part for name, part in recordings.items() if name not in absorbed)
    return [*map(of_archive, archives), *unfolded]


def read_folder(path: str | os.PathLike[str]) -> list[ProfileData]:
    """A profile for each model, by name."""

    def profile_of(file: Path) -> ProfileData:
        recorded = read_recording(file)
        return recorded.snapshot.profile(recorded.metadata)

    parts = _parts(path, profile_of, lambda archive: archive.profile)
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
    """One for each model, by name. It is far quicker than `read_folder`."""
    models: dict[tuple[ModelInfo, str], list[_Worker]] = {}
    for worker in _parts(path, _worker, _dead_workers):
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
