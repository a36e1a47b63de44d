"""A prometheus-client collector that turns `Counters` into metric families."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Mapping

from opscope._arguments import is_whole
from opscope._errors import MissingRuntimeError, UsageError
from opscope._metrics.series import EDGES_NS, Series, bucket_key
from opscope._profile.counters import Counters
from opscope._profile.model_info import ModelInfo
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
# For each kind of value in a `Series`: the metric's name, its labels after those of the model, and
# its help text.
_COUNTERS = {
    "runs": ("runs", (), "Runs, failed ones included."),
    "failed": ("failed_runs", (), "Runs that ended in an error."),
    "launch_only": ("launch_only_runs", (), "Runs whose duration may cover only the launch."),
    "replayed": ("replayed_runs", (), "Runs that replayed a graph, and so called no operator."),
    "type_ns": ("operator_type_seconds", _TYPE, "Own time of the operators of a type."),
    "type_calls": ("operator_type_calls", _TYPE, "Timed calls of the operators of a type."),
    "operator_ns": ("operator_seconds", _OPERATOR, "Own time of an operator."),
    "operator_calls": ("operator_calls", _OPERATOR, "Timed calls of an operator."),
    "class_runs": ("shape_class_runs", ("shape_class",), "Runs with inputs of about one size."),
    "class_ns": ("shape_class_seconds", ("shape_class",), "Time of the runs of a shape class."),
}
# The `le` labels. A Prometheus bucket includes its upper bound, but a duration that equals one of
# our edges belongs to the next bucket. So each bound is one nanosecond below its edge.
_BOUNDS = [*(repr((edge - 1) / 1e9) for edge in EDGES_NS.tolist()), "+Inf"]

Reading = tuple[ModelInfo, str, Counters, int | None]
"""A model, its backend, its counters, and its number of live workers, or None if unknown."""
Labels = tuple[str, ...]


class ReadingCollector:
    """A collector that gets its values by calling `read` at every scrape."""

    def __init__(
        self, read: Callable[[], Iterable[Reading]], operators: int, classes: bool = False
    ) -> None:
        if not (is_whole(operators) and 0 <= operators <= MAX_OPERATORS):
            raise UsageError(
                f"operators must be a whole number from 0 to {MAX_OPERATORS:,}, not {operators!r}"
            )
        if not isinstance(classes, bool):
            raise UsageError(f"classes must be True or False, not {classes!r}")
        self._read = read
        self._classes = classes
        self._operators = operators
        self._models: dict[Labels, Series] = {}
        self._workers: dict[Labels, int] = {}
        self._lock = threading.Lock()  # Scrapes can run at the same time, on different threads.

    def describe(self) -> Iterable[Metric]:
        """Return the metric families without samples, so that registering does not call `read`."""
        return _families({}, {})

    def collect(self) -> Iterable[Metric]:
        """Return the metric families with their current values."""
        with self._lock:
            totals = dict.fromkeys(self._models, Counters())
            self._workers = dict.fromkeys(self._workers, 0)
            for model, backend, counters, workers in self._read():
                labels = tuple(map(printable, (model.name, model.fingerprint or "", backend)))
                totals[labels] = totals.get(labels, Counters()) + counters
                if workers is not None:
                    self._workers[labels] = self._workers.get(labels, 0) + workers
            for labels, counters in totals.items():
                series = self._models.setdefault(labels, Series(self._operators, self._classes))
                series.update(counters, time.monotonic())
            return _families(self._models, self._workers)


def serve(collector: ReadingCollector, host: str, port: int) -> int:
    """Start an HTTP server for the metrics on a background thread, and return its port."""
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
        # The histogram's count is the sum of its buckets. In a snapshot that was taken while runs
        # were ending, this sum can be a few runs higher than the counter of runs.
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
