"""The advice for real sessions and files. The remedy removes it, and its command runs."""

import lzma
import shlex
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope._api.profile import data_of
from opscope._capture.machine import cpus_allowed
from opscope._cli.bench_inputs import make_inputs
from opscope._cli.main import main
from opscope._text.advice import advice_texts
from tests.backends_under_test import TFLITE, installed
from tests.support import ROOT

onnxruntime = pytest.importorskip("onnxruntime")
products = pytest.importorskip("tests.models.products")

ROWS = [(None, (128, 512))]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def record(model, shapes=(), threads=1, recording=None, **options):
    with opscope.Session(model, threads=threads, options=options, recording=recording) as session:
        feed = make_inputs(session.inputs, shapes, 0)
        for _ in range(30):
            session.run(feed)
        return session.profile()


def advised(profile):
    return {text.rule: text for text in advice_texts(data_of(profile))}


def assert_runs(command):
    program, *arguments = shlex.split(command)
    assert program == "opscope" and main([*arguments, "--runs", "3", "--warmup", "1"]) == 0


def test_too_many_threads():
    model, shapes = written("it's a $model.onnx", products.dense(8, "a b")), [(None, (2, 8))]
    assert_runs(advised(record(model, shapes, int(cpus_allowed()) + 2))["too_many_threads"].command)
    assert advised(record(model, shapes)) == {}


def test_optimization_off_unless_the_model_was_optimised_earlier():
    model = written("m.onnx", products.gated_convolutions(1))
    off, saving = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
    off.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    saving.optimized_model_filepath = "saved.onnx"
    assert_runs(advised(record(model, session_options=off))["optimization_off"].command)
    assert "optimization_off" not in advised(record(model, session_options=saving))
    assert "optimization_off" not in advised(record("saved.onnx", session_options=off))


def test_xnnpack_off_and_float_products_on_tflite():
    installed(TFLITE)
    resolvers = pytest.importorskip("ai_edge_litert.interpreter").OpResolverType
    model = written("m.tflite", products.tflite_dense())
    plain = record(model, op_resolver=resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    assert_runs(advised(plain)["xnnpack_off"].command)
    found = advised(record(model))
    assert list(found) == ["float_products"]
    assert advised(record(written("m.int8.tflite", products.tflite_dense(np.int8)))) == {}
    assert_runs(found["float_products"].command)


def test_float_products():
    model = written("m.onnx", products.dense())
    text = advised(record(model, ROWS))["float_products"]
    assert len(text.operators) == 2
    assert advised(record(products.quantize_dynamic(model, Path("m.int8.onnx")), ROWS)) == {}
    assert text.command == "opscope bench m.onnx m.int8.onnx --threads 1 --shape 128,512"
    assert_runs(text.command)


def test_float_operators_in_a_quantised_model():
    model = written("float.onnx", products.gated_convolutions())
    feed = {"x": np.random.default_rng(0).random((1, 32, 32, 32), np.float32)}
    signed = record(products.quantize_static(model, Path("m.onnx"), feed, "QInt8"))
    if "Conv" not in {each.op_type for each in signed.operators}:
        pytest.skip("this build of the runtime fuses int8 activations too")
    found = advised(signed)
    assert "QUInt8" in found["float_in_quantized"].paragraph and "float_products" not in found
    unsigned = record(products.quantize_static(model, Path("m.new.onnx"), feed))
    assert "float_in_quantized" not in advised(unsigned)
    assert_runs(found["float_in_quantized"].command)


def test_a_folder_gets_advice_for_each_model(folder, capsys):
    for name, width in (("large", 512), ("small", 4)):
        recording = opscope.Recording(directory=folder, name=name)
        record(products.dense(width), [(None, (128, width))], recording=recording)
    assert main(["advise", str(folder)]) == 0
    large, small = sorted(capsys.readouterr().out.split("\n\n\n"))
    assert large.startswith("large on onnxruntime, 30 runs\n\n1. float_products: ")
    assert "\n    opscope bench MODEL.onnx MODEL.int8.onnx --threads 1 --shape 128,512" in large
    assert small.strip() == "small on onnxruntime, 30 runs\n\nNothing stands out."
    assert main(["advise", str(folder), "--model", "small"]) == 0
    assert "large" not in capsys.readouterr().out


def test_a_saved_profile_gets_the_same_advice():
    profile = record(products.dense(), ROWS)
    profile.save("saved.json")
    assert [*map(str, opscope.load("saved.json").advice())] == [*map(str, profile.advice())] != []


def test_the_runtimes_own_profile_gets_advice(capsys):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.intra_op_num_threads = True, 1
    session = onnxruntime.InferenceSession(products.dense(), options)
    for _ in range(30):
        session.run(None, {"x": np.ones((256, 512), np.float32)})
    assert main(["advise", session.end_profiling()]) == 0
    printed = capsys.readouterr().out
    assert "1. float_products" in printed and "because another tool's profile" in printed


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_older_file_says_what_it_lacks(release, capsys):
    kept = ROOT / "tests" / "kept" / release
    live = written("live.opscope", lzma.decompress((kept / "live.opscope.xz").read_bytes()))
    for path in (kept / "saved.json", live):
        assert main(["advise", str(path)]) == 0
        assert "because an older opscope made this recording" in capsys.readouterr().out
