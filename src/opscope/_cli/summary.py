"""`opscope summary PATH`"""

import argparse
import sys

from opscope._cli.reading import add_source, read_source
from opscope._text.summary import summary

HELP = "print the summary of a saved profile, or of each model in a recording folder"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add_length_options(parser)


def add_length_options(parser: argparse.ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--brief",
        action="store_true",
        help="print at most 40 lines for each model (the default on a terminal)",
    )
    length.add_argument(
        "--all",
        action="store_true",
        help="also list every operator (the default in a pipe or a file)",
    )


def is_brief(args: argparse.Namespace) -> bool:
    on_terminal = sys.stdout is not None and sys.stdout.isatty()
    return bool(args.brief or (on_terminal and not args.all))


def run(args: argparse.Namespace) -> int:
    print("\n\n\n".join(summary(profile, is_brief(args)) for profile in read_source(args)))
    return 0
