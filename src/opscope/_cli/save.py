"""`opscope save PATH -o FILE`"""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from opscope._cli.reading import add_source, is_chosen, no_such_model
from opscope._cli.times import window_of
from opscope._cli.writing import check_output
from opscope._errors import OpscopeError, UsageError, reason_of
from opscope._folder import reader
from opscope._folder.pruning import pruning
from opscope._folder.recordings import UNREADABLE
from opscope._gathering.reading import each_slot, with_sources
from opscope._gathering.selection import Selection
from opscope._gathering.sources import Sources
from opscope._loading import at_least_one, opened, with_reading_options
from opscope._log import logger
from opscope._profile.data import ProfileData
from opscope._profile.period_totals import without_runs
from opscope._saves import layout, writer
from opscope._saves.parts import ProfilePart
from opscope._saves.reader import SaveFile
from opscope._storage.atomic import sync_folder_of, write_atomically
from opscope._words import counted, printable

HELP = "write all of a recording folder's models to one compressed file, which every command reads"

_MAX_PRUNED = 800  # Each pruned slot stays open for a while, and 1,024 open files is a usual limit.
_Slot = tuple[ProfileData, bool]  # A slot's profile, and whether the slot is pruned.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", required=True, help=f"such as pod-7{layout.SUFFIX}")
    add(
        "--prune",
        action="store_true",
        help="once the file is stored, delete the folder's slots that no session holds",
    )


def run(args: argparse.Namespace) -> int:
    check_output(args.output, [args.file, *args.layer_info])
    selection, saving = Selection(window_of(args)), _Saving(args)
    if args.prune:
        _check_pruning(args, selection)
    with opened(args.file) as found:
        if isinstance(found, list):
            found = with_reading_options(found, args.tick_rate, args.layer_info)
        elif args.tick_rate is not None or args.layer_info:
            raise UsageError(
                "--tick-rate and --layer-info apply when another tool's file is saved, or when a "
                "save is read; leave them out here"
            )
        if not selection.window and _is_recording_folder(args.file):
            saving.save_folder(Path(args.file))
        else:

            def save(sources: Sources) -> None:
                saving.write((each, False) for each in each_slot(sources, selection))

            with_sources(args.file, found, save)
    print(printable(saving.report()), file=sys.stderr)  # The file may be standard output.
    return 0


def _is_recording_folder(path: str) -> bool:
    return os.path.isdir(path) and reader.holds_recordings(path)  # noqa: PTH112


def _check_pruning(args: argparse.Namespace, selection: Selection) -> None:
    if selection.window:
        raise UsageError("--prune would delete the runs outside --since and --until; give only one")
    if Path(args.file).exists() and not _is_recording_folder(args.file):
        raise UsageError(
            f"--prune is for a recording folder, and {args.file} holds no recording file itself"
        )
    if Path(args.output).exists() and not Path(args.output).is_file():
        raise UsageError(f"--prune needs a file that is stored for sure, and not {args.output!r}")


class _Saving:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._models: dict[object, ProfileData] = {}  # Also those that --model leaves out.
        self._pruned_slots: set[str] = set()
        self._count = self._runs = self._pruned = self._carried = 0

    def save_folder(self, folder: Path) -> None:
        """Save the folder's own slots. Its earlier saves, if it has any inside, stay apart."""
        with contextlib.ExitStack() as held:

            def slots() -> Iterator[_Slot]:
                reader.warn_of_missing(folder)
                for _, slot in reader.read_each(reader.slot_paths(folder), read):
                    yield slot
                yield from ((each.profile, False) for _, each in reader.archives_in(folder))

            def read(path: Path) -> _Slot:
                profile = None
                if self._args.prune and self._pruned < _MAX_PRUNED:
                    profile = self._seize(path, held)
                return profile or reader.profile_in(path), profile is not None

            self.write(slots())
            if self._pruned:
                sync_folder_of(self._args.output)

    def _seize(self, path: Path, held: contextlib.ExitStack) -> ProfileData | None:
        """Return the slot's profile if it is to be pruned. It is deleted when `held` ends well."""
        try:
            if self._args.model is not None and not is_chosen(
                reader.profile_in(path), self._args.model
            ):
                return None
            with contextlib.ExitStack() as stack:
                content = stack.enter_context(pruning(path))
                profile = content.profile() if content else None
                held.push(stack.pop_all())
        except OSError as error:
            logger.warning("%r is not pruned: %s", str(path), reason_of(error))
            return None
        self._pruned += profile is not None
        return profile

    def write(self, slots: Iterable[_Slot]) -> None:
        write_atomically(self._args.output, writer.encode(self._parts(slots)))

    def _parts(self, slots: Iterable[_Slot]) -> Iterator[tuple[ProfilePart, bool]]:
        args = self._args
        self._count = self._runs = self._carried = 0
        for profile, is_pruned in slots:
            self._models[profile.model] = without_runs(profile)
            if is_chosen(profile, args.model):
                self._count += 1
                self._runs += profile.run_count
                self._pruned_slots.update(each.slot for each in profile.origins if is_pruned)
                yield ProfilePart(profile), is_pruned
        if not self._count and (window := window_of(args)) and not self._models:
            raise OpscopeError(f"{args.file} has no run that is known to have ended {window}")
        if not self._count:
            raise no_such_model(
                at_least_one([*self._models.values()], args.file), args.file, args.model
            )
        yield from ((ProfilePart(each), True) for each in self._pruned_earlier())

    def _pruned_earlier(self) -> Iterator[ProfileData]:
        """The file that is being replaced may have the only copy of the slots that it pruned."""
        if not reader.is_save(self._args.output):
            return
        file = SaveFile(self._args.output)
        try:
            for part in map(file.part, file.entries()):
                if part.is_pruned and part.origins[0].slot not in self._pruned_slots:
                    self._carried += 1
                    yield part.profile()
        except UNREADABLE as error:
            raise OpscopeError(
                f"{self._args.output} may have the only copy of pruned slots, and cannot be read: "
                f"{reason_of(error)}. Move it away, or name another file"
            ) from error

    def report(self) -> str:
        text = f"Saved {counted(self._runs, 'run')} in {counted(self._count, 'slot')}"
        text += f" to {self._args.output}"
        if self._args.prune:
            text += f", and pruned {counted(self._pruned, 'slot')}"
        if self._carried:
            text += f". It keeps the {counted(self._carried, 'slot')} that it had pruned before"
        return text + "."
