"""Whether runs are traced.

This is apart from the extension module, which reads it, because the extension imports numpy.
`opentelemetry-instrument` turns tracing on in every program, before that program's first line.
"""

from contextvars import ContextVar

# None, or the `Spans` (_tracing/spans.py) that runs are reported to. It is in a list so that a run
# can read it without looking a name up.
switch: list[object] = [None]

# True while a span is written. A span processor may run a model itself, and a span for that run
# would call the processor again, without end.
writing_span = ContextVar("opscope.writing_span", default=False)
