"""Ships to a real S3 server on loopback, with the shipper killed and the server stopped."""

import contextlib
import json
import random
import threading
import time
from pathlib import Path
from urllib.parse import quote

import pytest
from pyarrow import fs

from tests.backends_under_test import ONNX
from tests.following import eventually, free_ports, started
from tests.ship.shipping import run_tagged, stop
from tests.support import ROOT

WEED = ROOT / "build" / "seaweedfs" / "bin" / "weed"
KEY, SECRET = "key-of-the-test", "secret/of+the-test"
SERVICES = ("master", "volume", "filer", "s3")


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

    def storage(self):
        """All but the S3 server itself. It takes no file in its first 15 s, so it starts once."""
        flags = {name: port for name, port in self.ports.items() if not name.startswith("s3")}
        return self._started(
            "server",
            flags
            | {"dir": self.home, "ip": "127.0.0.1", "master.telemetry": "false", "filer": "true"}
            | {"volume.max": 32, "volume.minFreeSpace": 0},
        )

    def s3(self):
        filer = f"127.0.0.1:{self.ports['filer.port']}.{self.ports['filer.port.grpc']}"
        ports = {name[3:]: port for name, port in self.ports.items() if name.startswith("s3")}
        flags = {"filer": filer, "config": self.home / "s3.json", "port.iceberg": 0}
        return self._started("s3", ports | flags)

    @contextlib.contextmanager
    def _started(self, command, flags):
        words = [f"-{name}={value}" for name, value in (flags | {"ip.bind": "127.0.0.1"}).items()]
        with (
            (self.home / "log").open("a") as log,
            started(WEED, command, *words, stdout=log, stderr=log) as process,
        ):
            yield process

    def remove_sockets(self):
        """A killed server leaves them, and not all have a flag for their place."""
        for name, port in self.ports.items():
            kind = name.replace(".port", "").replace(".", "-")
            Path(f"/tmp/seaweedfs-{kind}-{port}.sock").unlink(missing_ok=True)

    def takes_files(self):
        with contextlib.suppress(OSError):
            self.client.create_dir("bucket")
            for name in ("one", "two"):
                with self.client.open_output_stream(f"bucket/{name}") as stream:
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


@pytest.fixture
def server(tmp_path):
    if not WEED.exists():
        pytest.skip("SeaweedFS is not here: scripts/fetch_seaweedfs.sh fetches it")
    server = Server(tmp_path / "server")
    with server.storage():
        yield server
    server.remove_sockets()


def test_kills_and_outages_lose_and_repeat_no_row(shipping, server):
    said = []

    @contextlib.contextmanager
    def shipper_to_kill():
        with shipping.sidecar("--interval", "0.2", to=server.uri) as shipper:
            yield shipper
            time.sleep(random.uniform(0, 0.3))
            shipper.kill()
            said.extend(shipper.communicate())

    with serving(shipping.folder) as tags:
        with shipper_to_kill() as shipper:
            said.append(shipper.stderr.readline())
            assert "cannot write to s3://bucket/fleet: " in said[-1]
        spooled = b"".join(path.read_bytes() for path in shipping.spool.iterdir())
        with server.s3() as s3:
            eventually(server.takes_files)
            for is_last in (False, False, False, True):
                with shipper_to_kill() as shipper:
                    assert shipper.stdout.readline().startswith("Stored ")
                    if is_last:
                        s3.kill()
        with shipping.sidecar("--interval", "0.2", to=server.uri) as shipper:
            for is_last in (False, True):  # This shipper sees the server go and come back.
                time.sleep(0.5)
                with server.s3():
                    eventually(server.takes_files)
                    before = len(server.files())
                    eventually(lambda before=before: len(server.files()) > before + 1)
                    if is_last:
                        runs_so_far = len(tags)
                        said.append(stop(shipper))
                        shipping.store.mkdir()
                        local = fs.LocalFileSystem()
                        fs.copy_files("bucket/fleet", str(shipping.store), server.client, local)

    shipped = shipping.tags()
    assert shipped == list(range(len(shipped))) and len(shipped) >= runs_so_far
    assert shipping.counted() == (len(shipped), 0)
    slow = shipping.column("SELECT run_id FROM slow_runs")
    assert len(slow) == len(set(slow)) > 0
    assert "the-test" not in "".join(said) and b"the-test" not in spooled
