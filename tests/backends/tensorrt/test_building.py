import os
import re
import signal
import subprocess
import threading
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest

from opscope import OpscopeError
from opscope._backends.model_file import read_model
from opscope._backends.tensorrt import builder
from opscope._backends.tensorrt.external_weights import weight_files
from opscope._backends.tensorrt.progress import Progress
from opscope._descriptors import ONNXRUNTIME, TENSORRT
from tests.backends.tensorrt.building import Machine, load, model_of, onnx, save_apart, scaled, trt
from tests.models import onnx_models

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
SCALED = scaled().SerializeToString()


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return Machine(monkeypatch)


@pytest.fixture
def profiles(monkeypatch):
    added, add = [], trt.IBuilderConfig.add_optimization_profile

    def note(config, profile):
        added.append(profile)
        return add(config, profile)

    monkeypatch.setattr(trt.IBuilderConfig, "add_optimization_profile", note)
    return added


def test_builds_a_whole_plan_that_is_known_as_an_engine():
    loaded = load(SCALED, device=1)
    plan = loaded.engine
    assert int.from_bytes(plan[16:24], "little") == len(plan)
    assert np.arange(512, dtype=np.float32).tobytes() in plan
    assert (loaded.device.number, loaded.device.driver_version) == (1, "13.2")
    assert read_model(plan).backend(None) is TENSORRT
    assert (load(plan).engine, load(plan).cache) == (plan, None)


def test_a_format_goes_with_its_backends():
    model = read_model(SCALED)
    assert (model.backend(None), model.backend("tensorrt")) == (ONNXRUNTIME, TENSORRT)
    with pytest.raises(ValueError, match="use 'onnxruntime' or 'tensorrt'"):
        model.backend("tflite")
    with pytest.raises(ValueError, match="in TensorRT engine format: use 'tensorrt'"):
        read_model(b"ftrt" + bytes(60)).backend("onnxruntime")


def test_options_reach_the_builder(machine):
    load(SCALED)
    machine.capability = (12, 0)
    load(SCALED, tf32=False, workspace_bytes=1 << 24, optimization_level=0)
    default, given = machine.configs
    assert default.profiling_verbosity == trt.ProfilingVerbosity.DETAILED
    assert [config.get_flag(trt.BuilderFlag.TF32) for config in machine.configs] == [True, False]
    assert given.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE) == 1 << 24
    assert (default.builder_optimization_level, given.builder_optimization_level) == (3, 0)
    assert [each.get_compute_capability(0).name for each in machine.configs] == ["SM86", "SM120"]


def test_precision_is_a_flag_where_the_version_has_one(machine, monkeypatch):
    with pytest.raises(ValueError, match=r"tensorrt-rtx 1\..* convert the model to fp16"):
        load(SCALED, precision="fp16")
    monkeypatch.setattr(trt.BuilderFlag, "FP16", trt.BuilderFlag.STRICT_NANS, raising=False)
    load(SCALED, precision="fp16")
    assert machine.configs[0].get_flag(trt.BuilderFlag.FP16)


@pytest.mark.parametrize(
    ("options", "batches"),
    [
        ({"shapes": {"x": [(1, 4), (2, 4), (9, 4)]}, "free_dimensions": 7}, [1, 2, 9]),
        ({"shapes": {None: (5, 4)}}, [5, 5, 5]),
        ({"free_dimensions": (2, 3, 4)}, [2, 3, 4]),
    ],
)
def test_the_range_of_shapes(profiles, options, batches):
    load(onnx_models.chain(), **options)
    assert list(map(tuple, profiles[0].get_shape("x"))) == [(batch, 4) for batch in batches]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "input 'x' has shape [?, 4], and TensorRT must know"),
        ({"shapes": {"z": (1, 4)}}, "names 'z', but the inputs that it can name are 'x'"),
        ({"shapes": {"x": (1, 5)}}, "which (1, 5) does not fit"),
        ({"shapes": {"x": (4,)}}, "which (4,) does not fit"),
        ({"shape_values": {"x": (4,)}}, "names 'x', but the inputs that it can name are none"),
        ({"shapes": {"x": (2**40, 4)}}, "cannot build an engine from the model's bytes: IBuilder"),
    ],
)
def test_shapes_that_will_not_do(options, message):
    with pytest.raises(OpscopeError, match=re.escape(message)):
        load(onnx_models.chain(), **options)


def test_an_input_whose_values_are_a_shape(profiles):
    node = onnx.helper.make_node("Expand", ["x", "size"], ["y"])
    model = model_of([node], {"x": (FLOAT, [1]), "size": (INT64, [2])}).SerializeToString()
    with pytest.raises(ValueError, match=r"'size' decides a shape.*\[\(1, 1\), \(8, 8\), "):
        load(model)
    load(model, shape_values={"size": [(1, 1), (2, 3), (4, 5)]})
    assert profiles[0].get_shape_input("size") == [[1, 1], [2, 3], [4, 5]]
    load(model, shape_values={None: (6, 7)})
    assert profiles[1].get_shape_input("size") == [[6, 7]] * 3
    for values in ((), (1, 2, 3)):
        with pytest.raises(ValueError, match="the largest of its 2 values"):
            load(model, shape_values={"size": values})


@pytest.mark.parametrize(
    ("name", "shown"), [("odd\n\x1b[31m", r"node 'odd\n\x1b[31m'"), ("", "node number 1")]
)
def test_a_parser_error_names_its_node(name, shown):
    nodes = [
        onnx.helper.make_node("Neg", ["x"], ["negated"], name="fine"),
        onnx.helper.make_node("Unheard", ["negated"], ["y"], name=name),
    ]
    with pytest.raises(OpscopeError, match=re.escape(f"{shown} (Unheard): invalid node")) as raised:
        load(model_of(nodes, {"x": (FLOAT, [4])}).SerializeToString())
    assert str(raised.value).isprintable()


def test_models_that_cannot_be_parsed():
    with pytest.raises(OpscopeError, match=r"'longer' \(SequenceInsert\): unsupported node\. "):
        load(onnx_models.sequence())
    with pytest.raises(OpscopeError, match=r"cannot parse the model's bytes: .*data type"):
        load(onnx_models.strings())
    with pytest.raises(OpscopeError, match="not valid ONNX, as it is cut short"):
        load(SCALED[:-20])


def test_external_weights(tmp_path):
    path = save_apart(scaled(), tmp_path)
    (link := tmp_path / os.fsdecode(b"not UTF-8 \xff")).symlink_to(tmp_path)
    for each in (path, link / path.name):
        assert (tmp_path / "weights.bin").read_bytes() in load(each, cache=False).engine
    with pytest.raises(OpscopeError, match=r"'weights\.bin'\. Give the model's path"):
        load(path.read_bytes())
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(OpscopeError, match=r"'weights\.bin', which is missing"):
        load(path)
    path.write_bytes(path.read_bytes().replace(b"weights.bin", b"../ghts.bin"))
    with pytest.raises(OpscopeError, match="outside its folder"):
        load(path)


def test_weights_are_found_wherever_a_tensor_can_be(tmp_path):
    helper, names = onnx.helper, []

    def tensor():
        names.append(f"{len(names):02}.bin")
        (tmp_path / names[-1]).touch()
        entries = [{"key": "offset", "value": "0"}, {"key": "location", "value": names[-1]}]
        return onnx.TensorProto(external_data=entries, data_location="EXTERNAL")

    def sparse():
        return onnx.SparseTensorProto(values=tensor(), indices=tensor())

    def graph(*nodes):
        return onnx.GraphProto(node=nodes, initializer=[tensor()], sparse_initializer=[sparse()])

    def node():
        single = {"t": tensor(), "g": graph(), "s": sparse(), "f": 0.5}
        return helper.make_node("N", [], [], **single, ts=[tensor()], gs=[graph()], ss=[sparse()])

    default = helper.make_attribute("t", tensor())
    function = onnx.FunctionProto(node=[node()], attribute_proto=[default])
    model = onnx.ModelProto(ir_version=8, graph=graph(node()), functions=[function])
    (tmp_path / "model.onnx").write_bytes(content := model.SerializeToString())
    found = weight_files(read_model(tmp_path / "model.onnx"), content)
    assert [path.name for path in found] == names


def plugin_library(path, name):
    source = Path(__file__).with_name("plugin.cc")
    subprocess.run(["c++", "-shared", "-fPIC", f'-DNAME="{name}"', source, "-o", path], check=True)
    return path


def test_plugins_are_registered_and_are_part_of_the_key(tmp_path):
    first = plugin_library(tmp_path / "first.so", "First")
    assert trt.get_plugin_registry().get_creator("First", "1") is None
    assert [load(SCALED, plugins=[first]).cache for _ in range(2)] == ["miss", "hit"]
    assert trt.get_plugin_registry().get_creator("First", "1").name == "First"
    (tmp_path / "link.so").symlink_to(first)  # As if the application had registered it itself.
    assert load(SCALED, plugins=[tmp_path / "link.so"]).cache == "hit"
    assert load(SCALED, plugins=[plugin_library(tmp_path / "other.so", "Other")]).cache == "miss"


def test_plugins_that_cannot_be_loaded(tmp_path):
    with pytest.raises(OpscopeError, match=r"refuses the plugin library .*No creator"):
        load(SCALED, plugins=[plugin_library(tmp_path / "empty.so", "")])
    with pytest.raises(OpscopeError, match=r"cannot load the plugin library .*invalid ELF header"):
        load(SCALED, plugins=[__file__])


def test_progress_is_drawn_only_on_a_terminal(machine, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    load(SCALED, cache=False)
    assert capsys.readouterr() == ("", "")

    drawn, draw = threading.Event(), Progress.__rich__
    monkeypatch.setattr(Progress, "__rich__", lambda self: (draw(self), drawn.set())[0])
    machine.after_build = lambda: drawn.wait(60)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    load(SCALED, cache=False)
    printed = capsys.readouterr()
    assert printed.out == "" and "Building an engine from the model's bytes" in printed.err


def test_ctrl_c_stops_a_build(monkeypatch, tmp_path):
    start, result, outcomes, waiting = Progress.start, Future.result, [], threading.Event()
    monkeypatch.setattr(Future, "result", lambda work: (waiting.set(), result(work))[1])

    def interrupt(progress, name, steps=None):
        start(progress, name, steps)
        if steps and not progress.cancelled.is_set():  # A phase of TensorRT's own.
            waiting.wait(60)  # Or it could come while the loading thread is being started.
            os.kill(os.getpid(), signal.SIGINT)
            progress.cancelled.wait(60)

    monkeypatch.setattr(Progress, "start", interrupt)
    monkeypatch.setattr(builder, "failure", lambda *why: outcomes.append(why) or OpscopeError())
    with pytest.raises(KeyboardInterrupt):
        load(SCALED, cache=tmp_path / "engines")
    assert len(outcomes) == 1 and not list(tmp_path.glob("engines/*.plan"))
