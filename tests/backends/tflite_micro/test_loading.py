import re

import numpy as np
import pytest

import opscope
from opscope._backends.tflite_micro import load_checks, trial_load
from opscope._backends.tflite_micro.runtime import installed_module
from opscope._cli.bench_inputs import make_inputs
from opscope._cli.main import main
from tests.backends_under_test import CHAIN, MICRO, X, Y
from tests.models import tflite_models as models
from tests.models.tflite_builder import Model
from tests.support import run_python, shared_data


def edited(content, edit):
    import flatbuffers

    model = installed_module().convert_bytearray_to_object(content)
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize("name", ["convolutions", "resource_counter", "shared_body"])
@pytest.mark.parametrize("size", [40_000, 40_007])
def test_the_arenas_use_is_the_runtimes_own_figure(name, size, capfd):
    content = getattr(models, name)()
    environment = MICRO.open(content, options={"arena_size": size}).profile().environment
    installed_module().Interpreter.from_bytes(content, arena_size=size).print_allocations()
    total, _, tail = map(int, re.findall(r"Arena allocation \w+ (\d+)", capfd.readouterr().err))
    keys = ("arena_bytes", "arena_used_bytes", "arena_persistent_bytes")
    assert [environment[key] for key in keys] == [size, total, tail]


def test_the_default_arena_holds_a_small_file_with_large_tensors():
    model = Model()
    g = model.graph()
    g.outputs(g.op("NEG", [g.input("x", shape=[1 << 20])], "y"))
    environment = MICRO.open(model.build()).profile().environment
    assert 8 << 20 < environment["arena_used_bytes"] < environment["arena_bytes"]


@pytest.mark.parametrize("size", [16, 608, 17_008])
def test_an_arena_that_is_too_small(size, capfd):
    used = MICRO.session("convolutions").profile().environment["arena_used_bytes"]
    message = f"arena of {size:,} bytes is too small .* keeps {used:,} bytes .* raise arena_size"
    with pytest.raises(opscope.OpscopeError, match=message):
        MICRO.open(models.convolutions(), options={"arena_size": size})
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "name", ["chain", "convolutions", "resource_counter", "loop", "dtln_noise_suppression"]
)
@pytest.mark.parametrize("size", [1, 600, 1024])
def test_the_arena_that_the_error_suggests_is_enough(name, size):
    build = getattr(MICRO.models, name, None)
    model = build() if build else shared_data(f"tflite/{name}.tflite")
    with pytest.raises(opscope.OpscopeError) as raised:
        MICRO.open(model, options={"arena_size": size})
    enough = int(re.search(r"arena_size to ([\d,]+),", str(raised.value))[1].replace(",", ""))
    tight, ample = MICRO.open(model, options={"arena_size": enough}), MICRO.open(model)
    feed = make_inputs(tight.inputs, [], 0)
    np.testing.assert_equal(tight.run(feed), ample.run(feed))


def test_an_arena_that_holds_the_model_but_not_its_loading():
    """Stock crashes in some of these."""
    used = MICRO.session("resource_counter").profile().environment["arena_used_bytes"]
    for size in range(used, used + 320, 16):
        with pytest.raises(opscope.OpscopeError, match="may be too small to load"):
            MICRO.open(models.resource_counter(), options={"arena_size": size})


@pytest.mark.parametrize("size", [0, -1, 1.5, "64k", True, 1 << 31])
def test_an_arena_size_that_is_no_size(size):
    with pytest.raises(opscope.OpscopeError, match="arena_size must be a whole number of bytes"):
        MICRO.open(models.chain(), options={"arena_size": size})


def from_the_future(model):
    model.operatorCodes[0].builtinCode = 999


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (models.accumulator, "lacks the operator 'RNN'"),
        (models.unresolved_custom, "lacks the operator 'Unregistered'"),
        (lambda: edited(models.chain(), from_the_future), "lacks the operator 'BUILTIN_999'"),
        (models.strings, "'words' is of type string"),
        (models.lookup, "refuses the operator 'GATHER' at 'rows', which takes float32, int64"),
    ],
)
def test_what_it_lacks_is_named(content, message):
    with pytest.raises(opscope.OpscopeError, match=f"{message}.*use backend='tflite'"):
        MICRO.open(content())


def test_every_operator_that_it_lacks_is_named_and_no_other(capfd):
    model = Model()
    g = model.graph()
    g.outputs(g.op("NEG", [g.op("NEG", [g.op("ABS", [g.input("x", shape=[4])], "a")], "b")], "y"))

    def make_custom(model):
        opcode = type(model.operatorCodes[0])
        model.operatorCodes = [opcode(), opcode(), opcode()]
        for index, name in enumerate((b"Mine", b"SignalWindow", b"Yours")):
            model.operatorCodes[index].builtinCode = 32
            model.operatorCodes[index].customCode = name
            model.subgraphs[0].operators[index].opcodeIndex = index

    with pytest.raises(opscope.OpscopeError, match=r"lacks the operators 'Mine', 'Yours'\."):
        MICRO.open(edited(model.build(), make_custom))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("name", "subgraph"), [("more", 1), ("next", 2), ("raised", 2)])
def test_a_refused_node_is_found_in_any_subgraph(name, subgraph):
    def give_it_custom_options(model):
        graph = model.subgraphs[subgraph]
        (node,) = (
            op for op in graph.operators if graph.tensors[op.outputs[0]].name == name.encode()
        )
        node.customOptions = [1]

    with pytest.raises(opscope.OpscopeError, match=f"refuses the operator '[A-Z]+' at '{name}'"):
        MICRO.open(edited(MICRO.models.loop(), give_it_custom_options))


def test_a_subgraph_that_calls_itself():
    model = Model()
    graphs = model.graph(), model.graph("endless")
    for g in graphs:
        inputs = [g.constant("flag", np.array(True)), g.input("x", shape=[4])]
        branches = dict.fromkeys(("then_graph", "else_graph"), graphs[1])
        g.outputs(g.op("IF", inputs, g.tensor("y", shape=[4]), options=branches))
    with pytest.raises(opscope.OpscopeError, match="its subgraphs call themselves"):
        MICRO.open(model.build())


def test_opening_a_model_starts_no_process_and_runs_nothing():
    program = """
        import sys
        import numpy as np
        from tests.backends_under_test import MICRO
        from tests.models.tflite_builder import Model
        MICRO.session()  # The self-check.
        starts = ("subprocess.Popen", "os.fork", "os.posix_spawn")
        sys.addaudithook(lambda event, _: event in starts and print(event))
        model = Model()
        g = model.graph()
        divisor = g.constant("zero", np.int32([0]))  # Any run of it would end the process.
        g.outputs(g.op("DIV", [g.input("x", np.int32, [1]), divisor], "y"))
        print(MICRO.open(model.build()).profile().capture)
    """
    assert run_python(program).stdout == "native\n"


def test_a_build_that_cannot_say_how_it_uses_its_arena(monkeypatch):
    monkeypatch.setitem(trial_load._FUNCTIONS, "used_bytes", ("absent", None))
    monkeypatch.setattr(load_checks, "library_of", trial_load.library_of.__wrapped__)
    session = MICRO.session()
    assert session.run(X)["y"].tolist() == Y.tolist()
    environment = session.profile().environment
    assert (environment["arena_used_bytes"], environment["arena_persistent_bytes"]) == (None, None)
    with pytest.raises(opscope.OpscopeError, match="tflite-micro cannot load"):
        MICRO.open(models.accumulator())


def first(model, part):
    return getattr(model.subgraphs[0], part)[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: setattr(first(m, "operators"), "inputs", [99]), "refers to tensor 99"),
        (lambda m: setattr(first(m, "operators"), "opcodeIndex", 99), "operator code 99"),
        (lambda m: setattr(first(m, "tensors"), "buffer", 99), "refers to buffer 99"),
        (lambda m: setattr(first(m, "tensors"), "shape", [-5]), "negative size"),
        (lambda m: setattr(m.subgraphs[0], "outputs", [-2]), "refers to tensor -2"),
        (lambda m: setattr(m.buffers[1], "data", [0]), "less data than its shape needs"),
        (lambda m: setattr(m, "subgraphs", []), "refers to subgraph 0"),
        (lambda m: setattr(first(m, "operators"), "outputs", []), "at node 0 has no output"),
        (lambda m: setattr(first(m, "operators"), "outputs", [3, -1]), "omits a tensor"),
        (lambda m: setattr(first(m, "operators"), "inputs", [-1]), "at node 0 has no first input"),
        (lambda m: setattr(first(m, "tensors"), "shape", [1 << 16] * 2), "larger than any arena"),
        (lambda m: setattr(first(m, "tensors").quantization, "scale", [-1]), "a scale of -1"),
        (lambda m: setattr(m.subgraphs[0], "tensors", None), "has no list of tensors"),
    ],
)
def test_a_corrupt_model(edit, message):
    with pytest.raises(opscope.OpscopeError, match=f"tflite-micro cannot load .*{message}"):
        MICRO.open(edited(models.quantised(), edit))


@pytest.mark.parametrize(
    ("options", "called"), [({"condSubgraphIndex": 9}, 9), ({"bodySubgraphIndex": -3}, -3)]
)
def test_a_call_of_a_subgraph_that_is_not_there(options, called):
    content = edited(
        MICRO.models.loop(), lambda m: vars(first(m, "operators").builtinOptions).update(options)
    )
    with pytest.raises(opscope.OpscopeError, match=f"refers to subgraph {called}"):
        MICRO.open(content)


def test_a_model_that_is_cut_off_anywhere_is_refused_or_has_lost_nothing():
    content = models.quantised()
    whole = MICRO.open(content)
    (x,) = make_inputs(whole.inputs, [], 0).values()
    refused = 0
    for kept in range(8, len(content), 3):
        try:
            session = MICRO.open(content[:kept])
        except opscope.OpscopeError:
            refused += 1
        else:
            np.testing.assert_equal(list(session.run(x).values()), list(whole.run(x).values()))
    assert refused > len(content) // 4


def test_bench(tmp_path, capsys):
    model, saved = tmp_path / "model", tmp_path / "out.json"
    model.write_bytes(models.chain())
    assert main(["bench", str(model), "--backend", "tflite-micro", "-o", str(saved)]) == 0
    profile = opscope.load(saved)
    assert (profile.backend, [op.name for op in profile.operators]) == ("tflite-micro", CHAIN)
    assert f"{profile.environment['arena_used_bytes']:,} of " in capsys.readouterr().out
