"""opscope.tflite, against the module that it stands in for."""

import gc
import inspect
import itertools
import threading

import numpy as np
import pytest

import opscope
from tests.backends.tflite.helpers import (
    PARTITION,
    ROW,
    bits,
    counts,
    dropin_of,
    infer,
    outcome,
    seeded,
    stock,
    stock_of,
    stock_partitions,
)
from tests.models import tflite_models as models
from tests.support import assert_sound

tflite = pytest.importorskip("opscope.tflite")
SQUARED = [[1, -4, 9, -16]]
LATEST = "experimental_default_delegate_latest_features"
SWITCHES = [
    name
    for name, parameter in inspect.signature(stock.Interpreter).parameters.items()
    if parameter.default is False
]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_all_else_in_the_module_is_the_runtimes():
    for name in public(stock) - {"Interpreter"}:
        assert getattr(tflite, name) is getattr(stock, name)
    assert not hasattr(tflite, "no_such_name")


def test_it_is_a_subclass_with_the_same_signatures():
    assert issubclass(tflite.Interpreter, stock.Interpreter)
    assert public(tflite.Interpreter) - public(stock.Interpreter) == {"profile", "recorder"}
    for name, method in inspect.getmembers(stock.Interpreter, inspect.isfunction):
        ours = dict(inspect.signature(getattr(tflite.Interpreter, name)).parameters)
        assert bool(ours.pop("recording", None)) == (name == "__init__")
        assert list(ours.items()) == list(inspect.signature(method).parameters.items())


MISUSES = {
    "no model": lambda make: make(),
    "no file": lambda make: make("no-such-file.tflite"),
    "not a model": lambda make: make(model_content=b"not a model at all"),
    "both": lambda make: make("a.tflite", models.chain()),
    "threads": lambda make: make(model_content=models.chain(), num_threads=0),
    "keyword": lambda make: make(model_content=models.chain(), colour=1),
    "resolver": lambda make: make(model_content=models.chain(), experimental_op_resolver_type=9),
    "delegate": lambda make: make(model_content=models.chain(), experimental_delegates=[1]),
    "unallocated": lambda make: make(model_content=models.chain()).invoke(),
    "dtype": lambda make: make(model_content=models.chain()).set_tensor(0, np.int32(ROW)),
    "strict": lambda make: make(model_content=models.chain()).resize_tensor_input(0, [1, 5], True),
    "no key": lambda make: make(model_content=models.signatures()).get_signature_runner(),
    "input": lambda make: make(model_content=models.one_signature()).get_signature_runner()(x=ROW),
}


@pytest.mark.parametrize("misuse", MISUSES.values(), ids=MISUSES)
def test_exceptions_are_the_runtimes(misuse):
    expected = outcome(misuse, stock.Interpreter)
    assert issubclass(expected[0], Exception)
    assert outcome(misuse, tflite.Interpreter) == expected


def test_a_failed_run_is_recorded_with_its_error(level):
    interpreter = dropin_of(models.lookup(), level)
    expected = outcome(infer, stock_of(models.lookup()), np.int64([9]))
    assert outcome(infer, interpreter, np.int64([9])) == expected
    assert infer(interpreter, np.int64([1]))[0].tolist() == [[2, 3]]
    assert [run.error for run in interpreter.profile().runs] == [expected[1], None]


def assert_same_as_stock(level, **arguments):
    model = models.convolutions()
    reference, interpreter = stock_of(model, **arguments), dropin_of(model, level, **arguments)
    for seed in range(3):
        arrays = seeded(reference, seed)
        assert bits(infer(interpreter, *arrays)) == bits(infer(reference, *arrays))
    assert repr(interpreter.get_tensor_details()) == repr(reference.get_tensor_details())
    assert repr(interpreter._get_ops_details()) == repr(reference._get_ops_details())
    profile = interpreter.profile()
    partitions = [op for op in profile.operators if op.op_type == PARTITION]
    assert len(partitions) == len(stock_partitions(reference))
    assert {counts(profile)[name] for name in ("convolved", "normalised", "logits", "scores")} == {
        3
    }
    assert_sound(profile)
    return reference, interpreter


@pytest.mark.parametrize("resolver", list(stock.OpResolverType), ids=lambda kind: kind.name)
def test_every_op_resolver(resolver, level):
    assert_same_as_stock(level, experimental_op_resolver_type=resolver)


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
@pytest.mark.parametrize("switch", [name for name in SWITCHES if name != LATEST])
def test_every_switch(switch, level):
    reference, interpreter = assert_same_as_stock(level, **{switch: True})
    if switch == "experimental_preserve_all_tensors":
        (kept,) = (t["index"] for t in reference.get_tensor_details() if t["name"] == "normalised")
        assert bits([interpreter.get_tensor(kept)]) == bits([reference.get_tensor(kept)])


@pytest.mark.skipif(LATEST not in SWITCHES, reason="this runtime has no such switch")
def test_an_xnnpack_that_is_applied_before_our_hook_is_one_operator(level):
    interpreter = dropin_of(models.chain(), level, **{LATEST: True})
    assert infer(interpreter, ROW)[0].tolist() == SQUARED
    (whole,) = interpreter.profile().operators
    assert (whole.placement, whole.sources) == ("XNNPACK", ("first", "second", "y"))


def test_several_threads_in_a_run(level):
    _, interpreter = assert_same_as_stock(level, num_threads=2)
    assert interpreter.profile().environment["threads"] == 2


def test_an_interpreter_for_each_thread(level):
    interpreters = [dropin_of(models.chain(), level) for _ in range(4)]

    def work(interpreter, rows):
        for _ in range(50 * rows):
            infer(interpreter, np.tile(ROW, (rows, 1)))

    threads = [threading.Thread(target=work, args=(it, n)) for n, it in enumerate(interpreters, 1)]
    for thread in threads:
        thread.start()
    for rows, (thread, interpreter) in enumerate(zip(threads, interpreters, strict=True), 1):
        thread.join()
        profile = interpreter.profile()
        assert counts(profile) == dict.fromkeys(("first", "second", "y"), 50 * rows)
        assert {run.thread for run in profile.runs} == {thread.native_id}


def test_signature_runners(level):
    recording = opscope.Recording(capture=level)
    interpreter = tflite.Interpreter(model_content=models.signatures(), recording=recording)
    interpreter.allocate_tensors()
    add, sub = (interpreter.get_signature_runner(key) for key in ("add", "sub"))
    assert isinstance(add, stock.SignatureRunner)
    for x in (ROW, np.tile(ROW, (3, 1))):
        assert sub(left=3 * x, right=x)["result"].tolist() == (2 * x).tolist()
        assert add(left=3 * x, right=x)["result"].tolist() == (4 * x).tolist()
    profile = interpreter.profile()
    assert counts(profile) == {"sub_out": 2, "add_out": 2}
    assert [run.input_shapes["left"] for run in profile.runs] == [(1, 4), (1, 4), (3, 4), (3, 4)]
    assert_sound(profile)


def test_a_signature_runner_allocates_for_itself():
    interpreter = tflite.Interpreter(model_content=models.one_signature())
    assert interpreter.get_signature_runner()(features=ROW)["scores"].tolist() == SQUARED
    assert counts(interpreter.profile()) == {"first": 1, "second": 1, "y": 1}


def test_input_shapes_follow_every_way_of_resizing():
    interpreter = dropin_of(models.one_signature())
    infer(interpreter, ROW)
    infer(interpreter, np.tile(ROW, (2, 1)))
    interpreter.get_signature_runner()(features=np.tile(ROW, (5, 1)))
    interpreter.invoke()
    interpreter.resize_tensor_input(0, [7, 4])
    with pytest.raises(RuntimeError):
        interpreter.invoke()
    assert [run.input_shapes for run in interpreter.profile().runs] == [
        {"x": (1, 4)},
        {"x": (2, 4)},
        {"features": (5, 4)},
        {"x": (5, 4)},
        {"x": (7, 4)},
    ]


def test_views_and_the_check_for_them():
    outcomes = []
    for interpreter in (stock_of(models.chain()), dropin_of(models.chain())):
        x, y = interpreter.tensor(0), interpreter.tensor(3)
        x()[...] = ROW
        interpreter.invoke()
        held = y()
        assert held.tolist() == SQUARED
        outcomes.append([outcome(interpreter.invoke), outcome(interpreter.allocate_tensors)])
        del held
        interpreter.invoke()
    assert outcomes[1] == outcomes[0]
    assert [kind for kind, _ in outcomes[0]] == [RuntimeError] * 2


def test_resetting_variables():
    interpreter = dropin_of(models.accumulator())
    assert [infer(interpreter, ROW)[0][0, 0] for _ in range(2)] == [1, 2]
    interpreter.reset_all_variables()
    assert infer(interpreter, ROW)[0][0, 0] == 1


def test_a_users_subclass():
    class Counting(tflite.Interpreter):
        def __init__(self, content):
            self.recorder = []
            super().__init__(None, content)

        def invoke(self):
            self.recorder.append("invoked")
            super().invoke()

    interpreter = Counting(models.chain())
    interpreter.allocate_tensors()
    assert infer(interpreter, ROW)[0].tolist() == SQUARED
    assert interpreter.recorder == ["invoked"]
    assert counts(interpreter.profile())["y"] == 1


@pytest.mark.parametrize("order", list(itertools.permutations(["interpreter", "runner", "view"])))
def test_teardown_in_any_order(order):
    interpreter = dropin_of(models.one_signature())
    recorder = interpreter.recorder._recorder
    parts = {"interpreter": interpreter, "runner": interpreter.get_signature_runner()}
    parts["runner"](features=ROW)
    parts["view"] = interpreter.tensor(3)()
    del interpreter
    for name in order:
        assert recorder.hook_count == 1  # Any of the three keeps the runtime's half alive.
        if "runner" in parts:
            assert parts["runner"](features=ROW)["scores"].tolist() == SQUARED
        if "view" in parts:
            assert parts["view"].tolist() == SQUARED
        del parts[name]
    gc.collect()
    assert recorder.hook_count == 0


def test_a_path_given_as_bytes_is_not_taken_for_the_model(tmp_path):
    path = tmp_path / "chain.tflite"
    path.write_bytes(models.chain())
    model = opscope.tflite.Interpreter(model_path=bytes(path)).profile().model
    assert model == opscope.Session(path).profile().model


def test_arguments_given_by_position():
    profile = tflite.Interpreter(None, models.chain(), [], 2).profile()
    assert (profile.capture, profile.environment["threads"]) == ("native", 2)
