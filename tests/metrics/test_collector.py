import gc
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import opscope
from opscope._metrics import series
from opscope._profile.counters import Counters
from opscope._profile.model_info import ModelInfo
from opscope._profile.stats import Stats
from tests.backends_under_test import X
from tests.following import counters
from tests.prometheus import prometheus_tool

client = pytest.importorskip("prometheus_client")
parser = pytest.importorskip("prometheus_client.parser")
collecting = pytest.importorskip("opscope._metrics.collector")


class Scraper:
    def __init__(self, collector):
        self.registry = client.CollectorRegistry()
        self.registry.register(collector)

    def scrape(self):
        self.text = client.generate_latest(self.registry).decode()
        families = parser.text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]
        identities = [(sample.name, *sorted(sample.labels.items())) for sample in self.samples]
        assert len(set(identities)) == len(identities)
        return self

    def by(self, label, name):
        return {s.labels[label]: s.value for s in self.samples if s.name == f"opscope_{name}"}

    def value(self, name):
        (value,) = (s.value for s in self.samples if s.name == f"opscope_{name}")
        return value


def feeding(operators=0, classes=False):
    """A function that scrapes the models it is given: counters, or (name, fingerprint, those)."""
    readings = []
    scraper = Scraper(collecting.ReadingCollector(lambda: readings, operators, classes))

    def scrape(*models):
        named = (("m", "f", each) if isinstance(each, Counters) else each for each in models)
        readings[:] = [(ModelInfo(*model), "tflite", totals, 2) for *model, totals in named]
        return scraper.scrape()

    return scrape


def test_every_bucket_counts_exactly_the_runs_up_to_its_bound():
    edges = series.EDGES_NS
    spread = (2 ** np.random.default_rng(0).uniform(0, 40, 3000)).astype(np.int64)
    durations = np.concatenate([edges - 1, edges, edges + 1, spread])
    scraped = feeding()(counters(durations, failed=3))
    buckets = scraped.by("le", "run_duration_seconds_bucket")
    assert len(buckets) == len(edges) + 1
    assert buckets == {le: np.count_nonzero(durations / 1e9 <= float(le)) for le in buckets}
    assert scraped.value("run_duration_seconds_sum") == durations.sum() / 1e9
    assert scraped.value("failed_runs_total") == 3
    assert scraped.value("workers") == 2


def test_a_histogram_that_is_ahead_of_its_count_stays_a_histogram():
    ahead = counters([5000] * 3).latency
    scraped = feeding()(
        Counters(Stats(2, 10_000, 5000, 5000, ahead._buckets, ahead._bucket_counts))
    )
    assert max(scraped.by("le", "run_duration_seconds_bucket").values()) == 3
    assert (scraped.value("run_duration_seconds_count"), scraped.value("runs_total")) == (3, 2)


def test_operators_are_summed_by_type_and_named_only_on_request():
    scraped = feeding()(counters([9], a=("Conv", 2, 300), b=("Conv", 1, 200), c=("Add", 4, 100)))
    assert scraped.by("op_type", "operator_type_seconds_total") == {"Conv": 5e-7, "Add": 1e-7}
    assert scraped.by("op_type", "operator_type_calls_total") == {"Conv": 3, "Add": 4}
    assert not scraped.by("operator", "operator_calls_total")


def test_the_named_operators_are_the_costliest_and_then_stay():
    scrape = feeding(operators=2)
    assert not scrape(counters(a=("A", 0, 0))).by("operator", "operator_calls_total")
    first = scrape(counters([9], a=("A", 1, 1), b=("B", 1, 30), c=("C", 1, 20)))
    assert first.by("operator", "operator_seconds_total") == {"b": 3e-8, "c": 2e-8}
    later = scrape(counters([9, 9], a=("A", 2, 999), b=("B", 2, 31), c=("C", 2, 21)))
    assert later.by("operator", "operator_calls_total") == {"b": 2, "c": 2}


def sized(class_runs):
    """Counters in which each run took a second."""
    return replace(
        counters([10**9] * sum(class_runs.values())),
        class_runs=class_runs,
        class_ns={label: runs * 10**9 for label, runs in class_runs.items()},
    )


def test_shape_classes_are_given_on_request_and_never_fall():
    first = sized({"n≤16": 3, 'a"\n': 1})
    assert "shape_class" not in feeding()(first).text
    scrape = feeding(classes=True)
    expected = {"n≤16": 6, 'a"\\n': 2}
    assert scrape(first, first).by("shape_class", "shape_class_runs_total") == expected
    assert scrape(first).by("shape_class", "shape_class_seconds_total") == expected


def test_the_series_of_classes_are_bounded_and_add_up():
    scrape, class_runs = feeding(classes=True), {"other sizes": 1}
    for worker in range(5):
        class_runs |= {f"{worker}.{n}": worker + 1 for n in range(31)}
        scraped = scrape(sized(dict(class_runs)))
        runs = scraped.by("shape_class", "shape_class_runs_total")
        assert sum(runs.values()) == scraped.value("runs_total")
    assert len(runs) == 64 and runs["0.0"] == 1


def test_a_session_gives_its_classes_and_clear_keeps_them(backend):
    scraper = Scraper(opscope.prometheus.Collector(classes=True))
    with backend.session(name="classed") as session:
        session.run(X)
        session.recorder.clear()
        session.run(X)
        (shape_class,) = session.profile().shape_classes
    assert [
        (sample.labels["shape_class"], sample.value)
        for sample in scraper.scrape().samples
        if sample.name == "opscope_shape_class_runs_total" and sample.labels["model"] == "classed"
    ] == [(shape_class.label, 2)]


def test_classes_must_be_true_or_false():
    with pytest.raises(opscope.OpscopeError, match="classes must be True or False, not 5"):
        opscope.prometheus.Collector(classes=5)


def test_a_parents_own_time_never_falls():
    scrape = feeding()
    seen = [
        scrape(counters([9] * runs, a=("Loop", runs, ns))).value("operator_type_seconds_total")
        for runs, ns in enumerate((-5, 40, 30, 50), 1)
    ]
    assert seen == [0, 4e-8, 4e-8, 5e-8]


@pytest.mark.parametrize(
    ("read", "shown"),
    [
        ([10, 4, 12], [10, 10, 12]),
        ([10, None, 12, None, 13, 14], [10, 10, 12, 12, 13, 14]),
        ([10, 4, 5, 6, 7, 30], [10, 10, 10, 12, 13, 36]),
        ([10, None, 1, 2, None, None, None, 5], [10, 10, 10, 12, 12, 12, 12, 17]),
    ],
    ids=["file skipped", "model skipped", "file deleted", "folder deleted twice"],
)
def test_counters_never_go_down(monkeypatch, read, shown):
    clock = iter(range(0, 1000, 30))
    monkeypatch.setattr(collecting, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    scrape = feeding(operators=1)
    for runs, expected in zip(read, shown, strict=True):
        models = (
            [] if runs is None else [counters([10**9] * runs, runs, a=("A", runs, runs * 10**9))]
        )
        scraped = scrape(*models)
        assert scraped.value("workers") == (0 if runs is None else 2)
        totals = (s for s in scraped.samples if s.name.endswith(("_total", "_sum", "_count")))
        assert {sample.value for sample in totals} == {expected}


def test_models_of_one_name_make_no_duplicates():
    scraped = feeding()(
        *(("m", mark, counters([9] * n)) for mark, n in [("a", 1), ("a", 2), ("b", 4)])
    )
    assert scraped.by("fingerprint", "runs_total") == {"a": 3, "b": 4}


def test_users_text_stays_text():
    names = ['"} 1\n\x1b[2J\\ 卷\udcff', "\n", "\\n"]
    totals = counters([9], **{name: (name, 1, 1) for name in names})
    scraped = feeding(operators=5)(*((name, "f", totals) for name in names))
    spelled = '"} 1\\n\\x1b[2J\\ 卷\\udcff'
    assert scraped.by("model", "runs_total") == {spelled: 1, "\\n": 2}
    assert set(scraped.by("operator", "operator_calls_total")) == {spelled, "\\n"}
    promtool = [prometheus_tool("promtool"), "check", "metrics"]
    subprocess.run(promtool, input=scraped.text.encode(), check=True)


def test_the_collector_counts_through_clear_and_a_sessions_end(backend):
    gc.collect()
    scraper = Scraper(opscope.prometheus.Collector(operators=10))
    session = backend.session(name="collected")
    for _ in range(3):
        session.run(X)
    assert scraper.scrape().by("model", "runs_total")["collected"] == 3
    session.recorder.clear()
    session.run(X)
    session.close()
    del session
    gc.collect()
    with backend.session(name="collected") as session:
        session.run(X)
        scraper.scrape()
    scraper.samples = [
        sample for sample in scraper.samples if sample.labels["model"] == "collected"
    ]
    assert scraper.value("run_duration_seconds_count") == 5
    assert scraper.by("operator", "operator_calls_total")["second"] == 5


@pytest.mark.parametrize("operators", [-1, 1001, True, "3"])
def test_a_bad_number_of_operators_is_refused(operators):
    with pytest.raises(opscope.OpscopeError, match="operators must be a whole number from 0 to"):
        opscope.prometheus.Collector(operators=operators)
