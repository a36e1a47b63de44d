"""`opscope advise PATH`"""

import argparse

from opscope._cli.reading import add_source, read_source
from opscope._text.advice import advice_report

HELP = "say what to change to make a model faster, and how to prove it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)


def run(args: argparse.Namespace) -> int:
    print("\n\n\n".join(map(advice_report, read_source(args))))
    return 0
