import shutil
import signal
import socket
import subprocess

import pytest

import opscope
from opscope._cli import metrics
from opscope._cli.main import main
from tests.backends_under_test import ONNX, X
from tests.folder.test_slots import slots, work
from tests.following import eventually
from tests.prometheus import exporter_of, prometheus, prometheus_tool, scrape, value
from tests.support import ROOT, run_python


@pytest.fixture
def exporter(folder):
    """`opscope metrics` on a folder that does not exist yet."""
    with exporter_of(folder, "--operators", 2, "--classes") as process_and_address:
        yield process_and_address


@pytest.mark.parametrize("backend", ["tflite"], indirect=True)
def test_it_follows_a_folder_through_a_death_and_a_damaged_file(exporter, folder, backend):
    process, address = exporter
    assert "opscope_runs_total{" not in scrape(address)
    worker = """
        import os, sys
        from tests.backends_under_test import TFLITE, X
        session = TFLITE.session(directory=sys.argv[1])
        for _ in range(5):
            session.run(X)
        session.recorder.clear()
        os.kill(os.getpid(), 9)
    """
    run_python(worker, folder, status=-9)
    text = scrape(address)
    assert (value(text, "runs_total"), value(text, "workers")) == (5, 0)
    assert value(text, "shape_class_runs_total") == 5

    (recording,) = folder.glob("*.opscope")
    with recording.open("r+b", buffering=0) as file:
        start = file.read(64)
        file.seek(0)
        file.write(b"x" * 64)
        assert [value(scrape(address), "runs_total") for _ in range(2)] == [5, 5]
        file.seek(0)
        file.write(start)
    with backend.session(directory=folder) as session:
        session.run(X)
        text = scrape(address)
    assert (value(text, "runs_total"), value(text, "workers")) == (6, 1)

    process.send_signal(signal.SIGINT)
    absent, damaged = process.communicate()[1].splitlines()
    assert str(folder) in absent
    assert recording.name in damaged
    assert process.returncode == 130


def test_the_counters_count_on_through_a_prune(exporter, folder):
    def runs():
        return value(scrape(exporter[1]), "runs_total")

    def prune(name):
        assert main(["save", str(folder), "-o", str(folder / name), "--prune"]) == 0

    with ONNX.session(directory=folder) as live:
        work(ONNX, folder, 10)
        assert runs() == 10
        prune("first")
        live.run(X)
        assert runs() == 11
    del live
    prune("second")  # Only the two saves are left.
    assert (slots(folder), runs()) == ([], 11)
    work(ONNX, folder, 2)
    assert runs() == 13


def test_a_slot_that_comes_back_counts_once_and_few_are_remembered(folder, tmp_path, monkeypatch):
    def runs():
        return sum(counters.latency.count for _, _, counters, _ in read())

    monkeypatch.setattr(metrics, "_MAX_ABSENT", 1)
    read = metrics.FolderReader(folder)
    for turn in range(1, 4):
        work(ONNX, folder, 3)
        assert runs() == 3 * turn
        (slot,) = slots(folder)
        shutil.move(slot, tmp_path / "away")
        assert (runs(), len(read._memory.slots)) == (3 * turn, 1)
    shutil.move(tmp_path / "away", slot)
    assert runs() == 9


@pytest.mark.parametrize("backend", ["onnxruntime"], indirect=True)
def test_a_real_prometheus_scrapes_it_and_answers_a_p99(exporter, folder, backend, tmp_path):
    promtool = prometheus_tool("promtool")
    _, address = exporter
    session = backend.session(directory=folder, name="chain")
    for _ in range(2000):
        session.run(X)
    subprocess.run([promtool, "check", "metrics"], input=scrape(address).encode(), check=True)
    example = ROOT / "examples" / "service" / "prometheus.yml"
    subprocess.run([promtool, "check", "config", example], check=True)

    job = {
        "job_name": "opscope",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [address]}],
    }
    with prometheus(tmp_path, job) as ask:

        def answer(query):
            return [float(row["value"][1]) for row in ask("query", query=query)["result"]]

        assert eventually(lambda: answer('opscope_runs_total{model="chain"}')) == [2000]
        (p99_s,) = answer("histogram_quantile(0.99, opscope_run_duration_seconds_bucket)")
    # Both lie in one bucket, whose bounds are at most a quarter apart.
    assert 0.8 <= p99_s * 1e9 / opscope.load(folder).latency.percentile(99) <= 1.25


def test_bad_input_is_one_line(tmp_path, capsys):
    pytest.importorskip("prometheus_client")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {
            "Address already in use": [tmp_path, "--port", taken.getsockname()[1]],
            "at most 65535": [tmp_path, "--port", 65536],
            "from 0 to 1,000": [tmp_path, "--operators", 1001],
            "is not a folder": [__file__],
        }
        for cause, arguments in cases.items():
            assert main(["metrics", *map(str, arguments)]) == 2
            (line,) = capsys.readouterr().err.splitlines()
            assert cause in line


def test_without_the_extra_it_says_what_to_install(tmp_path):
    code = """
        import sys
        sys.modules["prometheus_client"] = None
        from opscope._cli.main import main
        sys.exit(main(["metrics", sys.argv[1]]))
    """
    assert run_python(code, tmp_path, status=2).stderr == (
        "opscope: metrics need prometheus-client: pip install 'opscope[prometheus]'\n"
    )
