"""The model's nodes behind each kernel."""

import dataclasses
import os

import numpy as np
import pytest

import opscope
from opscope._api.profile import Profile, data_of
from opscope._profile.operator import attributes_of, link_operators, rows_of
from tests.backends.onnxruntime.stock import (
    CPU,
    UNOPTIMISED,
    X,
    minilm,
    models,
    ocr_model,
    onnx,
    recorded_session,
    stock_session,
)
from tests.diffs import assert_adds_up, matches

ROW = {"x": np.ones((1, 64), np.float32)}
IMAGES = {"ocr_detect": (64, 64), "ocr_read": (48, 64), "ocr_turn": (48, 192)}


def profile_of(model, feed, runs=1, **options):
    session = recorded_session(model, **options)
    for _ in range(runs):
        session.run(None, feed)
    return session.profile()


def sources_of(profile):
    return {op.name: op.sources for op in profile.operators}


def real_model(name):
    if name == "minilm":
        return minilm(16)
    image = np.random.default_rng(0).random((1, 3, *IMAGES[name]), np.float32)
    return ocr_model(name), {"x": image}


def values_of(model, names, feed):
    """What the graph computes as it stands."""
    declared = {each.name for each in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in set(names) - declared)
    return stock_session(model.SerializeToString(), **UNOPTIMISED).run(names, feed)


def is_same_but_for_layout(found, expected):
    layouts = [found]
    for block in (8, 16):  # NCHWc keeps channels in blocks, and pads the last block.
        if found.ndim == expected.ndim == 4 and found.shape[1] % block == 0:
            batch, channels, *image = found.shape
            blocked = found.reshape(batch, channels // block, *image, block)
            layouts.append(np.moveaxis(blocked, -1, 2).reshape(found.shape)[:, : expected.shape[1]])
    if found.ndim == 5:  # A sum of blocked values, without its padding of zeros.
        layouts, expected = [found[found != 0]], expected[expected != 0]
    tolerance = 1e-5 + 1e-3 * np.abs(expected).max(initial=0)
    return any(
        each.size == expected.size
        and np.allclose(np.sort(each, None), np.sort(expected, None), rtol=0, atol=tolerance)
        for each in layouts
    )


@pytest.mark.parametrize("name", ["minilm", *IMAGES])
def test_real_models_are_covered_and_each_kernel_computes_what_its_sources_do(name, tmp_path):
    path, feed = real_model(name)
    saved = str(tmp_path / "optimised.onnx")
    profile = profile_of(path, feed, 5, optimized_model_filepath=saved)
    operators = [op for op in profile.operators if not op.op_type.startswith("Reorder")]
    mapped = [op for op in operators if op.sources]
    # The least time of each operator, which a busy machine does not change.
    assert sum(op.time.min_ns for op in mapped) >= 0.95 * sum(op.time.min_ns for op in operators)
    assert {op.op_type for op in operators if not op.sources} <= {"Reshape", "Transpose"}
    assert not any(op.sources for op in profile.operators if op.op_type.startswith("Reorder"))

    model = onnx.load(path)
    nodes = {node.name: node for node in model.graph.node}
    places = {name: at for at, name in enumerate(nodes)}
    claimed = [source for op in mapped for source in op.sources]
    assert len(claimed) == len(set(claimed))
    products = {name for name, node in nodes.items() if node.op_type in ("Conv", "MatMul")}
    assert products <= {op.sources[0] for op in mapped}

    convs = [op for op in mapped if op.op_type == "Conv" and op.name.endswith("_nchwc")]
    ends = [nodes[max(op.sources, key=places.get)].output[0] for op in mapped]
    weights = [nodes[op.sources[0]].input[1] for op in convs]
    names = list(dict.fromkeys(ends + weights))
    expected = dict(zip(names, values_of(model, names, feed), strict=True))
    found = values_of(onnx.load(saved), [op.outputs[0].name for op in mapped], feed)
    assert not [
        op.name
        for op, value, end in zip(mapped, found, ends, strict=True)
        if not is_same_but_for_layout(value, expected[end])
    ]
    for op, weight in zip(convs, weights, strict=True):
        dims = ",".join(map(str, expected[weight].shape))
        assert f"model_weight={dims}" in attributes_of(op)


def test_every_session_gives_the_same_sources():
    first, *others = (sources_of(profile_of(*real_model("ocr_read"))) for _ in range(3))
    assert others == [first, first]


def test_a_fused_kernel_has_its_main_node_first_from_bytes_and_from_a_file(tmp_path):
    for model in (models.fusable(), models.save_with_external_weights(tmp_path)):
        (fused,) = profile_of(model, ROW).operators
        assert fused.sources == ("product", "biased", "y")


def test_the_nodes_of_bodies_are_sources():
    feed = {"trips": np.array(2), "x": X[None]}
    found = sources_of(profile_of(models.nested(), feed))
    assert len(found) == 8 and all(sources == (name,) for name, sources in found.items())


def test_a_node_without_a_name_is_called_as_its_own_kernel_would_be():
    model = onnx.load_from_string(models.fusable())
    for node in model.graph.node:
        node.name = ""
    # The runtime does not count a Constant.
    bias = model.graph.initializer.pop()
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["bias"], value=bias))
    names = ("MatMul_0", "Add_1", "Relu_2")
    apart = profile_of(model.SerializeToString(), ROW, **UNOPTIMISED)
    assert sources_of(apart) == {name: (name,) for name in names}
    assert profile_of(model.SerializeToString(), ROW).operators[0].sources == names


def test_an_ort_file_has_no_sources(tmp_path):
    (fused,) = profile_of(models.save_as_ort(models.fusable(), tmp_path), ROW).operators
    assert fused.sources == ()


@pytest.mark.parametrize(
    "replace",
    [
        lambda path: None,
        os.mkfifo,
        lambda path: path.write_bytes(models.fusable()[:100]),
        lambda path: path.write_bytes(models.long_chain(3)),
    ],
    ids=["removed", "pipe", "cut short", "another model"],
)
def test_a_file_that_is_replaced_after_loading_costs_only_the_sources(
    tmp_path, monkeypatch, replace
):
    path = tmp_path / "model.onnx"
    path.write_bytes(models.fusable())
    kernels = opscope._native.OnnxRuntimeKernels

    def after_replacing(*arguments):
        path.unlink(missing_ok=True)
        replace(path)
        return kernels(*arguments)

    recorded_session(models.chain())  # The self-check must not replace the file.
    monkeypatch.setattr(opscope._native, "OnnxRuntimeKernels", after_replacing)
    profile = profile_of(path, ROW)
    assert profile.capture == "native"
    assert [(op.placement, op.sources) for op in profile.operators] == [(CPU, ())]


def test_diff_matches_an_optimised_graph_with_the_models_own():
    path, feed = real_model("ocr_turn")
    diff = opscope.diff(profile_of(path, feed, 3, **UNOPTIMISED), profile_of(path, feed, 3))
    assert_adds_up(diff)
    rows = [row for row in diff.rows if any(op.sources for op in row.after)]
    assert len(rows) > 100
    for row in rows:
        (after,) = row.after
        assert {op.name for op in row.before} == set(after.sources)


@pytest.mark.parametrize("name", ["ocr_read", "minilm"])
def test_diff_matches_a_file_without_sources_as_it_did(name):
    new = profile_of(*real_model(name))
    rows = [dataclasses.replace(row, sources=()) for row in rows_of(new.operators)]
    old = Profile(dataclasses.replace(data_of(new), operators=link_operators(rows)))
    expected = matches(opscope.diff(old, old))
    assert matches(opscope.diff(old, new)) == matches(opscope.diff(new, old)) == expected
