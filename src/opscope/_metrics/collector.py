"""The metric families, for prometheus-client."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Mapping

from opscope._arguments import is_whole
from opscope._errors import MissingRuntimeError, UsageError
from opscope._metrics.series import EDGES_NS, Series, bucket_key
from opscope._profile.counters import Counters
from opscope._profile.data import ModelInfo
from opscope._words import printable

try:
    from prometheus_client import CollectorRegistry, start_http_server
    from prometheus_client.core import (
        CounterMetricFamily,
        GaugeMetricFamily,
        HistogramMetricFamily,
        Metric,
    )
except ImportError as error:
    raise MissingRuntimeError(
        "metrics need prometheus-client: pip install 'opscope[prometheus]'"
    ) from error

MAX_OPERATORS = 1000
_MODEL = ("model", "fingerprint", "backend")
_TYPE = ("op_type", "placement")
_OPERATOR = ("operator", *_TYPE)
# For each kind of value: its metric, its further labels, and its help.
_COUNTERS = {
    "runs": ("runs", (), "Runs, failed ones included."),
    "failed": ("failed_runs", (), "Runs that ended in an error."),
    "type_ns": ("operator_type_seconds", _TYPE, "Own time of the operators of a type."),
    "type_calls": ("operator_type_calls", _TYPE, "Timed calls of the operators of a type."),
    "operator_ns": ("operator_seconds", _OPERATOR, "Own time of an operator."),
    "operator_calls": ("operator_calls", _OPERATOR, "Timed calls of an operator."),
}
# A bound includes itself, and an edge belongs to the bucket above it.
_BOUNDS = [*(repr((edge - 1) / 1e9) for edge in EDGES_NS.tolist()), "+Inf"]

Reading = tuple[ModelInfo, str, Counters, int | None]
"""A model, its backend, its counters, and its live workers where those are known."""
Labels = tuple[str, ...]


class ReadingCollector:
    """Calls `read` at every scrape."""

    def __init__(self, read: Callable[[], Iterable[Reading]], operators: int) -> None:
        if not (is_whole(operators) and 0 <= operators <= MAX_OPERATORS):
            raise UsageError(
                f"operators must be a whole number from 0 to {MAX_OPERATORS:,}, not {operators!r}"
            )
        self._read = read
        self._operators = operators
        self._models: dict[Labels, Series] = {}
        self._workers: dict[Labels, int] = {}
        self._lock = threading.Lock()  # Scrapes come on threads of their own.

    def describe(self) -> Iterable[Metric]:
        """The families without samples, so that registering reads nothing."""
        return _families({}, {})

    def collect(self) -> Iterable[Metric]:
        """The families as they stand now."""
        with self._lock:
            totals = dict.fromkeys(self._models, Counters())
            self._workers = dict.fromkeys(self._workers, 0)
            for model, backend, counters, workers in self._read():
                labels = tuple(map(printable, (model.name, model.fingerprint or "", backend)))
                totals[labels] = totals.get(labels, Counters()) + counters
                if workers is not None:
                    self._workers[labels] = self._workers.get(labels, 0) + workers
            for labels, counters in totals.items():
                series = self._models.setdefault(labels, Series(self._operators))
                series.update(counters, time.monotonic())
            return _families(self._models, self._workers)


def serve(collector: ReadingCollector, host: str, port: int) -> int:
    """Answer scrapes on a thread, and return the port."""
    registry = CollectorRegistry()
    registry.register(collector)
    server, _ = start_http_server(port, host, registry)
    return server.server_port


def _families(models: Mapping[Labels, Series], workers: Mapping[Labels, int]) -> list[Metric]:
    latency = HistogramMetricFamily(
        "opscope_run_duration_seconds", "How long runs took.", labels=_MODEL
    )
    counters = {
        kind: CounterMetricFamily(f"opscope_{name}", text, labels=_MODEL + labels)
        for kind, (name, labels, text) in _COUNTERS.items()
    }
    for model, series in models.items():
        values = series.values
        # Its count is the buckets' own, which can be a few runs ahead of the count of runs.
        below = itertools.accumulate(values[bucket_key(index)] for index in range(len(_BOUNDS)))
        buckets = list(zip(_BOUNDS, below, strict=True))
        latency.add_metric(model, buckets, values["runs_ns", ()] / 1e9)
        for (kind, labels), value in values.items():
            if kind in counters:
                amount = value / 1e9 if kind.endswith("_ns") else value
                counters[kind].add_metric(model + labels, amount)
    alive = GaugeMetricFamily("opscope_workers", "Live workers that record.", labels=_MODEL)
    for model, count in workers.items():
        alive.add_metric(model, count)
    families = [latency, *counters.values(), alive]
    return [family for family in families if family.samples or not models]
