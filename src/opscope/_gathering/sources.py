"""Finds the snapshots below a folder, and sorts them by the slot that they are of."""

import contextlib
import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from opscope._errors import OpscopeError, reason_of
from opscope._folder import files, reader
from opscope._folder.recordings import UNREADABLE, read_recording
from opscope._importers import detection
from opscope._importers.source import Progress, open_source
from opscope._profile.data import ProfileData
from opscope._profile.origins import Origins
from opscope._saves import layout
from opscope._saves.layout import Section
from opscope._saves.parts import Part, ProfilePart
from opscope._saves.reader import ChangedError, SaveFile
from opscope._storage import document


class Snapshot(NamedTuple):
    path: str
    origins: Origins
    read: Callable[[], Part]


class _File(Protocol):
    @property
    def name(self) -> str: ...
    def origins_of(self, entry: Section) -> Origins: ...
    def snapshot(self, entry: Section) -> Snapshot: ...


class _Save(SaveFile):
    __slots__ = ("name",)

    def __init__(self, path: str, name: str) -> None:
        super().__init__(path)
        self.name = name

    def origins_of(self, entry: Section) -> Origins:
        return self.part(entry).origins

    def snapshot(self, entry: Section) -> Snapshot:
        part = self.part(entry)
        part.prefetch()
        return Snapshot(self.name, part.origins, lambda: part)


class _Whole(NamedTuple):
    """A file that holds one snapshot, and is read as a whole."""

    name: str
    origins: Origins
    read: Callable[[], ProfileData]

    def origins_of(self, entry: Section) -> Origins:
        return self.origins

    def snapshot(self, entry: Section) -> Snapshot:
        return Snapshot(self.name, self.origins, self._part)

    def _part(self) -> Part:
        try:
            return ProfilePart(self.read())
        except FileNotFoundError as error:
            raise ChangedError("it was deleted while it was being read") from error


class Problems:
    """What could not be read. The reader warns of it when it has finished."""

    def __init__(self, *, are_errors: bool = False, may_start_again: bool = False) -> None:
        self._are_errors, self._may_start_again = are_errors, may_start_again
        self.warnings: dict[str, str] = {}  # By path, so that each file is named once.

    @contextlib.contextmanager
    def skipping(self, path: str, what: str = "") -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            if isinstance(error, ChangedError) and self._may_start_again:
                raise
            if self._are_errors:
                raise OpscopeError(f"cannot read {path}: {reason_of(error)}") from error
            self.warnings.setdefault(path, f"{what}{path!r} is skipped: {reason_of(error)}")


class Sources:
    """An index of the snapshots. It holds three numbers for each, so it takes little memory."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self.is_tree = False  # Whether it is more than one recording folder, or one file.
        self._files: list[_File] = []
        self._groups: list[array[int]] = []  # A file's number and an entry, for each snapshot.
        self._group_of_slot: dict[str, int] = {}
        self._bytes = 0  # Of the saves.

    def groups(self, progress: Progress | None = None) -> Iterator[list[Snapshot]]:
        """Yield the snapshots in groups. No two groups have a slot in common."""
        groups = list(filter(None, self._groups))
        for done, group in enumerate(groups):
            if progress:  # The callback takes bytes, so each group counts as an equal share.
                progress(self._bytes * done // len(groups), self._bytes)
            snapshots = []
            for at in range(0, len(group), 3):
                file = self._files[group[at]]
                with self.problems.skipping(file.name):
                    snapshots.append(file.snapshot((group[at + 1], group[at + 2])))
            yield snapshots

    def _add(self, file: _File, entries: Sequence[Section] = ((0, 0),)) -> None:
        found = [(entry, file.origins_of(entry)) for entry in entries]
        self._files.append(file)
        for entry, origins in found:
            known = {self._group_of_slot[o.slot] for o in origins if o.slot in self._group_of_slot}
            number, *others = sorted(known) or [len(self._groups)]
            if not known:
                self._groups.append(array("q"))
            if others:  # A merged profile ties several slots together.
                for slot, group in self._group_of_slot.items():
                    self._group_of_slot[slot] = number if group in known else group
                for other in others:
                    self._groups[number] += self._groups[other]
                    del self._groups[other][:]
            self._group_of_slot.update((each.slot, number) for each in origins)
            self._groups[number].extend((len(self._files) - 1, *entry))

    def add_profile(self, path: str, profile: ProfileData) -> None:
        self._add(_Whole(path, ProfilePart(profile).origins, lambda: profile))

    def add_save(self, path: str, name: str | None = None) -> None:
        """`name` is what messages call it, if that is not its path."""
        with self.problems.skipping(name or path):
            file = _Save(path, name or path)
            entries = file.entries()
            self._add(file, entries)
            self._bytes += max(map(sum, entries), default=0)

    def add_folder(self, top: str) -> None:
        """Add all that is below a folder.

        Below a recording folder only saves are added. What else its user keeps there, such as JSON
        that was saved from it, may hold the same runs without any sign of that.
        """
        saves_only = reader.holds_recordings(top)
        folders, unknown, suffixes = [], [], {layout.SUFFIX}
        for place, names in self._walk(top):
            for name in names:
                path = os.path.join(place, name)  # noqa: PTH118 (a Path is slower)
                suffix = os.path.splitext(name)[1]  # noqa: PTH122
                if reader.is_save(path):
                    self.is_tree = True
                    suffixes.add(suffix)
                    self.add_save(path)
                elif name.endswith((files.RECORDING, files.ARCHIVE, files.MISSING, files.WORKERS)):
                    folders.append(place)
                elif suffix.lower() == ".json":
                    if not saves_only:
                        self._add_json(path)
                else:
                    unknown.append((suffix, path))
        # A file that is named like a save, and does not start as one, is a damaged save.
        for suffix, path in unknown:
            if suffix and suffix in suffixes and os.path.isfile(path):  # noqa: PTH113
                self.add_save(path)
        self.is_tree |= not saves_only
        # Slots come last. If a slot and its save are equal, the slot then counts as the later.
        for place in [top] if saves_only else dict.fromkeys(folders):
            self._add_recordings(Path(place))

    def _walk(self, top: str) -> Iterator[tuple[str, list[str]]]:
        """Hidden files and folders are left out. Programs use them for what is not complete."""

        def skip(error: OSError) -> None:
            with self.problems.skipping(error.filename):
                raise error

        for place, folders, names in os.walk(top, onerror=skip):
            workers = [files.WORKERS] * (files.WORKERS in folders)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield place, workers + sorted(name for name in names if not name.startswith("."))

    def _add_json(self, path: str) -> None:
        def read() -> ProfileData:
            with open_source(path) as source:
                return detection.read(source)[0]

        with self.problems.skipping(path):
            if not os.path.isfile(path):  # noqa: PTH113
                return
            with open_source(path) as source:
                is_ours = f'"{document.FORMAT}"'.encode() in source.head or not source.head
            if is_ours:
                self._add(_Whole(path, ProfilePart(read()).origins, read))

    def _add_recordings(self, folder: Path) -> None:
        reader.warn_of_missing(folder)
        for path in reader.slot_paths(folder):
            with self.problems.skipping(str(path)), contextlib.suppress(FileNotFoundError):
                content = read_recording(path, status_only=True)
                origins = [content.snapshot.origin(content.slot_id)]
                self._add(_Whole(str(path), origins, partial(reader.profile_in, path)))
        # The archives are read last, and only once. If a worker of opscope 0.2.0 folds a file in
        # the meantime, either an archive names that file, or the reading starts again.
        for path, archive in reader.archives_in(folder):
            self.add_profile(str(path), archive.profile)
