"""The entry points that `opentelemetry-instrument` loads, before a program's first line.

It loads them for everyone who has opscope installed, also in programs that run no model. So
nothing here imports numpy or a runtime.
"""

import importlib
import sys
from typing import Any

from opscope._bootstrap import _opscope_bootstrap as bootstrap


def resume_opscope_run() -> None:
    """Start `opscope run -- opentelemetry-instrument PROGRAM`.

    Both commands enter a program through a `sitecustomize`, and Python runs only the first.
    OpenTelemetry's then comes first, and does not call ours. Ours takes its folder off `sys.path`,
    so a folder that is still there has not run.
    """
    others = [entry for entry in sys.path if not str(entry).endswith("/opscope/_bootstrap")]
    if len(others) < len(sys.path):
        sys.path[:] = others
        bootstrap.install()


class Instrumentor:
    """Has the methods of OpenTelemetry's BaseInstrumentor, which is not in the API package."""

    def instrument(self, tracer_provider: Any = None, **_: object) -> None:
        """Trace runs, and also record the runtimes' own classes, so that no code has to change."""
        if not bootstrap.is_disabled():
            importlib.import_module("opscope.opentelemetry").instrument(tracer_provider)
            bootstrap.patch_when_needed()

    def uninstrument(self, **_: object) -> None:
        importlib.import_module("opscope.opentelemetry").uninstrument()

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()
