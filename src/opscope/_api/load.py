"""The public `load` and `load_all`."""

import os

from opscope._api.profile import Profile
from opscope._errors import OpscopeError
from opscope._loading import PathName, at_least_one, listed, read_path, with_reading_options
from opscope._profile.data import ProfileData


def load(
    path: PathName, *, tick_rate: float | None = None, layer_info: PathName | None = None
) -> Profile:
    """Read a saved profile, another tool's profile, a save, or a folder that holds one model.

    `tick_rate` is the number of ticks per second in a TFLite Micro log. `layer_info` is the file
    that trtexec's --exportLayerInfo wrote for the same engine. Raises `OpscopeError` if the path
    cannot be read, or if it holds several models.
    """
    profiles = at_least_one(_read(path, tick_rate, layer_info), path)
    if len(profiles) > 1:
        raise OpscopeError(
            f"{os.fspath(path)} holds several models ({listed(profiles)}); "
            "read them with opscope.load_all"
        )
    return Profile(profiles[0])


def load_all(
    path: PathName, *, tick_rate: float | None = None, layer_info: PathName | None = None
) -> list[Profile]:
    """Like `load`, but return a profile for each model in a folder, a save or a log."""
    return [Profile(data) for data in _read(path, tick_rate, layer_info)]


def _read(
    path: PathName, tick_rate: float | None, layer_info: PathName | None
) -> list[ProfileData]:
    return with_reading_options(
        read_path(path), tick_rate, [] if layer_info is None else [layer_info]
    )
