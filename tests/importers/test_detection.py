import gzip
import os

import pytest

import opscope
from tests.importers.checks import refusal


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x1c\0\0\0TFL3\0\0", "a TFLite model; `opscope bench`"),
        (b"\x08\x07\x12\x07pytorch", "an ONNX model"),
        (b"ftrt\0\0", "a TensorRT engine"),
        (gzip.compress(b"[]"), "compressed with gzip, as pprof's"),
        (b"<!DOCTYPE html><p>ADD took 1 ticks (0 ms).", "an HTML page"),
        (b'{"traceEvents": []}', "a Chrome trace"),
        (b'[{"ph": "X", "cat": "cpu_op", "name": "add"}]', "a Chrome trace"),
        (b'{"$schema": "https://www.speedscope.app/file-format-schema.json"}', "a speedscope"),
        (b'[{"a": 1}]', "JSON of another kind"),
        (b"[]", "JSON of another kind"),
        ("ADD took 1 ticks (0 ms).".encode("utf-16-le"), "text in UTF-16 without a byte order"),
        (b'```json\n[{"a": 1}]\n```', "JSON of another kind"),
        ("<html>".encode("utf-16"), "an HTML page"),
        (b"[boot] hello", "text with no profiler's table"),
        (b"vintage,ticks\ntag,sticks\nmistook 1 ticks (", "text with no profiler's table"),
        (b"\0\1\2", "binary data"),
    ],
    ids=range(16),
)
def test_another_kind_of_file_is_named(tmp_path, content, kind):
    message = refusal(tmp_path, content)
    assert f"file seems to be {kind}" in message
    assert "opscope reads its own saved profiles" in message


@pytest.mark.parametrize(
    ("start", "limit"),
    [(b'[{"cat": "Session"', 4096), (b'[{"count": 1}', 256), (b"ADD took 1 ticks (0 ms).", 256)],
)
def test_a_file_past_its_limit_is_refused(tmp_path, start, limit):
    path = tmp_path / "huge"
    path.write_bytes(start)
    os.truncate(path, (limit << 20) + 1)
    with pytest.raises(opscope.OpscopeError, match=f"larger than {limit:,} MiB"):
        opscope.load(path)
