"""The Kubernetes example before a real API server on loopback. `make check-kubernetes` runs this.

There is no node, so nothing is scheduled and no container starts.
"""

import json
import secrets
import subprocess

import pytest
import yaml

from tests.following import eventually, free_ports, started
from tests.prometheus import exporter_of, prometheus
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "kubernetes"
MANIFEST = (EXAMPLE / "service.yaml").read_text()
PROGRAMS = ROOT / "build" / "kubernetes" / "bin"


class Cluster:
    def __init__(self, folder, port, token):
        self.config = folder / "kubeconfig"
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": str(folder / "apiserver.crt"),
        }
        context = {"cluster": "test", "user": "test", "namespace": "models"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        self.config.write_text(json.dumps(config))

    def kubectl(self, *words, given=None, check=True):
        own = [f"--kubeconfig={self.config}", f"--cache-dir={self.config.parent}/cache"]
        command = [PROGRAMS / "kubectl", *own, "--warnings-as-errors", *words]
        done = subprocess.run(command, input=given, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    port, *etcd_ports = free_ports(3)
    etcd, peer = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    with (
        started(
            PROGRAMS / "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            stderr=None,
        ),
        started(
            PROGRAMS / "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # It would refuse a loopback address.
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--service-account-issuer=https://127.0.0.1:{port}",
            f"--service-account-key-file={folder}/key",
            f"--service-account-signing-key-file={folder}/key",
            stderr=None,
        ),
    ):
        cluster = Cluster(folder, port, token)
        eventually(lambda: cluster.kubectl("get", "--raw=/readyz", check=False).stdout == "ok")
        cluster.kubectl("create", "namespace", "models")
        cluster.kubectl("create", "serviceaccount", "default")
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        cluster.kubectl("label", "namespace", "models", *levels)
        yield cluster


def dry_run(cluster, manifest):
    words = "apply", "--dry-run=server", "--validate=strict", "--filename=-"
    return cluster.kubectl(*words, given=manifest, check=False)


def test_it_is_accepted_without_a_warning_in_a_restricted_namespace(cluster):
    done = dry_run(cluster, MANIFEST)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("created") == 3


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("sizeLimit:", "sizelimit:", "unknown field"),
        ("- name: spool", "- name: other", 'Not found: "spool"'),
        ("runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"),
    ],
)
def test_a_mistake_would_be_refused(cluster, right, wrong, complaint):
    done = dry_run(cluster, MANIFEST.replace(right, wrong))
    assert done.returncode and complaint in done.stderr


def test_prometheus_finds_the_sidecar_and_labels_it_for_the_dashboard(cluster, folder, tmp_path):
    (job,) = yaml.safe_load((EXAMPLE / "prometheus.yml").read_text())["scrape_configs"]
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(cluster.config)
    job["scrape_interval"] = "1s"
    with exporter_of(folder) as (_, address):
        host, port = address.split(":")
        pod = next(yaml.safe_load_all(MANIFEST.replace("9464", port)))["spec"]["template"]
        pod |= {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "first"}}
        cluster.kubectl("create", "--filename=-", given=json.dumps(pod))
        status = json.dumps({"status": {"podIP": host, "podIPs": [{"ip": host}]}})
        cluster.kubectl("patch", "pod", "first", "--subresource=status", f"--patch={status}")
        # Debian's build of Prometheus cannot discover pods.
        with prometheus(tmp_path, job, program=PROGRAMS / "prometheus") as ask:
            (up,) = eventually(lambda: ask("query", query="up")["result"])
            assert len(ask("targets")["activeTargets"]) == 1
    assert up["value"][1] == "1"
    assert up["metric"].items() >= {"namespace": "models", "pod": "first"}.items()
