"""The stand-in itself: it is the real bindings' shape, and it catches what it is meant to."""

import inspect
import re
import threading
from pathlib import Path

import numpy as np
import pytest

from opscope._backends.tensorrt import backend
from opscope._backends.tensorrt.buffers import allocator_class
from opscope._backends.tensorrt.engine import scratch_bytes
from opscope._backends.tensorrt.options import parse_options
from tests.backends.tensorrt import running
from tests.backends.tensorrt.running import models, open_session

stand_in = pytest.importorskip("tests.backends.tensorrt.stand_in")
device, engine, trt = stand_in.device, stand_in.engine, stand_in.trt
REAL = {
    device.Cuda: device.real,
    device.Driver: device.real_driver,
    engine.Engine: trt.ICudaEngine,
    engine.Inspector: trt.EngineInspector,
    engine.Context: trt.IExecutionContext,
}
MEMBERS = {
    f"{ours.__name__}.{name}": (member, real, name)
    for ours, real in REAL.items()
    for name, member in vars(ours).items()
    if not name.startswith("_")
}
METHODS = [key for key, (member, _, _) in MEMBERS.items() if inspect.isfunction(member)]
_PLAIN_TYPES = {"str": str, "tuple": tuple, "list": list, "bool": bool, "int": int}


def overloads(real, name):
    """From the docstring: for each, its parameters' types by name, and its result's type."""
    lines = re.findall(
        rf"^(?:\d\. )?{name}\((.*)\)(?: -> (.*))?$", getattr(real, name).__doc__, re.M
    )
    for parameters, result in lines:
        parts = (re.sub(r" = .*", "", part).partition(": ") for part in parameters.split(", "))
        yield {n.split()[-1]: kind for n, _, kind in parts if n not in ("", "self")}, result


def fits(value, kind):
    kind = re.sub(r"typing\.Supports(Int|Index)( \| typing\.\w+)?", "int", kind)
    if inner := re.fullmatch(r"[lL]ist\[(.*)\]", kind):
        return isinstance(value, list) and all(fits(item, inner[1]) for item in value)
    name = re.split(r"[.:]", kind)[-1]
    if name == "None" or (name, value) == ("str", None):  # A null `char const*`.
        return value is None
    return isinstance(value, _PLAIN_TYPES.get(name) or getattr(trt, name)) or (
        getattr(value, "_real", None) is getattr(trt, name, ())
    )


@pytest.fixture(scope="module")
def calls():
    """One of each kind of call that the backend makes, with its arguments and its result."""

    class TwoProfiles(engine.Engine):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            if "x" in self._profiles[0]:
                self._profiles.insert(0, {"x": [(0,)] * 3})

    with stand_in.installed(kind=TwoProfiles) as gpu:
        gpu.calls = {}
        with open_session(running.ranks(), sample_every=2) as session:
            running.check_data_dependent_shapes(session)
        with open_session(running.reshape(), running.RESHAPES) as session:
            running.check_shape_inputs(session)
        with open_session(running.summed(True), running.SUMMED) as session:
            session.run({name: np.ones(2, np.float32) for name in "ab"})
    return [(key, *call) for (key, _), call in gpu.calls.items()]


@pytest.mark.parametrize("key", MEMBERS)
def test_each_member_is_the_real_bindings(key, calls):
    member, real, name = MEMBERS[key]
    if name == "get_aliased_input_tensor" and trt.__version__.startswith("10.8"):
        assert not hasattr(real, name)  # The backend asks first.
        return
    assert hasattr(real, name)
    if key not in METHODS:
        assert real is device.real or isinstance(getattr(real, name), property)
        return
    names = list(inspect.signature(member).parameters)[1:]
    matching = [each for each in overloads(real, name) if list(each[0]) == names]
    made = [(arguments, result) for called, arguments, result in calls if called == key]
    assert matching and made
    for arguments, result in made:
        if real is device.real_driver:  # It cannot be called without a driver.
            assert all(isinstance(each, real.CUcontext) for each in arguments)
        elif real is not device.real:
            assert any(
                all(map(fits, arguments, kinds.values())) and fits(result, returned)
                for kinds, returned in matching
            )
        elif int(real.cudaGetDeviceCount()[0]):  # With no GPU it converts them, and does nothing.
            assert len(getattr(real, name)(*arguments)) == len(result)


def test_the_backend_calls_nothing_that_the_stand_in_lacks():
    folder = Path(backend.__file__).parent
    files = ("buffers", "lane", "lanes", "layers", "tensors")
    source = "".join((folder / f"{name}.py").read_text() for name in files)
    lines = "\n".join(line for line in source.splitlines() if not line.startswith("from "))
    used = set(re.findall(r"\b(?:raw|engine|inspector|_?cuda)\.(\w+)", lines))
    used |= set(re.findall(r"_driver\.(\w+)", (folder / "cuda.py").read_text()))
    used |= set(re.findall(r"engine\.(\w+)", inspect.getsource(scratch_bytes)))
    only_in_10_0 = {"device_memory", "device_memory_size"}
    assert used - only_in_10_0 == {name for _, _, name in MEMBERS.values()}


def test_the_allocator_has_the_methods_that_the_real_bindings_look_for():
    ours = allocator_class(trt)
    for name in ("reallocate_output_async", "notify_shape"):
        signature = ", ".join(inspect.signature(getattr(ours, name)).parameters)
        assert f"def {name}({signature}):" in trt.IOutputAllocator.__doc__


class Bare:
    """The negation of a scalar, by hand."""

    def __init__(self):
        self.gpu = stand_in.Gpu()
        self.cuda = cuda = device.Cuda(self.gpu)
        self.use_device(0)
        self.stream = int(cuda.cudaStreamCreateWithFlags(1)[1])
        self.context = engine.Context(engine.Engine(self.gpu, models.scalar(), parse_options({})))
        self.context.set_device_memory(cuda.cudaMalloc(1 << 16)[1], 1 << 16)
        self.x, self.y = cuda.cudaMalloc(4)[1], cuda.cudaMalloc(4)[1]
        self.context.set_tensor_address("x", self.x)
        self.context.set_tensor_address("y", self.y)
        self.gpu.memory(self.x, 4, 0).view(np.float32)[:] = 2
        assert self.context.execute_async_v3(self.stream)

    def use_device(self, number):
        self.gpu.on_device(number).__enter__()

    def from_another_thread(self):
        def use():
            self.use_device(0)
            with pytest.raises(AssertionError):
                self.context.execute_async_v3(self.stream)

        thread = threading.Thread(target=use)
        thread.start()
        thread.join()
        raise AssertionError


def test_queued_work_happens_only_at_a_synchronisation():
    bare = Bare()
    y = bare.gpu.memory(bare.y, 4, 0).view(np.float32)
    assert y != -2
    bare.cuda.cudaStreamSynchronize(bare.stream)
    assert y == -2


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: (b.cuda.cudaFree(b.x), b.cuda.cudaStreamSynchronize(b.stream)), "is freed"),
        (lambda b: (b.use_device(1), b.context.infer_shapes()), "another device"),
        (lambda b: b.context.set_tensor_address("x", b.y), "not been waited for"),
        (lambda b: b.cuda.cudaStreamDestroy(b.stream), "nobody waited for"),
        (Bare.from_another_thread, "two threads"),
    ],
)
def test_a_misuse_is_caught(misuse, message):
    bare = Bare()
    with pytest.raises(AssertionError):
        misuse(bare)
    assert message in device.misuses.pop()
    bare.gpu.streams[bare.stream].drain()
