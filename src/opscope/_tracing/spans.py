"""What the spans of runs need from OpenTelemetry. _binding/tracing.pxi writes each span."""

import logging
from contextvars import ContextVar, Token
from typing import Any

from opscope._errors import MissingRuntimeError
from opscope._interruptions import is_interruption_among_plugins
from opscope._log import logger
from opscope._tracing_switch import writing_span
from opscope._version import __version__
from opscope._words import text_of, well_formed

try:
    from opentelemetry import context as contexts
    from opentelemetry import trace
except ImportError as error:
    raise MissingRuntimeError(
        "tracing needs opentelemetry-api: pip install 'opscope[opentelemetry]'"
    ) from error


class SessionNames:
    """What is the same in all spans of one session."""

    def __init__(self, description: Any) -> None:
        # A session has already imported these two. Before that, they would import numpy.
        from opscope._native import FIELD_SEPARATOR
        from opscope._profile.operator import unique_names

        self._separator, self._unique_names = FIELD_SEPARATOR, unique_names
        model, facts = well_formed(description.model.name), description.environment
        runtime = facts.get("runtime") or description.backend, facts.get("runtime_version")
        self.span_name = f"run {model}"
        self.attributes: dict[str, str | int] = {
            "opscope.model": model,
            "opscope.runtime": " ".join(filter(None, runtime)),
        }

    def operator_labels(self, descriptions: list[bytes]) -> list[bytes]:
        """Return each operator's name, as a profile has it, and its type."""
        fields = [list(map(text_of, each.split(self._separator)[:2])) for each in descriptions]
        names = self._unique_names([name for name, _ in fields])
        return [
            (f"{name} ({op_type})" if op_type else name).encode()
            for name, (_, op_type) in zip(names, fields, strict=True)
        ]


class Spans:
    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self.tracer = trace.get_tracer("opscope", __version__, provider)
        self._has_warned = False
        # A run finds its trace with these. `trace.get_current_span` does the same in Python, and
        # would take more than the microsecond that a run in an unsampled trace may cost.
        self.current_context, self.context_variable = contexts.get_current, _context_variable()
        (self.span_key,) = trace.set_span_in_context(trace.INVALID_SPAN, contexts.Context())
        # The class of the spans in an unsampled trace, and its member that holds the SpanContext.
        members = vars(trace.INVALID_SPAN).items()
        names = [name for name, value in members if value is trace.INVALID_SPAN_CONTEXT]
        self.plain_span_class = trace.NonRecordingSpan if names else None
        self.plain_span_member = names[0] if names else None
        # Set while an exporter works, and by `suppress_instrumentation`. It has no public name.
        self.suppress_key = vars(contexts).get("_SUPPRESS_INSTRUMENTATION_KEY")
        for name in ("opentelemetry.sdk.trace", "opentelemetry.sdk.trace.export"):
            logging.getLogger(name).addFilter(_raise_interruptions)  # This adds it only once.

    names_for = SessionNames

    def mark_failed(self, span: trace.Span, error: BaseException | str, message: bytes) -> None:
        span.set_attribute("error.type", _error_type(error))
        span.set_status(trace.Status(trace.StatusCode.ERROR, text_of(message)))

    def note_failure(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "a run could not be traced, because OpenTelemetry raised %r. Runs are not "
                "affected, and later failures are not logged",
                error,
                exc_info=error,
            )


def _raise_interruptions(record: logging.LogRecord) -> bool:
    """The SDK catches any Exception in a processor or an exporter, and only logs it.

    That may be the application's own, such as a time limit. While the span is ours, raise it again.
    """
    error = record.exc_info[1] if record.exc_info else None
    if error is not None and writing_span.get() and is_interruption_among_plugins(error):
        raise error
    return True


def _context_variable() -> ContextVar[contexts.Context] | None:
    """Return the variable that holds the current context. OTEL_PYTHON_CONTEXT can replace it."""
    token = contexts.attach(contexts.get_current())
    contexts.detach(token)
    return token.var if isinstance(token, Token) else None


def _error_type(error: BaseException | str) -> str:
    """As OpenTelemetry's conventions name it. `run_async` reports a failure only as text."""
    if isinstance(error, str):
        return "_OTHER"
    kind = type(error)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
