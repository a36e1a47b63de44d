"""`opscope metrics DIR`"""

import argparse
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from opscope._cli.following import folder_to_follow, read_status_quietly
from opscope._cli.messages import print_message
from opscope._cli.numbers import number
from opscope._errors import UsageError, reason_of
from opscope._folder.reader import ModelStatus
from opscope._profile.counters import Counters
from opscope._profile.model_info import ModelInfo
from opscope._words import printable

if TYPE_CHECKING:
    from opscope._metrics.collector import Reading

HELP = "serve a recording folder's metrics to Prometheus"
DEFAULT_PORT = 9464
_MAX_ABSENT = 256  # Up to this many absent slots are recognised if they come back.
_Model = tuple[ModelInfo, str]  # A model and the name of its backend.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    whole = number(int, 0, "a whole number from 0 up")
    add = parser.add_argument
    add("folder", metavar="DIR", help="a recording folder, which need not exist yet")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add(
        "--port", type=whole, default=DEFAULT_PORT, help="0 for any free one (default: %(default)s)"
    )
    add(
        "--operators",
        type=whole,
        default=0,
        metavar="N",
        help="give each model's N costliest operators series of their own (default: none)",
    )
    add("--classes", action="store_true", help="add the runs and the time of each shape class")


class _SlotMemory:
    """Keeps the last counters of the slots that have left the folder, as `--prune` makes them do.

    Without them the sum would drop, and the runs that fill the gap again would not be counted.
    """

    def __init__(self) -> None:
        self.slots: dict[str, tuple[_Model, Counters]] = {}  # The one seen last is at the end.
        self._forgotten: dict[_Model, Counters] = {}

    def absent_from(self, models: list[ModelStatus]) -> list[tuple[_Model, Counters]]:
        """Note a reading's slots, and return the counters that it lacks."""
        present = {
            slot: ((each.model, each.backend), counters)
            for each in models
            for slot, counters in each.slots.items()
        }
        absent = {slot: last for slot, last in self.slots.items() if slot not in present}
        for slot in list(absent)[:-_MAX_ABSENT]:
            model, counters = absent.pop(slot)
            self._forgotten[model] = self._forgotten.get(model, Counters()) + counters
        self.slots = absent | present
        return [*self._forgotten.items(), *absent.values()]


class FolderReader:
    """Reads the folder at each scrape. It prints each problem only when that problem begins."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._told: list[str] = []
        self._memory = _SlotMemory()

    def __call__(self) -> "list[Reading]":
        # A folder that was pruned empty may hold the saves of the slots that are remembered.
        models, problems = read_status_quietly(self._folder, slots_only=bool(self._memory.slots))
        for problem in problems:
            if problem not in self._told:
                print_message(problem)
        self._told = problems
        return [
            *((each.model, each.backend, each.counters, each.live_workers) for each in models),
            *((*model, counters, 0) for model, counters in self._memory.absent_from(models)),
        ]


def run(args: argparse.Namespace) -> int:
    # Imported here, because it needs the optional package prometheus-client.
    from opscope._metrics.collector import ReadingCollector, serve

    if os.getpid() == 1:
        # The kernel gives a container's first process only the signals that it has a handler for.
        # Without one, a pod would wait for this sidecar until its grace period is over.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if args.port >= 1 << 16:
        raise UsageError(f"--port must be at most 65535, not {args.port}")
    read = FolderReader(folder_to_follow(args.folder))
    collector = ReadingCollector(read, args.operators, args.classes)
    read()  # Read once now, so that a mistyped folder is reported at startup.
    try:
        port = serve(collector, args.host, args.port)
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"cannot listen on {args.host!r}, port {args.port}: {reason_of(error)}. "
            "Give another --host or --port"
        ) from error
    host = f"[{args.host}]" if ":" in args.host else args.host
    print(printable(f"Serving {args.folder} at http://{host}:{port}/metrics"), flush=True)
    threading.Event().wait()
    return 0
