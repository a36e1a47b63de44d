"""Unchanged programs under `opentelemetry-instrument`, which export to a receiver on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

import opscope
from opscope._cli.main import main
from tests.backends_under_test import ONNX, X, Y, installed
from tests.following import OPSCOPE, eventually, started
from tests.support import ROOT

pytest.importorskip("opentelemetry.distro")

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

INSTRUMENT = Path(sys.executable).with_name("opentelemetry-instrument")
STOCK_PROGRAM = """
import sys
assert "numpy" not in sys.modules
import numpy, onnxruntime
from opentelemetry import trace

session = onnxruntime.InferenceSession(sys.argv[1])
with trace.get_tracer("program").start_as_current_span("request"):
    session.run(None, {"x": numpy.ones((1, 4), numpy.float32)})
"""


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def received(monkeypatch):
    """The spans that have arrived. The programs that a test starts send nothing anywhere else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans = []
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "no_proxy": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.spans
        server.shutdown()


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "chain.onnx").write_bytes(installed(ONNX).models.chain())
    return path


def run_stock_program(model, *prefix, **variables):
    command = [*prefix, sys.executable, "-c", STOCK_PROGRAM, model]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("order", ["alone", "opscope run first", "opscope run second"])
def test_a_program_with_stock_classes_gets_spans(received, model, folder, order):
    record = [*OPSCOPE, "run", "-o", folder, "--"]
    prefixes = {"opscope run first": [*record, INSTRUMENT], "alone": [INSTRUMENT]}
    run_stock_program(model, *prefixes.get(order, [INSTRUMENT, *record]))
    child, parent = received
    assert (child.name, child.parent_span_id) == ("run chain.onnx", parent.span_id)
    if order != "alone":
        assert [run.trace_id for run in opscope.load(folder).runs] == [parent.trace_id.hex()]


def test_it_can_be_turned_off(received, model, folder):
    run_stock_program(model, INSTRUMENT, OPSCOPE_DISABLE="1")
    prefix = [*OPSCOPE, "run", "-o", folder, "--", INSTRUMENT]
    run_stock_program(model, *prefix, OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="opscope")
    assert [span.name for span in received] == ["request", "request"]
    assert [run.trace_id for run in opscope.load(folder).runs] == [None]


@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["forked first", "preloaded"])
def test_each_request_to_the_example_service_has_a_child_for_its_run(
    received, model, folder, options, capsys
):
    for package in ("fastapi", "gunicorn", "uvicorn_worker"):
        pytest.importorskip(package)
    variables = {"MODEL": str(model), "OPSCOPE_DIRECTORY": str(folder)}
    traces = [f"{number:032x}" for number in range(1, 21)]
    sampled = traces[::2]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [INSTRUMENT, sys.executable, "-m", "gunicorn", *options]
        command += ["-c", ROOT / "examples/service/gunicorn.conf.py"]
        command += ["--bind", f"fd://{listener.fileno()}"]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/run"
        with started(*command, env=variables, pass_fds=[listener.fileno()], stderr=None):
            for trace_id in traces:
                parent = f"00-{trace_id}-{7:016x}-{trace_id in sampled:02x}"
                headers = {"Content-Type": "application/json", "traceparent": parent}
                request = Request(url, json.dumps({"x": X.tolist()}).encode(), headers)
                with urlopen(request, timeout=60) as reply:
                    assert json.load(reply)["outputs"] == {"y": Y.tolist()}
            eventually(lambda: sum(span.name == "POST /run" for span in received) == len(sampled))

    runs = {run.trace_id: run for run in opscope.load(folder).runs}
    assert sorted(runs) == traces
    children = [span for span in received if span.name == "run chain.onnx"]
    assert sorted(span.trace_id.hex() for span in children) == sampled
    by_id = {span.span_id: span for span in received}
    for child in children:
        parent, run = by_id[child.parent_span_id], runs[child.trace_id.hex()]
        assert parent.name == "POST /run"
        assert parent.start_time_unix_nano < child.start_time_unix_nano
        assert child.end_time_unix_nano < parent.end_time_unix_nano
        said = {each.key: each.value.string_value for each in child.attributes}
        assert said["opscope.run"] == f"{run.session_id}/{run.id}"
        assert "first (Neg)" in said["opscope.operators"]
    assert main(["explain", str(folder), "--tag", traces[5]]) == 0
    assert f'(tag "{runs[traces[5]].tag}")' in capsys.readouterr().out
