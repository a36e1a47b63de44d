"""Every query of the Grafana dashboard, answered by the real Prometheus.

Three pods run two models. What `opscope metrics` serves before and after those runs is loaded into
Prometheus as two scrapes that are a minute apart. So each rate has one right value, which the
tests work out from the recorded runs.
"""

import contextlib
import json
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from string import Template
from types import SimpleNamespace

import numpy as np
import pytest

import opscope
from tests.backends_under_test import ONNX, X, installed
from tests.prometheus import exporter_of, prometheus, prometheus_tool, scrape
from tests.support import ROOT

DASHBOARD = json.loads((ROOT / "examples" / "grafana" / "opscope.json").read_text())
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"]}
PANELS = {each["title"]: each for each in DASHBOARD["panels"] if each["type"] != "row"}
MINUTE_S = 60
SLOW_S = VARIABLES["slow"]["options"][0]["value"]
LARGE = np.ones((1 << 20, 4), np.float32)  # Its run takes several times SLOW_S.
# A pod's namespace, its large runs, and its failed runs. The host is outside Kubernetes.
PODS = {"a": ("live", 1, 3), "b": ("staging", 4, 1), "": ("", 2, 0)}


def serve(sessions, small, large, failed):
    chain, lookup = sessions
    for x in [X] * small + [LARGE] * large:
        chain.run(x)
    for _ in range(small):
        lookup.run(np.array([0]))
    for _ in range(failed):
        with pytest.raises(opscope.OpscopeError):
            lookup.run(np.array([99]))


def stamped(text, at_s, **labels):
    """A scrape's samples, with the labels and the time that Prometheus would add."""
    added = "".join(f'{name}="{value}",' for name, value in labels.items())
    samples = (line for line in text.splitlines() if not line.startswith("#"))
    return [f"{line.replace('{', '{' + added, 1)} {at_s}\n" for line in samples]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    installed(ONNX)
    scratch = tmp_path_factory.mktemp("dashboard")
    end_s = int(time.time())
    samples, runs = [], []
    with contextlib.ExitStack() as stack:
        memory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        for number, (pod, (namespace, large, failed)) in enumerate(PODS.items()):
            labels = {"pod": pod, "namespace": namespace, "instance": f"host-{number}"}
            folder = memory / labels["instance"]
            sessions = [
                stack.enter_context(ONNX.session(model, directory=folder, name=f"{model}.onnx"))
                for model in ("chain", "lookup")
            ]
            with exporter_of(folder, "--operators", 10, "--classes") as (_, address):
                serve(sessions, 1, 1, 0)
                samples += stamped(scrape(address), end_s - MINUTE_S, **labels)
                with opscope.tag("counted"):
                    serve(sessions, 10 * (number + 1), large, failed)
                samples += stamped(scrape(address), end_s, **labels)
            for profile in opscope.load_all(folder):
                model = {"model": profile.model.name, "fingerprint": profile.model.fingerprint}
                runs += [(labels | model, run) for run in profile.runs if run.tag == "counted"]
    (scratch / "samples").write_text("".join(samples) + "# EOF\n", encoding="utf-8")
    load = [prometheus_tool("promtool"), "tsdb", "create-blocks-from", "openmetrics"]
    subprocess.run([*load, scratch / "samples", scratch / "data"], check=True)
    with prometheus(scratch) as ask:
        yield SimpleNamespace(ask=ask, end_s=end_s, runs=runs)


def filled(query, chosen):
    """The query as Grafana sends it. A variable that is not chosen is at "All"."""
    window = f"{MINUTE_S * 1000 + 1}ms"  # It just holds both scrapes.
    values = {name: each["allValue"] for name, each in VARIABLES.items() if "allValue" in each}
    values |= {name: value.replace(".", r"\\.") for name, value in chosen.items()}
    return Template(query).substitute(values, slow=SLOW_S, __rate_interval=window, __range=window)


def shown(fleet, panel, chosen):
    """The value of each of a panel's lines, by its name in the legend."""
    lines = {}
    for target in panel["targets"]:
        query = filled(target["expr"], chosen)
        if target["instant"]:
            answer = fleet.ask("query", query=query, time=fleet.end_s)
        else:
            answer = fleet.ask(
                "query_range", query=query, start=fleet.end_s, end=fleet.end_s, step=1
            )
        for row in answer["result"]:
            name = legend(target["legendFormat"], row["metric"])
            assert name not in lines
            lines[name] = float((row.get("value") or row["values"][0])[1])
    return lines


def legend(form, labels):
    return re.sub(r"{{(\w+)}}", lambda match: labels.get(match[1], ""), form)


def right_values(runs):
    """What each panel should show, from (labels, run) pairs."""
    calls = [
        (labels | {"operator": op.name, "type": op.op_type, "placement": op.placement}, event)
        for labels, run in runs
        for event in run.events
        for op in [event.operator]
    ]
    sized = [(labels | {"size": run.shape_class}, run) for labels, run in runs]

    def by(form, measure, pairs=runs):
        groups = defaultdict(list)
        for labels, item in pairs:
            groups[form.format_map(labels)].append(item)
        return {name: measure(items) for name, items in groups.items()}

    def seconds(items):
        return np.array([item.duration_ns for item in items]) / 1e9

    def mean(items):
        return seconds(items).mean()

    def failed(items):
        return sum(run.error is not None for run in items)

    def slow(items):
        return np.count_nonzero(seconds(items) > float(SLOW_S))

    def share(count):
        return lambda items: count(items) / len(items)

    def rate(count):
        return lambda items: count(items) / MINUTE_S

    def percentile(rank):
        # Prometheus gives a value in the right bucket, whose bounds are at most a quarter apart.
        return lambda items: pytest.approx(
            np.percentile(seconds(items), rank, method="inverted_cdf"), rel=0.25
        )

    def shares_of_model(form, pairs):
        whole = by("{model}", lambda items: seconds(items).sum(), pairs)
        parts = by(form, lambda items: seconds(items).sum(), pairs)
        return {name: part / whole[name.split()[0]] for name, part in parts.items()}

    pod = "{model} {pod} {instance}"
    return {
        "Runs": by("runs", len),
        "Failed": by("failed", share(failed)),
        "Slow": by("slow", share(slow)),
        "Pods": {"pods": len(by("{instance}", len))},
        "Runs a second": by("{model} {fingerprint}", rate(len)),
        "Share of runs that failed": by("{model}", share(failed)),
        "Latency": {
            name: value
            for rank in (50, 90, 99)
            for name, value in by(f"{{model}} p{rank}", percentile(rank)).items()
        },
        "Slow runs a second": by("{model}", rate(slow)),
        "Time by type of operator": shares_of_model("{model} {type} on {placement}", calls),
        "Costliest operators": shares_of_model("{model} {operator}", calls),
        "Time of a call": by("{model} {operator}", mean, calls),
        "Time by shape class": shares_of_model("{model} {size}", sized),
        "Mean latency by shape class": by("{model} {size}", mean, sized),
        "Slowest pods": by(pod, percentile(99)),
        "Busiest pods": by(pod, rate(len)),
        "Pods with failed runs": dict(+Counter(by(pod, rate(failed)))),
        "Live workers": by(pod, lambda items: 1),
    }


@pytest.mark.parametrize(
    "chosen", [{}, {"model": "chain.onnx"}, {"pod": "a"}, {"namespace": "staging"}], ids=str
)
def test_every_panel_shows_the_right_values(fleet, chosen):
    right = right_values([pair for pair in fleet.runs if chosen.items() <= pair[0].items()])
    assert right.keys() == PANELS.keys()
    for title, panel in PANELS.items():
        lines = shown(fleet, panel, chosen)
        assert chosen or any(lines.values()), title
        # These two subtract rates. Prometheus stretches a rate to the window's last millisecond,
        # but not that of a counter that starts at zero. One run is a hundred times the slack.
        slack = 5e-5 if title in ("Slow", "Slow runs a second") else 0
        assert lines == {
            name: pytest.approx(value, 1e-3, slack) if isinstance(value, int | float) else value
            for name, value in right[title].items()
        }, title


def test_the_variables_offer_what_the_fleet_has(fleet):
    def offered(**chosen):
        found = {}
        for name, variable in VARIABLES.items():
            if variable["type"] == "query":
                query = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"])
                series = {"match[]": filled(query[1], chosen)}
                found[name] = fleet.ask(f"label/{query[2]}/values", **series)
        return found

    everything = {"namespace": ["live", "staging"], "model": ["chain.onnx", "lookup.onnx"]}
    assert offered() == everything | {"pod": ["a", "b"]}
    assert offered(namespace="staging") == everything | {"pod": ["b"]}


def test_each_limit_for_slow_runs_is_a_bound_of_the_histogram(fleet):
    slow = VARIABLES["slow"]
    limits = dict(each.split(" : ") for each in slow["query"].split(", "))
    assert limits == {each["text"]: each["value"] for each in slow["options"]}
    assert limits[slow["current"]["text"]] == slow["current"]["value"]
    assert set(limits.values()) <= set(fleet.ask("label/le/values"))
    for text, limit_s in limits.items():
        number, unit = text.split()
        assert float(number) / {"ms": 1000, "s": 1}[unit] == pytest.approx(float(limit_s), rel=0.01)


def test_every_query_goes_to_the_chosen_data_source():
    queries = [each for each in VARIABLES.values() if each["type"] == "query"]
    assert {each["datasource"]["uid"] for each in [*PANELS.values(), *queries]} == {"${datasource}"}
    assert VARIABLES["datasource"]["query"] == "prometheus"
