"""The progress bar of `opscope bench`, which appears only on a terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

_REDRAW_SECONDS = 0.2


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Give a function to call between runs, with the fraction of the work that is done."""
    console = Console(stderr=True)
    # With `auto_refresh`, rich's own thread would draw during the runs.
    with Progress(
        console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(label, total=1)
        redraw_at = 0.0

        def show(share: float) -> None:
            nonlocal redraw_at
            if time.monotonic() >= redraw_at:
                progress.update(task, completed=share, refresh=True)
                redraw_at = time.monotonic() + _REDRAW_SECONDS

        yield show
