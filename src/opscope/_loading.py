"""Reading profiles from a path."""

import os
from collections.abc import Sequence

from opscope._errors import OpscopeError, UsageError
from opscope._folder.reader import read_folder
from opscope._importers.source import Progress, open_source
from opscope._profile.data import ProfileData
from opscope._words import counted

PathName = str | os.PathLike[str]


def with_reading_options(
    profiles: list[ProfileData], tick_rate: float | None, layer_infos: Sequence[PathName]
) -> list[ProfileData]:
    """The profiles, with what was given beside their files added to those that it is for."""
    from opscope._importers import detection, layer_info, ticks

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
        # Where names cannot tell engines apart, several files go to them in order.
        changed |= {p: info.added_to(p) for p in described[: 1 if len(layer_infos) > 1 else None]}
    return [changed.get(each, each) for each in profiles]


def read_path(path: PathName, progress: Progress | None = None) -> list[ProfileData]:
    from opscope._importers import detection  # Put off, as a program that only records needs none.

    name = os.fspath(path)
    try:
        if os.path.isdir(name):  # noqa: PTH112 (a Path would take "" for the current folder)
            return read_folder(name)
        with open_source(name, progress) as source:
            return detection.read(source)
    except MemoryError as error:
        raise OpscopeError(f"cannot read {name}: out of memory; read it with more") from error


def at_least_one(profiles: list[ProfileData], path: PathName) -> list[ProfileData]:
    if not profiles:
        raise OpscopeError(
            f"{os.fspath(path)} is a folder that holds no recording that can be read; give the "
            "folder that a program records to, or the path of a saved profile"
        )
    return profiles


def listed(profiles: Sequence[ProfileData]) -> str:
    return ", ".join(
        f"{each.model.name!r}{_fingerprint(each)}{_setup(each, profiles)}" for each in profiles
    )


def label(profile: ProfileData, profiles: Sequence[ProfileData]) -> str:
    """Its model's name, with what tells it from others of that name."""
    names = [each.model.name for each in profiles if each.model != profile.model]
    fingerprint = _fingerprint(profile) if profile.model.name in names else ""
    return profile.model.name + fingerprint + _setup(profile, profiles)


def _fingerprint(profile: ProfileData) -> str:
    return "" if profile.is_imported else f" {profile.model.fingerprint}"


def _setup(profile: ProfileData, profiles: Sequence[ProfileData]) -> str:
    """Empty, unless its model was also recorded in a way that does not merge with it."""
    if sum(each.model == profile.model for each in profiles) == 1:
        return ""
    operators = counted(len(profile.operators), "operator")
    return f" ({profile.backend}, capture {profile.capture}, {operators})"
