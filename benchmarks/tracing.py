"""What `opscope.opentelemetry.instrument()` adds to a run."""

from collections.abc import Iterator, Sequence

import numpy as np
from opentelemetry import context, trace
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import opscope
from benchmarks.figures import Figure
from benchmarks.paired import Arm, Estimate, judged, take_turns
from opscope.opentelemetry import instrument, uninstrument
from tests.models.onnx_models import long_chain

LIMIT_NS, LIMIT_RATIO = 1000, 1.5
# A turn's spans fit in one batch, so the SDK's thread exports only between turns.
ROUNDS, RUNS = 200, 100


class _Counter(SpanExporter):
    def __init__(self) -> None:
        self.runs = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.runs += sum("opscope.operators" in (span.attributes or {}) for span in spans)
        return SpanExportResult.SUCCESS


def tracing() -> Iterator[Figure]:
    provider, exported = TracerProvider(), _Counter()
    provider.add_span_processor(BatchSpanProcessor(exported))
    tracer = provider.get_tracer("benchmark")
    sampled = trace.set_span_in_context(tracer.start_span("request"))
    unsampled = trace.set_span_in_context(
        TracerProvider(ALWAYS_OFF).get_tracer("benchmark").start_span("request")
    )
    outside = context.get_current()

    def arm(run, within: context.Context, *, is_instrumented: bool) -> Arm:
        def prepare() -> None:
            provider.force_flush()
            context.attach(within)
            instrument(provider) if is_instrumented else uninstrument()

        return Arm(run, prepare)

    for operators in (5, 200):
        session = opscope.Session(long_chain(operators), threads=1)
        x = np.ones(4, np.float32)

        def run(session=session, x=x) -> None:
            session.run(x)

        def run_in_a_span(session=session, x=x) -> None:
            with tracer.start_as_current_span("run"):
                session.run(x)

        def run_and_a_span(session=session, x=x) -> None:
            span = tracer.start_span("run")
            session.run(x)
            span.end()

        arms = {
            "plain": arm(run, outside, is_instrumented=False),
            "control": arm(run, outside, is_instrumented=False),
            "no trace": arm(run, outside, is_instrumented=True),
            "an unsampled trace": arm(run, unsampled, is_instrumented=True),
            "ours": arm(run, sampled, is_instrumented=True),
            "start_as_current_span": arm(run_in_a_span, sampled, is_instrumented=False),
            "start_span": arm(run_and_a_span, sampled, is_instrumented=False),
        }
        exported.runs = 0
        ns = take_turns(arms, ROUNDS, RUNS)
        provider.force_flush()
        assert exported.runs >= ROUNDS * RUNS, "the runs got no spans"
        added = {name: each - ns["plain"] for name, each in ns.items()}
        model = f"{operators} operators"
        for name in ("no trace", "an unsampled trace") if operators == 5 else ():
            title = f"ns added to a run in {name}"
            yield judged(title, added[name], added["control"], ".0f", LIMIT_NS)
        yield Figure(f"us for a run's span, {model}", Estimate.of(added["ours"] / 1000).text(".1f"))
        # The limit is against a span as applications write one. The other is the least that the
        # SDK can do: a span that never becomes the current one.
        for bare, limit in (("start_as_current_span", LIMIT_RATIO), ("start_span", None)):
            title = f"that over a bare {bare} ({np.median(added[bare]) / 1000:.1f} us), {model}"
            ratio, control = added["ours"] / added[bare], added["control"] / added[bare]
            if limit is None:
                yield Figure(title, Estimate.of(ratio).text(".2f"))
            else:
                yield judged(title, ratio, control, ".2f", limit)
    uninstrument()
    context.attach(outside)
    provider.shutdown()
