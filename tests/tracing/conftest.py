import pytest

from tests.session.conftest import backend as backend  # Also TensorRT, on its stand-in.


@pytest.fixture
def provider():
    """An instrumented provider of the real SDK."""
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opscope.opentelemetry import instrument, uninstrument

    provider = sdk.TracerProvider(shutdown_on_exit=False)
    instrument(provider)
    yield provider
    uninstrument()


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("application")


@pytest.fixture
def spans(provider):
    """Gives opscope's spans so far."""
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return lambda: [
        span
        for span in exporter.get_finished_spans()
        if span.instrumentation_scope.name == "opscope"
    ]
