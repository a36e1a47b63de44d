"""A sound input of each kind, from which the fuzzer starts."""

import json
import tempfile
from pathlib import Path

from tests import profiles
from tests.backends_under_test import ONNX, loop_inputs
from tests.fuzz import blocks, saves
from tests.fuzz.places import SEED_BLOCK
from tests.kept.reading import file_of_0_2_0
from tests.kept.write import SMALL, copy_during_a_run, run_loops
from tests.saving.slots import Slot, saved


def record_block():
    """Taken over and cleared once, with slow runs and a run in flight. A corpus is edits to it."""
    if SEED_BLOCK.exists():
        return
    SEED_BLOCK.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        run_loops(ONNX.session("loop", directory=folder, **SMALL), 5)
        session = ONNX.session("loop", directory=folder, **SMALL)
        run_loops(session, 3)
        session.recorder.clear()
        run_loops(session, 30)
        session.run(loop_inputs(3000))
        run_loops(session, 8)
        (live,) = Path(folder).glob("*.opscope")
        copy_during_a_run(session, live, SEED_BLOCK)


def _block():
    return [blocks.EDIT.pack(kind, 0, 0, 0, 2) for kind in blocks.Kind]


def _archive():
    return [file_of_0_2_0("folded.opscope-archive")]


def _saved():
    runs = [profiles.layered_run(turns=1) for _ in range(6)]
    slow = profiles.layered_run(stalls={"conv": 40}, id=9, tag="slow", usual_ns=6 * profiles.MS)
    made = [
        profiles.kept_profile(),
        profiles.make_profile(profiles.LAYERS, runs, [slow]),
        profiles.totals_only_profile(),
        profiles.ticks_profile(),
    ]
    return [each.to_json().encode() for each in made]


def _save():
    """Three states of one slot: with a gap between them, and with minutes in common."""
    slot, states = Slot("pod", history=2, ring=2), []
    for minute in range(7):
        slot.run(minute, 4000 * (1 + minute), has_failed=minute == 5)
        states += [slot.profile()] * (minute in (1, 5, 6))
    made = states, [profiles.kept_profile()], [profiles.ticks_profile()]
    return [saves.opened(saved(*each)) for each in made]


def _onnxruntime():
    import onnxruntime

    from tests.importers.test_onnxruntime_device import one_run, program

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(ONNX.models.loop(), options)
        for trips in (1, 2):
            session.run(None, loop_inputs(trips))
        real = Path(session.end_profiling()).read_text()
    on_gpu = [json.dumps(each) for each in (*one_run(0), *one_run(9000, program))]
    quoted = "".join(f"> {line},\n" for line in on_gpu)
    return [text.encode() for text in (real, f"[{','.join(on_gpu)}]", f"My log:\n{quoted}")]


_LAYERS = ["Conv_0 + Relu_1", "Reformat", "Gemm_2"]
TRTEXEC_PROFILE = "".join(
    [
        '[\n  { "count" : 20 }\n',
        *(
            f', {{ "name" : "{name}", "timeMs" : 4.5, "averageMs" : 0.225, "medianMs" : 0.2, '
            '"percentage" : 33.3 }\n'
            for name in _LAYERS
        ),
        "]\n",
    ]
).encode()


def _trtexec():
    from tests.importers.test_trtexec_log import dumped

    times = [{"startH2dMs": 10.5 * run, "latencyMs": 2.25 + run} for run in range(4)]
    return [TRTEXEC_PROFILE, json.dumps(times).encode(), dumped().encode(), dumped(True).encode()]


def _layer_info():
    tensor = {"Name": "x", "Dimensions": [1, -1, 4], "Format/Datatype": "Row major linear FP32"}
    layers = [
        {"Name": name, "LayerType": "Conv", "Inputs": [tensor], "Metadata": "[ONNX Layer: Conv_0]"}
        for name in _LAYERS
    ]
    return [json.dumps({"Layers": each}, indent=1).encode() for each in (layers, _LAYERS)]


def _benchmark_model():
    def log(separator, heading):
        columns = ["node type", "first", "avg_ms", "%", "cdf%", "mem KB", "times called", "name"]

        def table(title, *operators):
            share = f"{100 / len(operators)}%"
            rows = [(kind, "0.5", "0.5", share, share, "0", "1", name) for kind, name in operators]
            return [
                title,
                "====== Run Order ======",
                *map(separator.join, [map(heading, columns), *rows]),
                f"Timings (microseconds): count=10 min=400 max=900 avg={500 * len(rows)} std=9",
                f"{len(rows)} nodes observed",
            ]

        lines = [
            "STARTING!",
            "Graph: [models/a.tflite]",
            "Num threads: [2]",
            "count=1 curr=3000",
            "count=10 first=1100 curr=1000 min=900 max=1200 avg=1050 std=9 median=1040",
            "Inference timings in us: Init: 800, First inference: 3000, Inference (avg): 1050",
            "Operator-wise Profiling Info for Regular Benchmark Runs:",
            *table(
                "Primary graph (name: main) profile:",
                ("TfLiteXNNPackDelegate", "[a, b]:7"),
                ("WHILE", "[y]:1"),
            ),
            *table("Subgraph (index: 1, name: body) profile:", ("ADD", "[sum]:0")),
            *table("Delegate internal:", ("Convolution", "Delegate/Convolution (NHWC, F32):0")),
        ]
        return "\n".join(lines).encode()

    return [log("\t", lambda name: f"[{name.replace('_', ' ')}]"), log(", ", str), log(";", str)]


def _tflite_micro():
    events = [("CONV_2D", 900), ("ADD", 40), ("CONV_2D", 700), ("SOFTMAX", 12)]
    forms = [
        [f"{tag} took {ticks} ticks (1 ms)." for tag, ticks in events],
        ['"Event","Tag","Ticks"', *(f"{at},{tag},{n}" for at, (tag, n) in enumerate(events))],
        [
            '"Unique Tag","Total ticks across all events with that tag."',
            *(f"{tag}, {ticks}" for tag, ticks in events[1:]),
            '"total number of ticks", 752',
        ],
    ]
    return ["\n".join(["booted", *lines, "again", *lines, ""]).encode() for lines in forms]


KINDS = {
    "block": _block,
    "archive": _archive,
    "saved": _saved,
    "save": _save,
    "onnxruntime": _onnxruntime,
    "trtexec": _trtexec,
    "layer-info": _layer_info,
    "benchmark-model": _benchmark_model,
    "tflite-micro": _tflite_micro,
}
