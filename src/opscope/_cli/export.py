"""`opscope export PATH -o FILE`"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from opscope._cli.reading import add_source, read_source
from opscope._cli.writing import check_output
from opscope._errors import UsageError
from opscope._export.formats import FORMATS, TABLES, check_choice, export
from opscope._gathering.selection import Selection
from opscope._loading import label
from opscope._words import printable

HELP = "write a profile for Perfetto, speedscope, pprof, Model Explorer, a spreadsheet and others"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", required=True, help="the file to write")
    add("-f", "--format", choices=list(FORMATS), help="by default, told from that file's name")
    add("--table", choices=TABLES, help=f"the rows of csv and parquet (default: {TABLES[0]})")


def run(args: argparse.Namespace) -> int:
    name = args.format or _format_of(args.output)
    check_choice(name, args.table)
    check_output(args.output, [args.file, *args.layer_info])
    profiles = read_source(args, Selection())
    named = [replace(p, model=replace(p.model, name=label(p, profiles))) for p in profiles]
    for note in export(named, args.output, name, args.table):
        print(printable(note), file=sys.stderr)  # The file may be standard output.
    return 0


def _format_of(output: str) -> str:
    for name, entry in FORMATS.items():
        if f".{Path(output).name.lower()}".endswith(entry.suffixes):
            return name
    raise UsageError(f"{output!r} does not tell a format; give --format ({', '.join(FORMATS)})")
