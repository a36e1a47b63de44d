"""The `opscope` command: picks a verb, and turns each way of failing into an exit status."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from opscope._cli.messages import print_message
from opscope._errors import OpscopeError, UsageError
from opscope._version import __version__

EXIT_ERROR = 2
# What a shell reports for a command ended by SIGINT and by SIGPIPE.
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141


# Each is a module of this package, with `HELP`, `add_arguments(parser)` and `run(args)`.
VERBS = (
    "bench",
    "run",
    "summary",
    "explain",
    "advise",
    "diff",
    "report",
    "export",
    "save",
    "top",
    "metrics",
    "ship",
    "doctor",
)


def _verb(name: str) -> ModuleType:
    return importlib.import_module(f"opscope._cli.{name}")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(argv)
        # Flush here, so that a failed write is handled below and not at exit.
        print(end="", flush=True)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        _flush_or_discard_output()
        return EXIT_CLOSED_PIPE
    except (OpscopeError, OSError) as error:
        print_message(str(error))
        _flush_or_discard_output()
        return EXIT_ERROR
    return status


def _run(argv: Sequence[str] | None) -> int:
    first = (sys.argv[1:] if argv is None else argv)[:1]
    # One command need not wait for the other commands' imports.
    parser = _parser(first if first and first[0] in VERBS else VERBS)
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # --help
        return 0
    if args.version:
        print(f"opscope {__version__}")
        return 0
    if args.verb is None:
        parser.error(f"give a command ({', '.join(VERBS)})")
    return int(_verb(args.verb).run(args))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _parser(verbs: Sequence[str] = VERBS) -> argparse.ArgumentParser:
    parser = _Parser(prog="opscope", description="A flight recorder for model inference.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="verb", metavar="COMMAND", title="commands")
    for name in verbs:
        verb = _verb(name)
        verb.add_arguments(commands.add_parser(name, help=verb.HELP, description=verb.HELP))
    return parser


def _flush_or_discard_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Python flushes again at exit, and would report the same failure a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
