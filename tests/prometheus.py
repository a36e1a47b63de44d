"""The real Prometheus, and `opscope metrics` for it to read."""

import contextlib
import json
import re
import shutil
from urllib.parse import urlencode

import pytest

from tests.following import OPSCOPE, eventually, fetched, free_ports, started, text_if_up
from tests.support import ROOT


def prometheus_tool(name):
    path = shutil.which(name, path=ROOT / "build" / "prometheus") or shutil.which(name)
    return path or pytest.skip(f"{name} is not installed: scripts/fetch_prometheus.sh fetches it")


@contextlib.contextmanager
def prometheus(folder, *jobs, program=None):
    """Starts a server with its data in `folder/data`. Gives a function that calls its API."""
    (folder / "config.yml").write_text(json.dumps({"scrape_configs": jobs}))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def ask(endpoint, **parameters):
        url = f"http://{address}/api/v1/{endpoint}?{urlencode(parameters)}"
        return json.loads(fetched(url))["data"]

    with started(
        program or prometheus_tool("prometheus"),
        f"--config.file={folder}/config.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
        stderr=None,
    ):
        eventually(lambda: text_if_up(f"http://{address}/-/ready"))
        yield ask


@contextlib.contextmanager
def exporter_of(folder, *options):
    """Starts `opscope metrics`. Gives its process and its address."""
    pytest.importorskip("prometheus_client")
    with started(*OPSCOPE, "metrics", folder, "--port", 0, *options) as process:
        (address,) = re.findall(r"http://(127\.0\.0\.1:\d+)/metrics", process.stdout.readline())
        yield process, address


def scrape(address):
    return fetched(f"http://{address}/metrics")


def value(text, name):
    """The value of a metric that has one series."""
    (found,) = re.findall(rf"^opscope_{name}{{.*}} (\S+)$", text, re.MULTILINE)
    return float(found)
