"""The metrics of this process's sessions, for an application's own Prometheus registry."""

from opscope._capture.own_counters import watch_counters as _watch_counters
from opscope._metrics.collector import ReadingCollector as _ReadingCollector

__all__ = ["Collector"]


class Collector(_ReadingCollector):
    """A Prometheus collector. Register it with `prometheus_client.REGISTRY.register(Collector())`.

    It counts the sessions that are alive now and all later sessions. A session's counts stay in the
    metrics after the session is gone. `operators` is how many of each model's costliest operators
    get series of their own. With `classes`, each shape class gets series too.
    """

    def __init__(self, *, operators: int = 0, classes: bool = False) -> None:
        read = _watch_counters()
        super().__init__(lambda: [(*model, None) for model in read()], operators, classes)
