"""Reads profiles from a path. `opscope.load` and the commands (_cli/reading.py) both use it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence

from opscope._errors import OpscopeError, UsageError
from opscope._folder.reader import is_recording, is_save, read_lone_file
from opscope._gathering import reading
from opscope._gathering.selection import Selection
from opscope._importers import detection, layer_info, ticks
from opscope._importers.source import Progress, open_source
from opscope._profile.data import ProfileData
from opscope._saves.layout import MAGIC
from opscope._words import counted

PathName = str | os.PathLike[str]
_ALL = Selection()


def with_reading_options(
    profiles: list[ProfileData], tick_rate: float | None, layer_infos: Sequence[PathName]
) -> list[ProfileData]:
    """Apply a tick rate and trtexec's layer info files to the profiles that they are meant for.

    Return all the profiles, changed or not, in their original order.
    """
    changed: dict[ProfileData, ProfileData] = {}
    if tick_rate is not None:
        ticks.check_rate(tick_rate)
        in_ticks = [each for each in profiles if each.time_unit == "ticks"]
        if not in_ticks:
            raise UsageError("a tick rate is for a profile in ticks, and none is; leave it out")
        changed = {each: ticks.in_nanoseconds(each, tick_rate) for each in in_ticks}
    for path in layer_infos:
        with open_source(path) as source:
            info = layer_info.LayerInfo(source, source.content(detection.MAX_IMPORT_BYTES))
        described = info.best_described([each for each in profiles if each not in changed])
        # Several engines may match equally well by their layers' names. If several files were
        # given, each file goes to the first such profile that has no layer info yet. A single file
        # goes to all such profiles.
        changed |= {p: info.added_to(p) for p in described[: 1 if len(layer_infos) > 1 else None]}
    return [changed.get(each, each) for each in profiles]


def read_path(
    path: PathName, progress: Progress | None = None, selection: Selection = _ALL
) -> list[ProfileData]:
    """Return the profiles in a file or below a folder.

    A folder or a save goes to _gathering/reading.py, and a file from a recording folder to
    _folder/reader.py. Any other file goes to _importers/detection.py, which finds out whether it is
    a saved profile or another tool's profile.
    """
    name = os.fspath(path)
    try:
        with opened(name, progress) as found:
            if isinstance(found, list) and not selection.window:
                return found
            return reading.read(name, found, selection, progress)
    except MemoryError as error:
        raise OpscopeError(f"cannot read {name}: out of memory; read it with more") from error


@contextlib.contextmanager
def opened(name: str, progress: Progress | None = None) -> Iterator[reading.Input]:
    """Yield the path of a folder or of a save, or else the profiles that the file holds."""
    if os.path.isdir(name) or is_save(name):  # noqa: PTH112 (a Path would take "" for a folder)
        yield name
    elif is_recording(name):
        yield [read_lone_file(name)]
    else:
        with contextlib.ExitStack() as stack:
            with open_source(name, progress) as source:
                found: reading.Input
                # This save comes from a pipe. Its reader must seek, so it is copied to a file.
                if source.raw_head.startswith(MAGIC):
                    copy = stack.enter_context(tempfile.NamedTemporaryFile())
                    copy.writelines(source.raw_chunks())
                    copy.flush()
                    found = copy.name
                else:
                    found = detection.read(source)
            yield found


def at_least_one(profiles: list[ProfileData], path: PathName) -> list[ProfileData]:
    if not profiles:
        raise OpscopeError(
            f"{os.fspath(path)} is a folder that holds no recording that can be read; give the "
            "folder that a program records to, or the path of a saved profile"
        )
    return profiles


def listed(profiles: Sequence[ProfileData]) -> str:
    return ", ".join(
        f"{each.model.name!r}{_fingerprint(each)}{_setup_suffix(each, profiles)}"
        for each in profiles
    )


def label(profile: ProfileData, profiles: Sequence[ProfileData]) -> str:
    """Return the model's name, plus whatever distinguishes it from other profiles of that name."""
    names = [each.model.name for each in profiles if each.model != profile.model]
    fingerprint = _fingerprint(profile) if profile.model.name in names else ""
    return profile.model.name + fingerprint + _setup_suffix(profile, profiles)


def _fingerprint(profile: ProfileData) -> str:
    return "" if profile.is_imported else f" {profile.model.fingerprint}"


def _setup_suffix(profile: ProfileData, profiles: Sequence[ProfileData]) -> str:
    """Return a suffix that describes how the profile was recorded.

    The suffix is empty unless `profiles` has another profile of the same model. That happens when
    the model was recorded in ways that cannot be merged.
    """
    if sum(each.model == profile.model for each in profiles) == 1:
        return ""
    operators = counted(len(profile.operators), "operator")
    window = f", {profile.window}" if profile.window else ""
    return f" ({profile.backend}, capture {profile.capture}, {operators}{window})"
