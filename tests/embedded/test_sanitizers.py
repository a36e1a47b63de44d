"""Both halves and the checker, built with sanitizers, in hosts that are built with them too."""

import re
import sys

import pytest

import opscope
from tests.embedded.onnxruntime_host import build_host, installed_library
from tests.embedded.test_tflite import installed_litert, lookup
from tests.models import onnx_models
from tests.native.test_native import SANITIZERS, run, with_fixed_addresses
from tests.support import ROOT

pytestmark = pytest.mark.sanitizers

# Each with its number of runs; onnxruntime_host.c explains the words.
SCRIPTS = {
    "threads 1 create file {model} tag a run 3 size 5 run-tag b bind run-bound 2 release close": 5,
    "threads 1 create bytes {model} run-on-threads 4 200 release close": 800,
    "threads 1 create file {model} run 1 run-in-child 2 run 1 release close": 4,
    "threads 1 create file {model} run 1 release close open {runtime} threads 1 "
    "create file {model} run-without-inputs run 1 release close": 3,
    "threads 3 create file {model} run-async 20 release close": 20,
    "threads 2 parallel create file {model} run-on-threads 2 50 release close": 100,
}
# The same for litert_host.c.
LITERT_SCRIPTS = {
    "load {model} tag a run 2 fill 7 run 1 fill 0 run 1 free": 4,
    "load {model} load {model} load {model} threads 200 free close": 600,
    "load {model} run 1 fork 2 run 1": 4,
    "load {model} run 1 free close open {runtime} load {model} run 1 free close": 2,
}


def is_the_runtimes_own(report):
    """Whether this is a data race in which ONNX Runtime's code makes both accesses.

    The runtime is not built with the sanitizer, which therefore cannot see how its threads
    synchronise. The sanitizer still sees their calls of `new`, `delete` and `memcpy`.
    """
    access = r" of size \d+ at .*\n(?: +#\d+ .*\(libtsan.*\n)* +#\d+ .*\((\w+)"
    return "data race" in report and re.findall(access, report) == ["libonnxruntime"] * 2


def reports_in(folder):
    text = "".join(path.read_text() for path in folder.glob("report.*"))
    text = re.sub(r"ThreadSanitizer: reported \d+ warnings", "", text)
    reports = map(str.strip, re.split(r"^=+$", text, flags=re.MULTILINE))
    return [report for report in reports if report and not is_the_runtimes_own(report)]


@pytest.fixture(scope="module", params=["asan-ubsan", "tsan"])
def sanitizer(request):
    return request.param


@pytest.fixture(scope="module")
def library(sanitizer):
    build = ROOT / "build" / f"embedded-{sanitizer}"
    options = f"-DOPSCOPE_SANITIZE={SANITIZERS[sanitizer]}", f"-DPython_EXECUTABLE={sys.executable}"
    run("cmake", "-GNinja", "-S", ROOT, "-B", build, *options)
    targets = [f"opscope_{name}" for name in ("preload", "embedded", "checker")]
    run("cmake", "--build", build, "--target", *targets, timeout=1800)
    return build / "libopscope_preload.so"


@pytest.fixture(scope="module")
def flags(sanitizer):
    return f"-fsanitize={SANITIZERS[sanitizer]}", "-Wl,--no-as-needed", "-lstdc++"


@pytest.fixture
def sanitized(library, preloaded, tmp_path):
    """Run a host, and its checker too. Fail if a sanitizer reports anything in either."""

    def run_host(*command):
        log = f"log_path={tmp_path / 'report'}"
        done = preloaded(
            *with_fixed_addresses(),
            # Only the host gets the library, because only it has the sanitizer.
            *("env", f"LD_PRELOAD={library}", *command),
            check=False,
            LD_PRELOAD="",
            XDG_CACHE_HOME=tmp_path / "cache",
            ASAN_OPTIONS=f"{log}:verify_asan_link_order=0:detect_leaks=0",
            UBSAN_OPTIONS=f"{log}:print_stacktrace=1",
            TSAN_OPTIONS=f"{log}:exitcode=0",
        )
        reports = reports_in(tmp_path)
        assert not reports, "\n\n".join(reports)
        assert done.returncode == 0, done.stderr

    return run_host


@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_onnxruntime(script, sanitized, flags, folder, tmp_path):
    (model := tmp_path / "chain.onnx").write_bytes(onnx_models.chain())
    paths = {"runtime": installed_library(), "model": model}
    words = [word.format(**paths) for word in f"open {{runtime}} {script}".split()]
    sanitized(build_host(tmp_path, *flags), *words)
    profile = opscope.load(folder)
    assert (profile.capture, profile.latency.count) == ("native", SCRIPTS[script])


@pytest.mark.parametrize("script", LITERT_SCRIPTS, ids=range(len(LITERT_SCRIPTS)))
def test_tflite(script, sanitized, flags, compiled, folder, tmp_path):
    (model := tmp_path / "lookup.tflite").write_bytes(lookup())
    paths = {"runtime": installed_litert(), "model": model}
    words = [word.format(**paths) for word in f"open {{runtime}} {script}".split()]
    sanitized(compiled("host", ROOT / "tests/embedded/litert_host.c", *flags), *words)
    profile = opscope.load(folder)
    assert (profile.capture, profile.latency.count) == ("native", LITERT_SCRIPTS[script])
