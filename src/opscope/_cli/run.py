"""`opscope run -o DIR -- COMMAND...`. launch.py does the work."""

import argparse

from opscope._cli.launch import launch

HELP = "record an unchanged Python program and its workers"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] -o DIR -- COMMAND..."
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        required=True,
        help="the recording folder; best in memory, such as /dev/shm/NAME",
    )
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.REMAINDER, help="a program and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    launch(args.output, args.command[1:] if args.command[:1] == ["--"] else args.command)
    return 0
