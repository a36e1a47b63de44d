"""What stands in the way of a load is an OpscopeError, and `doctor` says the same."""

import gc
import json
import re
import sys
import weakref

import numpy as np
import pytest

import opscope
from opscope import OpscopeError
from opscope._cli.main import main
from opscope._descriptors import TENSORRT
from tests.backends.tensorrt.building import OK, Machine, cuda, load, scaled, trt
from tests.models import onnx_models
from tests.support import run_python

SCALED = scaled().SerializeToString()
ERRORS = cuda.cudaError_t


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return Machine(monkeypatch)


@pytest.fixture
def doctor(capsys, monkeypatch):
    monkeypatch.setattr("opscope._backends.survey.BACKENDS", {"tensorrt": TENSORRT})

    def ask():
        assert main(["doctor", "--json"]) == 0
        (found,) = json.loads(capsys.readouterr().out)["runtimes"]
        assert main(["doctor"]) == 0
        return found, " ".join(capsys.readouterr().out.split())

    return ask


def refusal(model=SCALED, **options):
    with pytest.raises(OpscopeError) as raised:
        opscope.Session(model, backend="tensorrt", options=options)
    assert str(raised.value).isprintable()
    return raised.value


def test_with_no_gpu_to_be_seen_nothing_crashes():
    program = """
        import opscope
        try:
            opscope.Session(b"ftrt" + bytes(60))
        except opscope.OpscopeError as error:
            print(error)
    """
    done = run_python(program, env={"CUDA_VISIBLE_DEVICES": ""})
    assert re.match("no NVIDIA driver was found|the NVIDIA driver finds no GPU", done.stdout)


def test_missing_packages(monkeypatch, doctor):
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", None)
    assert isinstance(refusal(), ImportError) and "cuda-bindings cannot be" in str(refusal())
    assert doctor()[0]["reason"] == str(refusal())
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    assert isinstance(refusal(), ImportError)
    assert "not installed: pip install 'opscope[tensorrt]'" in str(refusal())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise ImportError('libnvinfer.so.10 is missing')", "(libnvinfer.so.10 is missing)"),
        ("Runtime, __version__ = None, '8.6.1'", "TensorRT 8.6.1 is too old"),
    ],
)
def test_a_tensorrt_that_will_not_do(monkeypatch, tmp_path, doctor, source, message):
    (tmp_path / "tensorrt.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "tensorrt", None)  # So that what is imported is taken out.
    del sys.modules["tensorrt"]
    assert message in str(refusal()) and message in doctor()[1]


@pytest.mark.parametrize(
    ("call", "answer", "message"),
    [
        ("cudaDriverGetVersion", (OK, 0), "no NVIDIA driver was found"),
        (
            "cudaGetDeviceCount",
            (ERRORS.cudaErrorInsufficientDriver, None),
            "13.2, which is too old",
        ),
        ("cudaGetDeviceCount", (ERRORS.cudaErrorNoDevice, None), "finds no GPU"),
        ("cudaGetDeviceCount", (ERRORS.cudaErrorInitializationError, None), "outlive a fork"),
        ("cudaGetDeviceCount", (ERRORS.cudaErrorUnknown, None), "(cudaErrorUnknown)"),
        ("cudaSetDevice", (ERRORS.cudaErrorMemoryAllocation,), "use device 0: out of memory"),
    ],
)
def test_a_device_that_cannot_be_had(machine, monkeypatch, doctor, call, answer, message):
    monkeypatch.setattr(cuda, call, lambda *arguments: answer)
    monkeypatch.setattr(trt, "Runtime", lambda logger: pytest.fail("TensorRT would crash"))
    found, text = doctor()
    assert message in found["reason"] and found["reason"] == str(refusal())
    assert found["capture"] is None and f"it cannot run: {found['reason']}" in text


def test_doctor_names_the_gpu(machine, doctor):
    found, text = doctor()
    assert (found["version"], found["capture"]) == (trt.__version__, "builtin")
    assert "GPU Some GPU, compute capability 8.6, driver for CUDA 13.2" in text


def test_a_wrong_device(machine):
    assert str(refusal(device=2)) == "there is no device 2: CUDA finds 2 GPUs, numbered from 0"


def test_a_runtime_that_failed_to_start_is_never_used_or_freed(machine, monkeypatch):
    """TensorRT 10 and 11 give one that crashes on either."""
    made = []

    class Broken:
        def __init__(self, logger):
            made.append(weakref.ref(self))
            logger.log(trt.ILogger.ERROR, "createInferRuntime: CUDA initialization failure")

    monkeypatch.setattr(trt, "Runtime", Broken)
    assert "cannot start TensorRT: createInferRuntime" in str(refusal())
    gc.collect()
    assert made[0]() is not None


def test_engines_that_the_real_runtime_refuses(machine, monkeypatch):
    plan = load(SCALED).engine
    monkeypatch.setattr(trt.Runtime, "deserialize_cuda_engine", machine.real_deserialise)
    other_version = b"ftrt" + plan[4:24] + bytes([10, 3, 0, 26]) + plan[28:]
    expected = f"built by version 10.3.0.26, and this is tensorrt-rtx {trt.__version__}"
    assert expected in str(refusal(other_version))
    for size in (4, 26, 100, len(plan) // 2):
        assert re.search("Error Code.* Check that it is whole", str(refusal(plan[:size])))
    assert "is an engine already, so 'tf32' cannot change it" in str(refusal(plan, tf32=False))


def test_an_engine_with_host_code_needs_leave(machine):
    plan = load(SCALED).engine
    machine.refusals = ["Cannot deserialize since IRuntime::getEngineHostCodeAllowed() is false."]
    assert "set 'allow_host_code' to True" in str(refusal(plan))
    assert not load(plan).runtime.engine_host_code_allowed
    assert load(plan, allow_host_code=True).runtime.engine_host_code_allowed


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("device", [-1, "0", True, 2**31]),
        ("shapes", [(1, 4), {1: (1,)}, {"x": 4}, {"x": "14"}, {"x": (1.0,)}, {"x": (-1, 4)}]),
        ("shapes", [{"x": [(1,), (2,)]}, {"x": [(2,), (1,), (3,)]}, {"x": [(1,), (1,), (1, 1)]}]),
        ("shape_values", [3, {"x": [(2,), (1,), (3,)]}]),
        ("free_dimensions", [-1, (1, 2), (3, 2, 1), "123", 2**63]),
        ("precision", ["int3", 16, np.array(["fp16", "bf16"])]),
        ("tf32", [0, "no"]),
        ("workspace_bytes", [-1, 1e9, 2**64]),
        ("optimization_level", [6, -1]),
        ("plugins", ["one.so", [3], ["absent.so"], ["a\0b"]]),
        ("allow_host_code", [1]),
        ("cache", [0, "", "a\0b"]),
    ],
)
def test_bad_options(key, values):
    for value in values:
        error = refusal(**{key: value})
        assert isinstance(error, ValueError) and key.rstrip("s") in str(error), value


def test_bench_builds_for_the_shapes_that_it_will_run(machine, monkeypatch, tmp_path, capsys):
    def refuse(profile, name, *shapes):
        raise OpscopeError(f"{name} {shapes}")

    monkeypatch.setattr(trt.IOptimizationProfile, "set_shape", refuse)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_bytes(onnx_models.chain())
    np.savez("named.npz", x=np.zeros((6, 4), np.float32))
    np.savez("bare.npz", np.zeros((7, 4), np.float32))
    for flags, batch in [
        ([], 1),
        (["--shape", "3,4"], 3),
        (["--shape", "x=5,4"], 5),
        (["--inputs", "named.npz"], 6),
        (["--inputs", "bare.npz"], 7),
    ]:
        assert main(["bench", "model", "--backend", "tensorrt", *flags]) == 2
        assert f"x {((batch, 4),) * 3}" in capsys.readouterr().err
