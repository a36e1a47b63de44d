"""`opscope doctor`"""

import argparse
import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from opscope import _native
from opscope._analysis.notices import oversubscription
from opscope._backends.survey import survey
from opscope._capture.machine import cpus_allowed, describe_machine
from opscope._capture.settings import resolve
from opscope._cli.embedded_library import library_path
from opscope._words import printable

HELP = "show the runtimes found, the level of capture that each reaches and why, and the clock"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print it as JSON")


def _report() -> dict[str, Any]:
    statuses = list(survey(resolve(None)))
    warnings = [
        f"{status.runtime}, by default: {warning}"
        for status in statuses
        if (warning := oversubscription(status.default_threads, cpus_allowed()))
    ]
    if not statuses:
        warnings.append("No runtime is installed: pip install 'opscope[onnxruntime,tflite]'")
    return describe_machine() | {
        "clock_cost_ns": round(_native.clock_cost_ns(), 1),
        "hooks": _native.HAS_HOOKS,
        "preload_library": library_path(),
        "runtimes": [asdict(status) for status in statuses],
        "warnings": warnings,
    }


def _lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "opscope", "{opscope} on Python {python}, numpy {numpy}".format(**report)
    cpu = report["cpu"] or "unknown"
    yield "CPU", f"{cpu} ({report['machine']}); CPUs allowed: {report['cpus_allowed']}"
    yield "Clock", "{clock}, at {clock_cost_ns} ns a reading".format(**report)
    yield "Preload", report["preload_library"] or "none: this build cannot record with --embedded"
    for status in report["runtimes"]:
        if status["version"] is None:
            yield status["runtime"], status["reason"]
        elif status["capture"] is None:
            yield status["runtime"], "{version}; it cannot run: {reason}".format(**status)
        else:
            build = "a tested build" if status["tested"] else "an untested build"
            yield (
                status["runtime"],
                "{version}, {0}; capture {capture}: {reason}".format(build, **status),
            )
        if status["device"] is not None:
            yield "GPU", status["device"]
    for warning in report["warnings"]:
        yield "Warning", warning


def run(args: argparse.Namespace) -> int:
    report = _report()
    if args.json:
        print(json.dumps(report, indent=2))
        return 0
    for label, text in _lines(report):
        # A path must stay in one piece, so that it can be copied.
        lines = textwrap.wrap(printable(text), 84, break_long_words=False, break_on_hyphens=False)
        print(f"{label:<16}" + ("\n" + " " * 16).join(lines))
    return 0
