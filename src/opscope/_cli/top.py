"""`opscope top DIR`"""

import argparse
import contextlib
import time
from collections import deque
from pathlib import Path

from rich.console import Console, RenderableType
from rich.live import Live

from opscope._cli.following import folder_to_follow, read_status_quietly
from opscope._cli.numbers import number
from opscope._cli.top_frame import Activity, frame
from opscope._errors import UsageError
from opscope._folder.reader import ModelStatus
from opscope._profile.counters import Counters
from opscope._profile.model_info import ModelInfo
from opscope._text.layout import WIDTH

HELP = "watch a recording folder's models, sizes, costliest operators and slow runs"
RECENT_S = 10
MAX_INTERVAL_S = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a recording folder")
    add("--once", action="store_true", help="print one frame, as when the output is no terminal")
    add(
        "--interval",
        type=number(float, 0.05, "a number from 0.05 up"),
        default=1.0,
        metavar="SECONDS",
        help="between refreshes (default: 1)",
    )


class Top:
    """Holds a folder's latest reading, and compares it with one from about `RECENT_S` earlier."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.models: list[Activity] = []
        self.problems: list[str] = []
        self._readings: deque[tuple[float, dict[tuple[ModelInfo, str], Counters]]] = deque()

    def read(self, now_s: float) -> None:
        statuses, problems = read_status_quietly(self.folder)
        # A different set of files was readable before, so the old totals cannot be compared.
        if problems != self.problems:
            self._readings.clear()
        self.problems = problems
        while len(self._readings) > 1 and now_s - self._readings[1][0] >= RECENT_S:
            self._readings.popleft()
        self.models = [self._activity(each, now_s) for each in statuses]
        totals = {(each.model, each.backend): each.counters for each in statuses}
        self._readings.append((now_s, totals))

    def _activity(self, status: ModelStatus, now_s: float) -> Activity:
        if not self._readings:
            return Activity(status)
        then_s, before = self._readings[0]
        earlier = before.get((status.model, status.backend), Counters())
        recent = status.counters.since(earlier)
        return Activity(status) if recent is None else Activity(status, recent, now_s - then_s)

    def refresh(self, width: int, height: int | None) -> RenderableType:
        self.read(time.monotonic())
        return frame(str(self.folder), self.models, self.problems, width, height)

    def refresh_as_text(self, width: int = WIDTH) -> str:
        """Read the folder, and return one frame as plain text."""
        console = Console(width=width, color_system=None)
        with console.capture() as captured:
            console.print(self.refresh(width, None))
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


def run(args: argparse.Namespace) -> int:
    if args.interval > MAX_INTERVAL_S:
        raise UsageError(f"--interval must be at most {MAX_INTERVAL_S}, not {args.interval:g}")
    top = Top(folder_to_follow(args.folder))
    console = Console()
    if args.once or not console.is_terminal or console.is_dumb_terminal:
        if not top.folder.exists():
            raise UsageError(f"{args.folder!r} does not exist: name a recording folder")
        top.read(time.monotonic())
        if any(model.status.live_workers for model in top.models):
            time.sleep(args.interval)  # A rate needs two readings.
        print(top.refresh_as_text(console.width if console.is_terminal else WIDTH))
        return 0
    with (
        contextlib.suppress(KeyboardInterrupt),
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.update(top.refresh(*console.size), refresh=True)
            time.sleep(args.interval)
    return 0
