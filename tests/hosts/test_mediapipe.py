"""MediaPipe's face detector. It has TFLite linked into its own library, and exports none of it."""

import sys
from collections import Counter

import opscope
from tests.following import OPSCOPE
from tests.hosts import running
from tests.support import assert_sound, fetched_model

RUNS = 7


def detect_faces():
    model = fetched_model("face_detection.tflite")
    return sys.executable, running.PROGRAMS / "detect_faces.py", model, RUNS


def test_it_finds_the_same_face_and_each_run_is_counted(folder, note_runtime):
    stock = running.run(*detect_faces())
    assert stock.stdout.count("Detection(") == RUNS
    for _ in range(2):
        recorded = running.run(*OPSCOPE, "run", "--embedded", "-o", folder, "--", *detect_faces())
        assert recorded.stdout == stock.stdout
        assert "opscope:" not in recorded.stderr  # MediaPipe's own lines have the time in them.

    (profile,) = opscope.load_all(folder)  # Both processes gave the model the same name.
    assert (profile.capture, profile.latency.count) == ("builtin", 2 * RUNS)
    assert {operator.time.count for operator in profile.operators} == {2 * RUNS}
    types = Counter(operator.op_type for operator in profile.operators)
    assert (types["CONV_2D"], types["DEPTHWISE_CONV_2D"]) == (21, 16)
    assert profile.runs[-1].input_shapes == {"input": (1, 128, 128, 3)}
    assert_sound(profile)
    note_runtime(profile)


def test_without_embedded_one_line_says_what_to_do(folder):
    lines = running.said_without_embedded(folder, *detect_faces())
    assert [line for line in lines if line.startswith("opscope")] == [
        f"opscope: mediapipe embeds TFLite{running.ADVICE}"
    ]
