"""Loads an engine on a separate thread, shows progress on a terminal, and lets Ctrl-C stop it.

There are two reasons for the thread. First, TensorRT swallows exceptions from its callbacks. On the
main thread it would swallow KeyboardInterrupt, and only a signal handler could prevent that.
Second, loading calls cudaSetDevice, which cannot be undone on the calling thread.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from opscope._words import printable

_REDRAW_S = 0.1
_Result = TypeVar("_Result")


@dataclass
class _Phase:
    steps: int | None
    done: int = 0


class Progress:
    """The state of a load. The loading threads write it, and the waiting thread reads it."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.phases: dict[str, _Phase] = {}

    def start(self, name: str, steps: int | None = None) -> None:
        self.phases[name] = _Phase(steps)

    def finish(self, name: str) -> None:
        self.phases.pop(name, None)

    def monitor(self, trt: Any) -> Any:
        progress = self

        class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
            def phase_start(self, name: str, parent: str | None, steps: int) -> None:
                progress.start(name, steps)

            def step_complete(self, name: str, step: int) -> bool:
                if phase := progress.phases.get(name):
                    phase.done = step + 1
                return not progress.cancelled.is_set()

            def phase_finish(self, name: str) -> None:
                progress.finish(name)

        return Monitor()

    def __rich__(self) -> Table:
        table = Table.grid(padding=(0, 1))
        for name, phase in self.phases.copy().items():
            table.add_row(Text(printable(name)), ProgressBar(phase.steps, phase.done, width=30))
        return table


def _show(progress: Progress, work: Future[Any], console: Console) -> None:
    # Draw nothing unless the load builds an engine or waits for another build.
    while wait([work], _REDRAW_S).not_done and not progress.phases:
        pass
    if work.done():
        return
    with Live(
        progress,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:
        while not work.done():
            live.refresh()
            wait([work], _REDRAW_S)


def run_with_progress(load: Callable[[Progress], _Result]) -> _Result:
    progress = Progress()
    with ThreadPoolExecutor(1, "opscope-tensorrt-load") as pool:
        try:
            work = pool.submit(load, progress)
            if (console := Console(stderr=True)).is_terminal:
                _show(progress, work, console)
            return work.result()
        finally:
            progress.cancelled.set()
