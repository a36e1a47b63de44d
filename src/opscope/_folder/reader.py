"""Reads a whole recording folder, without a lock and without writing to it."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from opscope._errors import DamagedFileError, OpscopeError, reason_of
from opscope._folder import files
from opscope._folder.archives import Archive, read_archive
from opscope._folder.recordings import UNREADABLE, read_recording
from opscope._log import logger
from opscope._profile.counters import Counters
from opscope._profile.data import ProfileData
from opscope._profile.merge import by_model, merge
from opscope._profile.model_info import ModelInfo, UnusedProviders
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Run, RunInFlight, utc_time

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


def _listed(folder: Path, suffix: str) -> list[Path]:
    try:
        return files.listed(folder, suffix)
    except (OSError, ValueError) as error:
        raise OpscopeError(
            f"cannot read {folder}: {reason_of(error)}; give the path of a recording folder"
        ) from error


def _read_each(
    folder: Path, suffix: str, read: Callable[[Path], _Part]
) -> Iterator[tuple[str, _Part]]:
    for path in _listed(folder, suffix):
        try:
            yield path.name, read(path)
        except FileNotFoundError:
            pass  # The file was folded or deleted after it was listed.
        except UNREADABLE as error:
            logger.warning("%r is skipped: %s", str(path), reason_of(error))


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


def _read_parts(
    path: str | os.PathLike[str],
    of_recording: Callable[[Path], _Part],
    of_archive: Callable[[Archive], _Part],
) -> list[_Part]:
    list(_read_each(Path(path), files.MISSING, _warn_of_missing))
    # Read the archives last. If a worker of 0.2.0 folds a recording in the meantime, its data is
    # then in an archive, and that archive lists the recording as absorbed.
    recordings = dict(_read_each(Path(path), files.RECORDING, of_recording))
    archives = [archive for _, archive in _read_each(Path(path), files.ARCHIVE, _archive)]
    absorbed = {name for archive in archives for name in archive.absorbed}
    unfolded = (part for name, part in recordings.items() if name not in absorbed)
    return [*map(of_archive, archives), *unfolded]


def profile_in(file: Path) -> ProfileData:
    recorded = read_recording(file)
    return recorded.snapshot.profile(recorded.metadata)


def is_recording(path: str) -> bool:
    """Whether this is one of a folder's recording files. It may have been copied and renamed."""
    # Only a regular file is opened, because reading from a pipe would use up its content.
    with contextlib.suppress(OSError, ValueError), files.opened(_regular(path)) as descriptor:
        return os.pread(descriptor, len(_MAGICS[0]), 0) in _MAGICS
    return False


def _regular(path: str) -> Path:
    if not Path(path).is_file():
        raise OSError("it is not a plain file")
    return Path(path).resolve()


def read_lone_file(path: str) -> ProfileData:
    try:
        return profile_in(Path(path).resolve())
    except (DamagedFileError, OSError) as error:
        raise OpscopeError(f"cannot read {path}: {reason_of(error)}") from error


def read_folder(path: str | os.PathLike[str]) -> list[ProfileData]:
    """Return one merged profile for each model, sorted by the model's name."""
    parts = _read_parts(path, profile_in, lambda archive: archive.profile)
    profiles = [merge([parts[at] for at in group]) for group in by_model(parts)]
    return sorted(profiles, key=lambda each: (each.model.name, each.model.fingerprint or ""))


@dataclass(frozen=True)
class _Worker:
    key: tuple[ModelInfo, str]
    counters: Counters
    live_process: object  # None if the writer is dead.
    slow: RunTable
    in_flight: Sequence[RunInFlight] = ()
    shortfalls: Sequence[str] = ()
    unused_providers: UnusedProviders = dataclasses.field(default_factory=dict)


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
    )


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
            in_flight=[run for worker in workers for run in worker.in_flight],
            shortfalls=list(dict.fromkeys(text for each in workers for text in each.shortfalls)),
            unused_providers={k: v for each in workers for k, v in each.unused_providers.items()},
        )
        for key, workers in models.items()
    ]
    return sorted(statuses, key=lambda each: (each.model.name, each.model.fingerprint or ""))
