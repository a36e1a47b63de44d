"""`opscope summary PATH`"""

import argparse

from opscope._cli.reading import add_source, read_source
from opscope._text.summary import summary

HELP = "print the summary of a saved profile, or of each model in a recording folder"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)


def run(args: argparse.Namespace) -> int:
    print("\n\n\n".join(summary(profile) for profile in read_source(args)))
    return 0
