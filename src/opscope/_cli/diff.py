"""`opscope diff BEFORE AFTER`"""

import argparse
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from opscope._analysis.changes import compare, fraction, has_succeeded
from opscope._cli.messages import print_message
from opscope._cli.numbers import number
from opscope._cli.reading import add_reading_options, read_paths
from opscope._errors import UsageError
from opscope._loading import listed
from opscope._profile.data import ProfileData
from opscope._text.diff_json import as_json
from opscope._text.diff_markdown import as_markdown
from opscope._text.diff_text import as_text
from opscope._text.diff_wording import TOP

HELP = "compare two profiles, and say which operators gained or lost time"

EXIT_REGRESSION, EXIT_INCONCLUSIVE = 1, 3
_TABLES = {"text": as_text, "markdown": as_markdown}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE", help="a saved profile, a folder, or another tool's profile")
    add("after", metavar="AFTER", help="likewise")
    add(
        "--fail-above",
        metavar="N%",
        type=number(fraction, 0, "a percentage such as 10%"),
        help="exit 1 if a typical run slowed by more than this, and by more than noise",
    )
    add("--strict", action="store_true", help="exit 3 if --fail-above is inconclusive")
    for side in ("before", "after"):
        add(
            f"--{side}-model",
            metavar="NAME",
            help=f"the model in {side.upper()}, by name or fingerprint; both may be in one folder",
        )
    add("--format", choices=(*_TABLES, "json"), default="text", help="text by default")
    rows = parser.add_mutually_exclusive_group().add_argument
    rows(
        "--top",
        metavar="N",
        type=number(int, 0, "a whole number, 0 or more"),
        default=TOP,
        help=f"how many changes to list; {TOP} by default",
    )
    rows("--all", dest="top", action="store_const", const=None, help="list every operator")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.strict and args.fail_above is None:
        raise UsageError("--strict needs a limit; add one such as --fail-above 10%")
    models = args.before_model, args.after_model
    befores, afters = read_paths(args, [args.before, args.after], models)
    compared = [compare(*pair) for pair in _pairs(befores, afters, args)]
    limit = args.fail_above
    if args.format == "json":
        print("\n".join(as_json(each, limit) for each in compared))
    else:
        print("\n\n\n".join(_TABLES[args.format](each, limit, args.top) for each in compared))
    verdicts = set() if limit is None else {each.verdict(limit) for each in compared}
    if "failed" in verdicts:
        return EXIT_REGRESSION
    return EXIT_INCONCLUSIVE if args.strict and "inconclusive" in verdicts else 0


def _pairs(
    befores: Sequence[ProfileData], afters: Sequence[ProfileData], args: argparse.Namespace
) -> list[tuple[ProfileData, ProfileData]]:
    """Return the pairs of profiles to compare.

    If each side has one profile, the two are paired whatever their names. Otherwise, profiles are
    paired by model name, and then by their settings.
    """
    if len(befores) == len(afters) == 1:
        return [(befores[0], afters[0])]
    old, new = _by_name(befores, args.before, "before"), _by_name(afters, args.after, "after")
    pairs = [pair for name in old for pair in _by_settings(old[name], new.get(name, []))]
    if not pairs and old.keys() & new.keys():
        raise UsageError(
            f"no benchmark in {args.before} has the threads of one in {args.after}; choose two "
            "with --before-model and --after-model"
        )
    if not pairs:
        raise UsageError(
            f"no model ran under one name in both {args.before} ({listed(befores)}) and "
            f"{args.after} ({listed(afters)}); choose with --before-model and --after-model"
        )
    paired = {each for pair in pairs for each in pair}
    for name in sorted({each.model.name for each in (*befores, *afters) if each not in paired}):
        print_message(f"{name!r} did not run on both sides, so it is not compared")
    return pairs


def _by_settings(
    befores: list[ProfileData], afters: list[ProfileData]
) -> list[tuple[ProfileData, ProfileData]]:
    """Pair a log's benchmarks of one model. Those with equal settings are paired in order.

    If no settings are equal, as when the whole sweep moved to a delegate, the threads decide.
    """
    if len(befores) == len(afters) == 1:
        return [(befores[0], afters[0])]
    return _alike(befores, afters, "threads", "settings") or _alike(befores, afters, "threads")


def _alike(
    befores: list[ProfileData], afters: list[ProfileData], *keys: str
) -> list[tuple[ProfileData, ProfileData]]:
    waiting: dict[object, deque[ProfileData]] = defaultdict(deque)
    for after in afters:
        waiting[tuple(map(after.environment.get, keys))].append(after)
    return [
        (before, alike.popleft())
        for before in befores
        if (alike := waiting[tuple(map(before.environment.get, keys))])
    ]


def _by_name(profiles: Sequence[ProfileData], path: str, side: str) -> dict[str, list[ProfileData]]:
    ran = [each for each in profiles if has_succeeded(each)]
    for name, count in Counter(each.model.name for each in ran).items():
        if count > 1:
            raise UsageError(
                f"{path} holds {count} models called {name!r} ({listed(ran)}); choose with "
                f"--{side}-model and a fingerprint, or save the one to compare as a file"
            )
    by_name = defaultdict(list)
    for each in ran:
        # The importers number the benchmarks of one model: `a.tflite`, `a.tflite#2` and so on.
        name = re.sub(r"#\d+$", "", each.model.name) if each.is_imported else each.model.name
        by_name[name].append(each)
    return by_name
