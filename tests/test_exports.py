import re
import subprocess
import sys
from pathlib import Path

import pytest

from opscope import _native

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's linkers' lists")
needs_hooks = pytest.mark.skipif(not _native.HAS_HOOKS, reason="this build has no hooks")

# Before glibc 2.34, its parts were libraries of their own.
GLIBC = {"libc", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}


def output_of(*command, name):
    path = Path(_native.__file__).with_name(name)
    return subprocess.run([*command, path], capture_output=True, text=True, check=True).stdout


def exports_of(name):
    only_exports = "--dynamic", "--defined-only", "--extern-only"
    lines = output_of("nm", *only_exports, "--portability", name=name).splitlines()
    return {line.split()[0] for line in lines}


def test_the_extension_exports_only_its_entry_points():
    of_hooks = {"RegisterCustomOps", "opscope_copy_python_tag"} if _native.HAS_HOOKS else set()
    assert exports_of(Path(_native.__file__).name) == {"PyInit__native", *of_hooks}


@needs_hooks
def test_the_embedded_recorder_exports_only_its_entry_points():
    assert exports_of("libopscope_preload.so") == {"__gmon_start__", "opscope_tag"}
    assert exports_of("libopscope_embedded.so") == {"opscope_embedded"}


@needs_hooks
@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("libopscope_preload.so", GLIBC),
        ("opscope_checker", GLIBC),
        ("libopscope_embedded.so", GLIBC | {"libm", "libgcc_s"}),
    ],
)
def test_the_embedded_recorder_brings_no_libstdcxx(name, allowed):
    needed = re.findall(r"\(NEEDED\).*\[(.*?)\.so", output_of("readelf", "--dynamic", name=name))
    assert "libc" in needed and set(needed) <= allowed
