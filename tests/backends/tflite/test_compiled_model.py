"""LiteRT's CompiledModel, as a drop-in class, under `patch` and under `opscope run`."""

import gc
import inspect
import mmap
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opscope
from tests.backends.tflite.helpers import (
    PARTITION,
    ROW,
    counts,
    outcome,
    session_of,
    table,
)
from tests.models import tflite_models as models
from tests.models.tflite_builder import Model
from tests.support import assert_sound, fetched_model, names, run_python

litert = pytest.importorskip("ai_edge_litert.compiled_model", exc_type=ImportError)
Stock = litert.CompiledModel
has_shapes = pytest.mark.skipif(
    not hasattr(Stock, "get_input_tensor_details"), reason="this LiteRT does not tell shapes"
)
has_int64 = pytest.mark.skipif(
    np.int64 not in getattr(litert.TensorBuffer, "_DTYPE_STRINGS", ()),
    reason="this LiteRT cannot write int64 or bool",
)
ANSWER = [1, -4, 9, -16]


def chain():
    """Like `models.chain`, with a fixed shape, which LiteRT 1.4 needs."""
    model = Model()
    g = model.graph()
    x = g.input("x", shape=[1, 4])
    y = g.op("MUL", [g.op("ABS", [g.op("NEG", [x], "first")], "second"), x], "y")
    g.outputs(y)
    model.signature("main", g, inputs={"x": x}, outputs={"y": y})
    return model.build()


def recorded(model, level="native", **arguments):
    from opscope.tflite import CompiledModel

    make = CompiledModel.from_buffer if isinstance(model, bytes) else CompiledModel.from_file
    return make(model, recording=opscope.Recording(capture=level), **arguments)


def infer(model, *arrays, size=4, signature=0):
    inputs, outputs = model.create_input_buffers(signature), model.create_output_buffers(signature)
    for buffer, array in zip(inputs, arrays, strict=True):
        buffer.write(array)
    model.run_by_index(signature, inputs, outputs)
    return np.asarray(outputs[0].read(size, np.float32)).ravel().tolist()


@pytest.fixture
def patched():
    opscope.patch()
    yield
    opscope.unpatch()


def test_a_real_model_has_the_stock_outputs_and_the_operators_of_a_session(level):
    path = str(fetched_model("face_detection.tflite"))
    image = np.random.default_rng(0).random((1, 128, 128, 3), np.float32)
    expected = infer(Stock.from_file(path), image, size=896 * 16)
    model = recorded(path, level)
    for _ in range(3):
        assert infer(model, image, size=896 * 16) == expected
    session = session_of(path, level)
    session.run(image)

    profile = model.profile()
    assert (profile.capture, profile.model) == (level, session.profile().model)
    assert table(profile) == table(session.profile())
    assert len(profile.operators) > 80
    assert {op.time.count for op in profile.operators} == {3}
    assert_sound(profile)


@pytest.mark.parametrize("form", [os.fsdecode, os.fsencode])
def test_a_model_is_named_after_its_file_in_each_form_of_the_path(tmp_path, form):
    from opscope.tflite import CompiledModel

    path = tmp_path / "chain.tflite"
    path.write_bytes(chain())
    made = CompiledModel.from_file(form(path)), CompiledModel.from_file(model_path=form(path))
    assert [model.profile().model for model in made] == [session_of(str(path)).profile().model] * 2


def test_both_ways_to_run_are_recorded_with_their_tags():
    model = recorded(chain())
    with opscope.tag("by index"):
        assert infer(model, ROW) == ANSWER
    (x,), (y,) = model.create_input_buffers(0), model.create_output_buffers(0)
    x.write(ROW)
    with opscope.tag("by name"):
        model.run_by_name("main", input_map={"x": x}, output_map={"y": y})

    runs = model.profile().runs
    assert [run.tag for run in runs] == ["by index", "by name"]
    assert [[e.operator.op_type for e in run.events] for run in runs] == [
        [PARTITION, "NEG", "ABS", "MUL"]
    ] * 2


@has_shapes
def test_shapes_follow_a_resize():
    model = recorded(models.one_signature())
    infer(model, ROW)
    model.resize_input_tensor_by_name("serving_default", "features", [3, 4])
    assert infer(model, ROW.repeat(3, 0), size=12) == ANSWER * 3
    aligned = np.frombuffer(mmap.mmap(-1, 4096), np.float32, 12)  # LiteRT 2.1 needs that.
    flat = litert.TensorBuffer.create_from_host_memory(aligned)
    outcome(model.run_by_index, 0, [flat], model.create_output_buffers(0))

    profile = model.profile()
    shapes = [run.input_shapes["features"] for run in profile.runs]
    assert shapes == [(1, 4), (3, 4), (3, 4)]
    assert len(profile.shape_classes) == 2


@has_shapes
def test_each_signature_has_its_own_operators():
    model = recorded(models.signatures())
    for key, answer in (("add", [2, -4, 6, -8]), ("sub", [0] * 4), ("sub", [0] * 4)):
        assert infer(model, ROW, ROW, signature=model.get_signature_index(key)) == answer
    timed = {op.op_type: op.time.count for op in model.profile().operators if op.parent}
    assert timed == {"ADD": 1, "SUB": 2}


@has_int64
@pytest.mark.parametrize("build", [models.loop, models.branch, models.nested, models.gated])
def test_control_flow_has_the_stock_outputs(build):
    def answer(model):
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        for buffer in inputs:
            details = buffer.get_tensor_details()
            buffer.write(np.full(details["shape"], 3).astype(details["dtype"]))
        model.run_by_index(0, inputs, outputs)
        details = outputs[-1].get_tensor_details()
        return outputs[-1].read(int(np.prod(details["shape"])), details["dtype"]).tolist()

    model = recorded(build())
    assert answer(model) == answer(Stock.from_buffer(build()))
    assert model.profile().latency.count == 1
    assert_sound(model.profile())


def test_a_failed_run_raises_the_stock_error_and_is_recorded():
    stock, model = Stock.from_buffer(chain()), recorded(chain())
    for arguments in ((0, [], []), (7, [], []), (0, None, None), ("x",)):
        stock_kind, stock_text = outcome(stock.run_by_index, *arguments)
        kind, text = outcome(model.run_by_index, *arguments)
        # LiteRT adds the thread's earlier errors in further lines.
        assert (kind, text.splitlines()[0]) == (stock_kind, stock_text.splitlines()[0])
        assert model.profile().runs[-1].error.splitlines()[0] == text.splitlines()[0]
    assert infer(model, ROW) == ANSWER
    assert counts(model.profile()) == {"first": 1, "second": 1, "y": 1}


def test_a_model_that_cannot_be_loaded_raises_the_stock_error(tmp_path):
    missing = str(tmp_path / "missing.tflite")
    assert outcome(recorded, missing) == outcome(Stock.from_file, missing)


@has_int64
def test_without_xnnpack_whole_runs_are_recorded(warnings_logged):
    from opscope.tflite import CompiledModel

    model = CompiledModel.from_buffer(models.lookup())
    assert infer(model, np.int64([2]), size=2) == [4, 5]
    profile = model.profile()
    assert (profile.capture, profile.latency.count, profile.operators) == ("runs", 1, ())
    assert "XNNPACK takes no part" in profile.capture_reason
    assert "XNNPACK takes no part" in warnings_logged.pop()


def test_threads_make_and_run_their_own_models():
    def work(runs):
        model = recorded(chain())
        assert [infer(model, ROW) for _ in range(runs)] == [ANSWER] * runs
        return counts(model.profile())

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(work, (5, 6, 7)))
    assert found == [dict.fromkeys(("first", "second", "y"), runs) for runs in (5, 6, 7)]


@pytest.mark.skipif(not hasattr(Stock, "close"), reason="this LiteRT has no `close`")
def test_a_closed_model_keeps_its_profile():
    with recorded(chain()) as model:
        assert infer(model, ROW) == ANSWER
    gc.collect()
    assert counts(model.profile()) == {"first": 1, "second": 1, "y": 1}


def test_another_model_that_a_subclass_makes_is_left_alone():
    code = """
    from opscope.tflite import CompiledModel
    from tests.backends.tflite.test_compiled_model import ANSWER, ROW, Stock, chain, counts, infer

    class WithHelper(CompiledModel):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.helper = Stock.from_buffer(chain())

    model = WithHelper.from_buffer(chain())
    helper = model.helper
    assert infer(model, ROW) == infer(helper, ROW) == ANSWER
    assert counts(model.profile()) == {"first": 1, "second": 1, "y": 1}
    del model
    assert infer(helper, ROW) == ANSWER
    """
    run_python(code, env={"MALLOC_PERTURB_": "165"})  # glibc then overwrites freed memory.


def test_a_package_with_a_longer_name_is_not_taken_for_the_runtime(tmp_path):
    package = Path(litert.__file__).parent
    library = package / "libLiteRt.so"
    if not library.exists():
        pytest.skip("this LiteRT has no libLiteRt.so")
    (tmp_path / package.name).symlink_to(package)
    (tmp_path / f"{package.name}_other").mkdir()
    other = shutil.copy(library, tmp_path / f"{package.name}_other")
    run_python(f"""
    import ctypes, sys
    sys.path.insert(0, {str(tmp_path)!r})
    from ai_edge_litert import compiled_model
    from opscope._backends.tflite.runtime import watch_libraries

    own = watch_libraries(compiled_model)
    ctypes.CDLL({other!r})
    assert watch_libraries(compiled_model) == own > 0
    """)


def test_the_drop_in_class_is_a_subclass_that_takes_recording():
    from opscope.tflite import CompiledModel

    assert type(recorded(chain())) is CompiledModel
    assert issubclass(CompiledModel, Stock)
    added = {name for name in {*dir(CompiledModel)} - {*dir(Stock)} if name[0] != "_"}
    assert added == {"profile", "recorder"}
    assert list(inspect.signature(CompiledModel.from_file).parameters) == [
        *inspect.signature(Stock.from_file).parameters,
        "recording",
    ]


@pytest.mark.usefixtures("patched")
def test_patch_records_a_subclass_and_a_drop_in_once_each():
    class Mine(Stock):
        pass

    gc.collect()
    before = len(opscope.profiles())
    made = Mine.from_buffer(model_data=chain()), recorded(chain())
    assert type(made[0]) is Mine
    assert [infer(model, ROW) for model in made] == [ANSWER] * 2
    assert [names(run)[1:] for each in opscope.profiles()[before:] for run in each.runs] == [
        ["first", "second", "y"]
    ] * 2


def test_unpatch_restores_the_class_once_its_models_are_freed():
    run_python("""
    import opscope
    from tests.backends.tflite.test_compiled_model import ANSWER, ROW, Stock, chain, infer

    def methods():
        return {name: getattr(each, "__func__", each) for name, each in vars(Stock).items()}

    stock = methods()
    opscope.patch()
    model = Stock.from_buffer(chain())
    opscope.unpatch()
    later = Stock.from_buffer(chain())
    assert infer(model, ROW) == infer(later, ROW) == ANSWER
    assert [profile.latency.count for profile in opscope.profiles()] == [1]
    del model
    assert methods() == stock and not opscope.profiles()
    """)


def test_opscope_run_records_an_unchanged_program(tmp_path, folder):
    (tmp_path / "chain.tflite").write_bytes(chain())
    program = """
from ai_edge_litert.compiled_model import CompiledModel
model = CompiledModel.from_file("chain.tflite")
for _ in range(4):
    model.run_by_index(0, model.create_input_buffers(0), model.create_output_buffers(0))
"""
    command = [sys.executable, "-m", "opscope", "run", "-o", folder, sys.executable, "-c"]
    subprocess.run([*command, program], cwd=tmp_path, check=True, capture_output=True, timeout=300)
    profile = opscope.load(folder)
    assert (profile.model.name, profile.capture) == ("chain.tflite", "native")
    assert counts(profile) == {"first": 4, "second": 4, "y": 4}
