"""Folds the files of dead workers into archives, so that restarts do not fill the folder."""

import contextlib
import os
import time
from pathlib import Path

from opscope._folder import files
from opscope._folder.archives import Archive, cut, read_archive, write_archive
from opscope._folder.recordings import UNREADABLE, is_alive, read_recording
from opscope._profile.counters import Counters
from opscope._profile.merge import by_model, merge

# How many names of folded files an archive remembers. A reader may have copied a file just before
# it was folded, and needs the name to avoid counting that file twice.
_REMEMBERED_NAMES = 256
_UNFINISHED_LIFE_S = 60
_POLL_S = 0.01


def fold_dead(folder: Path, wait_s: float = 0) -> None:
    """Fold this user's dead recordings into archives, and delete old unfinished files.

    Do nothing if another process is still folding after `wait_s` seconds. If this function raises
    OSError, no data has been lost.
    """
    deadline = time.monotonic() + wait_s
    with files.opened(folder / f".lock-{os.getuid()}", os.O_RDWR | os.O_CREAT) as lock:
        while not files.try_lock(lock, exclusive=True):
            if time.monotonic() >= deadline:
                return
            time.sleep(_POLL_S)
        try:
            for path in _own_files(folder, files.UNFINISHED):
                with contextlib.suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime > _UNFINISHED_LIFE_S:
                        path.unlink()
            _fold(folder, [path for path in _own_files(folder, files.RECORDING) if _is_dead(path)])
        finally:
            # Closing the file would not release the lock if another thread had forked meanwhile.
            files.unlock(lock)


def _own_files(folder: Path, suffix: str) -> list[Path]:
    found = []
    for path in files.listed(folder, suffix):
        with contextlib.suppress(FileNotFoundError):
            if path.lstat().st_uid == os.getuid():
                found.append(path)
    return found


def _is_dead(path: Path) -> bool:
    try:
        with files.opened(path) as descriptor:
            return not is_alive(descriptor)
    except OSError:
        return False


def _fold(folder: Path, dead: list[Path]) -> None:
    """Merge the `dead` files into their models' archives, and delete those files.

    A damaged file is left in place, and readers report what is wrong with it.
    """
    parts: dict[Path, Archive] = {}
    for path in _own_files(folder, files.ARCHIVE) if dead else ():
        with contextlib.suppress(*UNREADABLE):
            parts[path] = read_archive(path)
    absorbed = {name for archive in parts.values() for name in archive.absorbed}
    for path in dead:
        with contextlib.suppress(*UNREADABLE):
            if path.name not in absorbed and (part := _as_archive(path)):
                parts[path] = part
            else:
                path.unlink()

    paths = list(parts)
    for group in by_model([part.profile for part in parts.values()]):
        first = paths[group[0]]
        recordings = {paths[at]: parts[paths[at]] for at in group if paths[at] in dead}
        if first in dead:
            first = first.with_name(files.named_for(parts[first].profile.model, files.ARCHIVE))
        if recordings:
            _absorb(first, parts.get(first), recordings)


def _as_archive(path: Path) -> Archive | None:
    """Read a recording file as an Archive. Return None if the file holds no run."""
    recorded = read_recording(path)
    profile, counters = recorded.snapshot.profile(recorded.metadata), recorded.snapshot.counters()
    if not counters.latency.count and not profile.slow_runs:
        return None
    return Archive(cut(profile), counters, (path.name,))


def _absorb(target: Path, old: Archive | None, recordings: dict[Path, Archive]) -> Archive | None:
    """Merge `recordings` into the archive at `target`, and delete their files.

    `old` is the archive's current content, and the result is its new content. All the recordings
    are merged in one write, because writing is most of a fold's cost.
    """
    parts = [*([old] if old else []), *recordings.values()]
    names = tuple(name for part in parts for name in part.absorbed)
    try:
        archive = Archive(
            merge([part.profile for part in parts]),
            sum((part.counters for part in parts), Counters()),
            names[-max(_REMEMBERED_NAMES, len(recordings)) :],
        )
        write_archive(target, archive)
    except OSError:
        raise
    except UNREADABLE:
        # One recording is bad. Retry each recording alone, so that the others are still folded.
        if len(recordings) > 1:
            for path, part in recordings.items():
                old = _absorb(target, old, {path: part})
        return old
    # Delete the files last. If this process is killed before that, the archive already lists them
    # as absorbed, so they are not counted twice.
    for path in recordings:
        path.unlink(missing_ok=True)
    return archive
