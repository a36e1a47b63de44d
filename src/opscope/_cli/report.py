"""`opscope report PATH [OTHER] -o report.html`

The profiles come from `read_paths`, in _cli/reading.py. _report/page.py turns them into the page.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from opscope._analysis.changes import compare
from opscope._cli.reading import add_source, only_model, read_paths
from opscope._cli.writing import check_output
from opscope._loading import label
from opscope._report.content import Shown
from opscope._report.page import page
from opscope._storage.atomic import write_atomically

HELP = "write one HTML page of a profile, or of two and their diff"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("other", metavar="OTHER", nargs="?", help="a later one, to compare with")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the page to write")


def run(args: argparse.Namespace) -> int:
    paths = [args.file] if args.other is None else [args.file, args.other]
    check_output(args.output, [*paths, *args.layer_info])
    read, names = read_paths(args, paths), _short_names(paths)
    if args.other is None:
        (profiles,), (name,) = read, names
        text = page([Shown(each, name, label(each, profiles)) for each in profiles])
    else:
        pair = map(only_model, read, paths)
        sides = [
            Shown(profile, name, f"{side}: {name}")
            for side, profile, name in zip(("Before", "After"), pair, names, strict=True)
        ]
        text = page(sides, compare(*(side.profile for side in sides)))
    write_atomically(args.output, [text.encode()])
    return 0


def _short_names(paths: Sequence[str]) -> list[str]:
    """Shorten the paths to the fewest trailing components that still distinguish them.

    People share reports, so a report should not reveal more of a path than it needs to.
    """
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (keeps links)
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return [str(Path(*each[-depth:])) for each in parts]
