"""The files and names that the docs' examples take for granted."""

import json
import shutil
from pathlib import Path

import opscope
from tests.backends_under_test import ONNX, TFLITE, X

_SERIAL_LOG = "booting\nCONV_2D took 9000 ticks (0 ms).\nSOFTMAX took 160 ticks (0 ms).\n"
_BENCHMARK_MODEL = [
    ["[node type]", "[first]", "[avg ms]", "[%]", "[cdf%]", "[mem KB]", "[times called]", "[Name]"],
    ["CONV_2D", "0.320", "0.300", "75.000%", "75.000%", "0.000", "1", "[conv]:0"],
    ["SOFTMAX", "0.110", "0.100", "25.000%", "100.000%", "0.000", "1", "[scores]:1"],
]
_TRTEXEC = [{"count": 4}, {"name": "conv", "timeMs": 2.0, "averageMs": 0.5, "percentage": 100}]
_LAYERS = {"Layers": [{"Name": "conv", "LayerType": "CaskConvolution"}]}
_ORT_NODE = {"op_name": "Neg", "provider": "CPUExecutionProvider", "node_index": "0"}
_ORT_EVENTS = [
    {"cat": "Node", "name": "first_kernel_time", "ts": 12, "dur": 5, "args": _ORT_NODE},
    {"cat": "Session", "name": "model_run", "ts": 10, "dur": 9, "args": {}},
]


def provide():
    """Writes the files into the current folder, and gives the names."""
    table = "".join("\t" + "\t".join(row) + "\n" for row in _BENCHMARK_MODEL)
    ort_events = [event | {"ph": "X", "pid": 1, "tid": 1} for event in _ORT_EVENTS]
    for name, text in {
        "serial.log": _SERIAL_LOG,
        "benchmark_model.txt": f"{'=' * 30} Run Order {'=' * 30}\n{table}",
        "trtexec_profile.json": json.dumps(_TRTEXEC),
        "trtexec_layers.json": json.dumps(_LAYERS),
        "onnxruntime_profile.json": json.dumps(ort_events),
    }.items():
        Path(name).write_text(text)
    for backend in (ONNX, TFLITE):
        Path(f"model{backend.suffix}").write_bytes(backend.models.chain())

    session = opscope.Session("model.onnx", threads=1)
    for request in range(100):
        with opscope.tag(f"request-{request}"):
            session.run(X)
    session.profile().save("model.json")
    for name in ("before.json", "after.json"):
        shutil.copy("model.json", name)
    return {
        "opscope": opscope,
        "session": session,
        "profile": session.profile(),
        "x": X,
        "arrays": {"x": X},
        "request_id": "request-81",
        "gaps": [100, None, 20],
        "durations": [4000, 3000, 1000],
    }
