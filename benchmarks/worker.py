"""One process of processes.py: an ordinary program, which knows nothing of opscope.

It loads a model. Then it reads a number of runs from each line of its input, makes them, and prints
how many nanoseconds each took on average, and how many pages they faulted in.
"""

import json
import resource
import sys
import time
from collections.abc import Callable

import numpy as np

Program = tuple[Callable[[], object], Callable[[], object]]  # A run, and what precedes each turn.


def _onnx(path: str, shape: list[int] | None, profiler: str) -> Program:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_profiling = profiler == "on"
    options.profile_file_prefix = "profile"
    session = onnxruntime.InferenceSession(path, options)
    types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(int32)": np.int32}
    feed = {x.name: np.ones(shape or x.shape, types[x.type]) for x in session.get_inputs()}
    return lambda: session.run(None, feed), lambda: None


def _tflite(path: str) -> Program:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    inputs = [
        (x["index"], np.ones(x["shape"], x["dtype"])) for x in interpreter.get_input_details()
    ]
    outputs = [y["index"] for y in interpreter.get_output_details()]

    def run() -> object:
        for index, value in inputs:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run, lambda: None


def _litert(path: str, profiler: str) -> Program:
    from benchmarks.litert import CompiledModel

    model = CompiledModel(path, profiler == "on")
    return model.run, model.forget_events if profiler == "on" else lambda: None


def _faults() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt


def main(path: str, shape: str, profiler: str) -> None:
    """`profiler` is "on" or "off" for the two arms that measure the runtime's own profiler."""
    if path.endswith(".onnx"):
        run, prepare = _onnx(path, json.loads(shape), profiler)
    else:
        run, prepare = _litert(path, profiler) if profiler else _tflite(path)
    print("opscope" in sys.modules, flush=True)
    for line in sys.stdin:
        untimed, timed = map(int, line.split())
        prepare()
        for _ in range(untimed):
            run()
        faults = _faults()
        started = time.perf_counter_ns()
        for _ in range(timed):
            run()
        ns = (time.perf_counter_ns() - started) / timed
        print(ns, _faults() - faults, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
