"""Test a wheel of this checkout on many builds of the runtimes, and print a table of results."""

import argparse
import sys
import time

from .check import check
from .report import record, tables
from .rows import ROWS


def main() -> int:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(prog="python -m scripts.matrix", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(names)}; or all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="only prove each runtime's level")
    mode.add_argument(
        "--record",
        action="store_true",
        help="write these rows' results to docs/compatibility.md and the list of tested builds",
    )
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in names:
            parser.error(f"there is no row {name!r}: choose from {', '.join(names)}")

    results = []
    for row in ROWS:
        if row.name in (arguments.rows or names) and not (arguments.quick and row.hosts):
            print(f"{row.name}: ", end="", file=sys.stderr, flush=True)
            start = time.monotonic()
            result = check(row, quick=arguments.quick)
            outcome = result.failure or ", ".join([*(result.embedded or [row.level]), result.tests])
            print(f"({time.monotonic() - start:.0f} s) {outcome}", file=sys.stderr)
            results.append(result)
    print(tables(results), end="")
    if arguments.record:
        record(results)
    return int(any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
