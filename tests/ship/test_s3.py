"""Ships to a real S3 server on loopback, with the shipper killed and the server stopped."""

import contextlib
import json
import random
import socket
import threading
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from pyarrow import fs

from tests.backends_under_test import ONNX
from tests.following import eventually, started
from tests.ship.shipping import run_tagged, stop
from tests.support import ROOT

WEED = ROOT / "build" / "seaweedfs" / "bin" / "weed"
KEY, SECRET = "key-of-the-test", "secret/of+the-test"
SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class Server:
    def __init__(self, home):
        self.home = home
        home.mkdir()
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        user = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
        (home / "s3.json").write_text(json.dumps({"identities": [user]}))
        names = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        endpoint = f"127.0.0.1:{self.ports['s3.port']}"
        self.uri = (
            f"s3://{KEY}:{quote(SECRET, safe='')}@bucket/fleet"
            f"?endpoint_override={endpoint}&scheme=http&region=us-east-1"
        )
        self.client = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            endpoint_override=endpoint,
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    @contextlib.contextmanager
    def running(self):
        flags = self.ports | {
            "dir": self.home,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 16,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "volume.preStopSeconds": 0,
            "s3.config": self.home / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.home / "s3.sock",
            "filer.localSocket": self.home / "filer.sock",
        }
        words = [f"-{name}={value}" for name, value in flags.items()]
        # It would wait for 15 s before it made a second volume.
        one_volume = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        try:
            with (
                (self.home / "log").open("a") as log,
                started(
                    WEED, "server", "-s3", *words, env=one_volume, stdout=log, stderr=log
                ) as weed,
            ):
                eventually(self._takes_a_file)
                yield weed
        finally:  # A killed server leaves these, and has no flag for their place.
            for service in SERVICES:
                port = self.ports[f"{service}.port.grpc"]
                Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def _takes_a_file(self):
        with contextlib.suppress(OSError):
            self.client.create_dir("bucket")
            with self.client.open_output_stream("bucket/ready") as stream:
                stream.write(b"yes")
            return True

    def files(self):
        found = self.client.get_file_info(fs.FileSelector("bucket/fleet", True, recursive=True))
        return [each.path for each in found if each.is_file]


@contextlib.contextmanager
def serving(folder):
    """Run a model about 500 times a second. Yields the list of the tags that were used."""
    session, tags, is_over = ONNX.session(directory=folder, buffer_events=1 << 20), [], []

    def serve():
        while not is_over:
            run_tagged(session, [len(tags)])
            tags.append(len(tags))
            time.sleep(0.002)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield tags
    finally:
        is_over.append(True)
        thread.join()


def test_kills_and_an_outage_lose_and_repeat_no_row(shipping, tmp_path):
    if not WEED.exists():
        pytest.skip("SeaweedFS is not here: scripts/fetch_seaweedfs.sh fetches it")
    server, said = Server(tmp_path / "server"), []

    @contextlib.contextmanager
    def shipper_to_kill():
        with shipping.sidecar("--interval", "0.2", to=server.uri) as shipper:
            yield shipper
            shipper.kill()
            said.extend(shipper.communicate())

    with serving(shipping.folder) as tags:
        with server.running() as weed:
            for _ in range(3):
                with shipper_to_kill() as shipper:
                    assert shipper.stdout.readline().startswith("Stored ")
                    time.sleep(random.uniform(0, 0.3))
            stored_before = len(server.files())
            with shipper_to_kill() as shipper:
                assert shipper.stdout.readline().startswith("Stored ")
                weed.kill()
                said.append(shipper.stderr.readline())
                assert "cannot write to s3://bucket/fleet: " in said[-1]
        spooled = b"".join(path.read_bytes() for path in shipping.spool.iterdir())
        with shipping.sidecar("--interval", "0.2", to=server.uri) as shipper, server.running():
            eventually(lambda: len(server.files()) > stored_before + 3)
            time.sleep(0.3)
            tags_so_far = len(tags)
            said.append(stop(shipper))
            shipping.store.mkdir()
            fs.copy_files("bucket/fleet", str(shipping.store), server.client, fs.LocalFileSystem())

    shipped = shipping.tags()
    assert shipped == list(range(len(shipped))) and len(shipped) >= tags_so_far
    assert shipping.counted() == (len(shipped), 0)
    slow = shipping.column("SELECT run_id FROM slow_runs")
    assert len(slow) == len(set(slow)) > 0
    assert "the-test" not in "".join(said)
    assert b"the-test" not in spooled
