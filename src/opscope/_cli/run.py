"""`opscope run -o DIR -- COMMAND...`. launch.py does the work."""

import argparse

from opscope._cli.launch import launch

HELP = "record an unchanged program and its workers"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--embedded] -o DIR -- COMMAND..."
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        required=True,
        help="the recording folder; best in memory, such as /dev/shm/NAME",
    )
    parser.add_argument(
        "--embedded",
        action="store_true",
        help="also record runtimes that are called from C, C++, Node or another library",
    )
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.REMAINDER, help="a program and its arguments"
    )


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    launch(args.output, command, args.embedded)
    return 0
