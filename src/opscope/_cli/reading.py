"""The arguments that say what a command reads, and the reading of those paths.

Each path goes to `read_path`, in _loading.py.
"""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import zip_longest

import rich.progress
from rich.console import Console

from opscope._cli.times import add_window_options, window_of
from opscope._errors import UsageError
from opscope._gathering.selection import Selection
from opscope._importers.source import Progress
from opscope._loading import at_least_one, listed, read_path, with_reading_options
from opscope._profile.data import ProfileData
from opscope._text.values import shorten
from opscope._words import printable

_LARGE_BYTES = 32 << 20
_PATH_WIDTH = 30
_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_FOR_ANALYSIS = Selection(lists_runs=False)


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="PATH",
        help="a recording folder, a save, a folder of saves, a saved profile, or another tool's",
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="NAME", help="only the model of this name or fingerprint")
    add_window_options(parser)
    add(
        "--tick-rate",
        type=_hertz,
        metavar="HZ",
        help="the ticks in a second of a TFLite Micro log, such as 1000000 or 64MHz",
    )
    add(
        "--layer-info",
        action="append",
        default=[],
        metavar="FILE",
        help="trtexec's --exportLayerInfo file, for layers' types; may be given for each profile",
    )


def read_source(
    args: argparse.Namespace, selection: Selection = _FOR_ANALYSIS
) -> list[ProfileData]:
    """Return the profiles in `args.file`. There is always at least one."""
    return read_paths(args, [args.file], selection=selection)[0]


def read_paths(
    args: argparse.Namespace,
    paths: Sequence[str],
    models: Sequence[str | None] = (),
    selection: Selection = _FOR_ANALYSIS,
) -> list[list[ProfileData]]:
    """Return a list of profiles for each path. No list is empty.

    `models` may name a model for each path, which then takes the place of `--model`.
    """
    groups, selection = [], replace(selection, window=window_of(args))
    for path, model in zip_longest(paths, models):
        with _progress_bar(path) as progress:
            profiles = at_least_one(read_path(path, progress, selection), path)
        groups.append(_chosen(profiles, path, args.model if model is None else model))
    every = [profile for group in groups for profile in group]
    done = iter(with_reading_options(every, args.tick_rate, args.layer_info))
    return [[next(done) for _ in group] for group in groups]


def only_model(profiles: Sequence[ProfileData], path: str) -> ProfileData:
    if len(profiles) > 1:
        raise UsageError(
            f"{path} holds several models ({listed(profiles)}); choose one with --model"
        )
    return profiles[0]


def _hertz(text: str) -> float:
    found = re.fullmatch(r"\s*(.*?)\s*([kMG]?)(?:Hz)?\s*", text, re.IGNORECASE | re.DOTALL)
    assert found is not None
    try:
        return float(found[1]) * _MULTIPLES[found[2].lower()]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be the ticks in a second, such as 1000000 or 64MHz, not {text!r}"
        ) from None


@contextmanager
def _progress_bar(path: str) -> Iterator[Progress]:
    """Yield a progress callback. The bar appears only on a terminal, and only for a large file."""
    console = Console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.DownloadColumn(),
        rich.progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task(f"Reading {shorten(printable(path), _PATH_WIDTH)}", total=None)

    def advance(done: int, size: int) -> None:
        if console.is_terminal and max(done, size) >= _LARGE_BYTES:
            bar.update(task, completed=done, total=size or None)
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def is_chosen(profile: ProfileData, model: str | None) -> bool:
    return model is None or model in (profile.model.name, profile.model.fingerprint)


def no_such_model(profiles: Sequence[ProfileData], path: str, model: str | None) -> UsageError:
    when = f" that ran {profiles[0].window}" if all(each.window for each in profiles) else ""
    return UsageError(f"{path} has no model {model!r}{when}; it holds {listed(profiles)}")


def _chosen(profiles: list[ProfileData], path: str, model: str | None) -> list[ProfileData]:
    if chosen := [each for each in profiles if is_chosen(each, model)]:
        return chosen
    raise no_such_model(profiles, path, model)
