"""What the tests of `run`, `top`, `metrics` and the example service share."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from datetime import datetime, timezone
from types import SimpleNamespace
from urllib.request import urlopen

from opscope._folder.reader import ModelStatus
from opscope._profile.columns import frozen
from opscope._profile.counters import Counters
from opscope._profile.model_info import ModelInfo
from opscope._profile.stats import stats_of_durations
from tests.support import ROOT

OPSCOPE = [sys.executable, "-m", "opscope"]


@contextlib.contextmanager
def started(*command, env=None, **options):
    """A process in a group of its own, all of which is gone afterwards."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(
        [*map(str, command)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


def eventually(find):
    """The first true result of `find`."""
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not happen within a minute"
        time.sleep(0.05)
    return found


def free_ports(count):
    """They are held together, so that they differ."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def fetched(url):
    with urlopen(url, timeout=60) as response:
        return response.read().decode()


def text_if_up(url):
    """The answer, or None while the server is starting."""
    with contextlib.suppress(OSError):
        return fetched(url)


def counters(durations_ns=(), failed=0, **operators):
    """Each operator is given as `name=(type, calls, self_ns)`."""
    return Counters(
        stats_of_durations(frozen(list(durations_ns))),
        failed,
        tuple((name, op_type, "CPU") for name, (op_type, _, _) in operators.items()),
        frozen([calls for _, calls, _ in operators.values()]),
        frozen([self_ns for _, _, self_ns in operators.values()]),
    )


def glanced(totals, name="m", fingerprint="f", workers=1, slow_runs=()):
    return ModelStatus(
        model=ModelInfo(name, fingerprint),
        backend="onnxruntime",
        counters=totals,
        live_workers=workers,
        slow_runs=slow_runs,
    )


def slow_run(tag, second, error=None):
    started_at = datetime(2030, 1, 2, 3, 4, second, tzinfo=timezone.utc)
    return SimpleNamespace(
        tag=tag,
        error=error,
        duration_ns=50 * 10**6,
        started_at=started_at,
        pid=77,
        _usual_ns=10**6,
        id=1,
    )
