"""The `opscope` command: picks a verb, and turns each way of failing into an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn, Protocol

from opscope._cli import bench, diff, doctor, explain, export, metrics, report, run, summary, top
from opscope._errors import OpscopeError, UsageError
from opscope._version import __version__
from opscope._words import printable

EXIT_ERROR = 2
# What a shell reports for a command ended by SIGINT and by SIGPIPE.
EXIT_INTERRUPTED = 130
EXIT_CLOSED_PIPE = 141


class Verb(Protocol):
    HELP: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...
    def run(self, args: argparse.Namespace) -> int: ...


VERBS: dict[str, Verb] = {
    "bench": bench,
    "run": run,
    "summary": summary,
    "explain": explain,
    "diff": diff,
    "report": report,
    "export": export,
    "top": top,
    "metrics": metrics,
    "doctor": doctor,
}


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
        print(f"opscope: {printable(str(error))}", file=sys.stderr)
        _flush_or_discard_output()
        return EXIT_ERROR
    return status


def _run(argv: Sequence[str] | None) -> int:
    parser = _parser()
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # --help
        return 0
    if args.version:
        print(f"opscope {__version__}")
        return 0
    if args.verb is None:
        parser.error(f"give a command ({', '.join(VERBS)})")
    return VERBS[args.verb].run(args)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="opscope", description="A flight recorder for model inference.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="verb", metavar="COMMAND", title="commands")
    for name, verb in VERBS.items():
        verb.add_arguments(commands.add_parser(name, help=verb.HELP, description=verb.HELP))
    return parser


def _flush_or_discard_output() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Python flushes again at exit, and would report the same failure a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
