"""A program that PyInstaller has frozen, with its default options, is recorded in full."""

import subprocess
import sys

import pytest

from tests.backends_under_test import ONNX, TFLITE, installed

PROGRAM = """
import sys
import numpy as np
import opscope

opscope.patch()
import onnxruntime

x = np.ones((1, 4), np.float32)
sessions = [opscope.Session(path) for path in sys.argv[1:]]
for session in sessions:
    session.run(x)
patched = onnxruntime.InferenceSession(sys.argv[1])
patched.run(None, {"x": x})
for profile in opscope.profiles():
    profile.export("trace.json", "chrome")
    assert "first" in profile.summary()
    print(profile.capture, *(op.name for op in profile.operators if "Delegate" not in op.name))
"""


def test_a_frozen_program_times_operators_on_both_runtimes(tmp_path):
    pytest.importorskip("PyInstaller")
    models = [tmp_path / f"chain{installed(backend).suffix}" for backend in (ONNX, TFLITE)]
    for backend, path in zip((ONNX, TFLITE), models, strict=True):
        path.write_bytes(backend.models.chain())
    (tmp_path / "app.py").write_text(PROGRAM)
    built = subprocess.run(
        [sys.executable, "-m", "PyInstaller", "app.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stderr
    done = subprocess.run(
        [tmp_path / "dist/app/app", *models], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["native first second y"] * 3, done.stderr
