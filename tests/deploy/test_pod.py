"""The Kubernetes example's containers, run as plain processes and stopped in Kubernetes' order."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import opscope
from opscope._cli.main import main
from tests.backends_under_test import ONNX, installed
from tests.following import eventually, fetched, free_ports, started, text_if_up
from tests.prometheus import value
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
DEPLOYMENT, *_ = yaml.safe_load_all((EXAMPLES / "kubernetes" / "service.yaml").read_text())
POD = DEPLOYMENT["spec"]["template"]["spec"]
CONTAINERS = {each["name"]: each for each in POD["initContainers"] + POD["containers"]}
POD_NAME = "opscope-service-abc12"


class Node:
    """Moves the manifest's paths into temporary folders, and its ports to free ones on loopback."""

    def __init__(self, disk, memory):
        self.volumes = {}
        for volume in POD["volumes"]:
            is_in_memory = volume.get("emptyDir", {}).get("medium") == "Memory"
            self.volumes[volume["name"]] = (memory if is_in_memory else disk) / volume["name"]
            self.volumes[volume["name"]].mkdir()
        (disk / "model.onnx").write_bytes(installed(ONNX).models.chain())
        self.image = {"/app": EXAMPLES / "service", "/models": disk}
        ports = [port for each in CONTAINERS.values() for port in each.get("ports", [])]
        self.ports = {
            port["name"]: (port["containerPort"], free)
            for port, free in zip(ports, free_ports(len(ports)), strict=True)
        }

    def url(self, port, path=""):
        return f"http://127.0.0.1:{self.ports[port][1]}{path}"

    def moved(self, container, text):
        """A path that is neither in the image nor mounted in this container is a KeyError."""
        mounts = container["volumeMounts"]
        places = self.image | {each["mountPath"]: self.volumes[each["name"]] for each in mounts}
        for theirs, ours in self.ports.values():
            text = re.sub(rf"\b{theirs}\b", str(ours), text)
        text = text.replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"(?<![\w/])/\w+", lambda top: str(places[top[0]]), text)

    def start(self, container, command):
        variables = {
            each["name"]: self.moved(container, each["value"]) for each in container.get("env", [])
        }
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables |= {"PATH": path, "HOSTNAME": POD_NAME}
        words = (self.moved(container, word) for word in command)
        return started(*words, env=variables, stdout=None, stderr=None)


def test_a_pod_leaves_its_metrics_its_tables_and_its_save(folder, tmp_path, capsys):
    for package in ("fastapi", "gunicorn", "uvicorn_worker", "prometheus_client"):
        pytest.importorskip(package)
    parquet = pytest.importorskip("pyarrow.parquet")
    node, service = Node(tmp_path, folder.parent), CONTAINERS["service"]

    def send(requests):
        load = [sys.executable, EXAMPLES / "service" / "load.py", "--url", node.url("http")]
        subprocess.run([*load, f"--requests={requests}"], check=True, capture_output=True)

    def metrics():
        return fetched(node.url("opscope-metrics", "/metrics"))

    with contextlib.ExitStack() as stack:
        processes = {
            name: stack.enter_context(node.start(each, each["command"] + each["args"]))
            for name, each in CONTAINERS.items()
        }
        probe = service["readinessProbe"]["httpGet"]
        eventually(lambda: text_if_up(node.url(probe["port"], probe["path"])))
        eventually(lambda: text_if_up(node.url("opscope-metrics", "/metrics")))
        send(30)
        eventually(lambda: value(metrics(), "workers") == 2)
        assert value(metrics(), "shape_class_runs_total") == 30
        assert 'operator="second"' in metrics()

        with node.start(service, service["lifecycle"]["preStop"]["exec"]["command"]) as hook:
            assert hook.wait(60) == 0
        send(5)  # These are too late for the save.
        for name in ("service", "ship"):
            processes[name].terminate()
            assert processes[name].wait(60) == 0
        assert (value(metrics(), "runs_total"), value(metrics(), "workers")) == (35, 0)
        processes["metrics"].terminate()
        assert processes["metrics"].wait(60) == -signal.SIGTERM

    store = node.volumes["store"]
    tags = [f"request-{number}" for number in range(30)]
    shipped = parquet.read_table(store / "tables" / "v1" / "runs")
    assert sorted(shipped["tag"].to_pylist()) == sorted(tags + tags[:5])
    (save,) = store.glob(f"saves/*/{POD_NAME}-*")
    assert [run.tag for run in opscope.load(save).runs] == tags
    assert main(["explain", str(store / "saves"), "--tag", "request-29"]) == 0
    assert 'tag "request-29"' in capsys.readouterr().out


def test_the_sidecars_stop_after_the_service_and_may_read_its_files():
    assert list(CONTAINERS) == ["metrics", "ship", "service"]  # They stop in the reverse order.
    assert {each["restartPolicy"] for each in POD["initContainers"]} == {"Always"}
    assert not any("runAsUser" in each["securityContext"] for each in CONTAINERS.values())
    recipe = (EXAMPLES / "kubernetes" / "Dockerfile").read_text()
    assert f"USER {POD['securityContext']['runAsUser']}:" in recipe


def test_the_grace_period_leaves_time_for_the_last_upload():
    service = CONTAINERS["service"]
    commands = " ".join(service["args"] + service["lifecycle"]["preStop"]["exec"]["command"])
    waits_s = [int(each) for each in re.findall(r"(?:sleep|timeout)[ =](\d+)", commands)]
    assert len(waits_s) == 3
    assert POD["terminationGracePeriodSeconds"] - sum(waits_s) >= 45
