"""The stock runtime, and plain forms of profiles. Importing this skips where there is no TFLite."""

import numpy as np
import pytest

import opscope
from opscope._backends.tflite.runtime import preferred_module
from opscope._errors import MissingRuntimeError
from tests.models.tflite_models import chain

try:
    stock = preferred_module()
except MissingRuntimeError:
    pytest.skip("no TFLite runtime is installed", allow_module_level=True)

PARTITION = "TfLiteXNNPackDelegate"
ROW = np.float32([[1, -2, 3, -4]])
X = ROW[0]


def source(model):
    return {"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}


def session_of(model, level="native", *, options=None, **recording):
    settings = opscope.Recording(capture=level, **recording)
    return opscope.Session(model, threads=1, options=options, recording=settings)


def stock_of(model, **arguments):
    interpreter = stock.Interpreter(**source(model), **arguments)
    interpreter.allocate_tensors()
    return interpreter


def dropin_of(model, level="native", **arguments):
    from opscope.tflite import Interpreter

    recording = opscope.Recording(capture=level)
    interpreter = Interpreter(**source(model), recording=recording, **arguments)
    interpreter.allocate_tensors()
    return interpreter


def infer(interpreter, *arrays):
    """Run the main graph as an application would, resizing it if need be."""
    pairs = list(zip(interpreter.get_input_details(), arrays, strict=True))
    if any(tuple(entry["shape"]) != array.shape for entry, array in pairs):
        for entry, array in pairs:
            interpreter.resize_tensor_input(entry["index"], array.shape)
        interpreter.allocate_tensors()
    for entry, array in pairs:
        interpreter.set_tensor(entry["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(entry["index"]) for entry in interpreter.get_output_details()]


def _resizes_inside():
    interpreter = stock_of(chain())
    infer(interpreter, np.ones((3, 4), np.float32))
    return interpreter.get_tensor_details()[1]["shape"][0] != 3


# Whether XNNPACK resizes a partition by itself, and leaves the runtime's inner shapes stale.
RESIZES_INSIDE = _resizes_inside()


def seeded(interpreter, seed):
    """Inputs for the main graph. Small and positive, as some models take them for counts."""
    random = np.random.default_rng(seed)
    return [
        np.asarray(random.uniform(1, 3, entry["shape"])).astype(entry["dtype"])
        if entry["dtype"] != np.int8
        else random.integers(-128, 128, entry["shape"], np.int8)
        for entry in interpreter.get_input_details()
    ]


def bits(arrays):
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


def outcome(function, *arguments, **keywords):
    """What a call returns, or the type and text of what it raises."""
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error), str(error)


def stock_partitions(interpreter):
    return [op for op in interpreter._get_ops_details() if op["op_name"] == "DELEGATE"]


def table(profile):
    return [
        (op.name, op.op_type, op.index, op.parent and op.parent.name, op.placement)
        for op in profile.operators
    ]


def counts(profile):
    """How often each of the model's own nodes was timed."""
    return {op.name: op.time.count for op in profile.operators if op.op_type != PARTITION}


def operator(profile, name):
    (found,) = (op for op in profile.operators if op.name == name)
    return found


def inputs_of(op):
    return [(spec.name, spec.dtype, spec.shape) for spec in op.inputs]
