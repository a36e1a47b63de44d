"""Trace ids in runs, and runs in traces. It needs only opentelemetry-api."""

from typing import Any as _Any

from opscope._errors import UsageError as _UsageError
from opscope._tracing.spans import Spans as _Spans
from opscope._tracing_switch import switch as _switch

__all__ = ["instrument", "uninstrument"]


def instrument(tracer_provider: _Any = None) -> None:
    """Trace the recorded runs of all sessions, including sessions that already exist.

    Every run in a trace gets its `trace_id`. In a sampled trace, a run is also a child span.
    `tracer_provider` is the global provider by default, even if that is set later. Calling this
    again only replaces the provider.
    """
    if tracer_provider is not None and not hasattr(tracer_provider, "get_tracer"):
        raise _UsageError(f"tracer_provider must be a TracerProvider, not {tracer_provider!r}")
    _switch[0] = _Spans(tracer_provider)


def uninstrument() -> None:
    """Undo `instrument`. A run that is in flight still gets its span."""
    _switch[0] = None
