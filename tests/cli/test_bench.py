import io

import numpy as np
import pytest

import opscope
from opscope._capture import self_check
from opscope._cli.bench_inputs import make_inputs
from opscope._cli.main import main
from tests.backends_under_test import CHAIN, ONNX, X, check_key, installed, loop_inputs, model_nodes
from tests.schema import check_file


@pytest.fixture
def bench(tmp_path, capsys, monkeypatch):
    """Gives the saved profile of a successful bench, or the one line of a failed one."""
    monkeypatch.chdir(tmp_path)

    def run(model, *arguments):
        (tmp_path / "model").write_bytes(model)
        status = main(["bench", "model", "-o", "out.json", *arguments])
        printed = capsys.readouterr()
        if status:
            assert (status, printed.out, printed.err.count("\n")) == (2, "", 1)
            return printed.err
        check_file(tmp_path / "out.json")
        assert main(["summary", "out.json"]) == 0
        assert capsys.readouterr().out == printed.out
        return opscope.load("out.json")

    return run


@pytest.mark.needs("own_format")
def test_leaves_the_warm_up_out(backend, bench):
    profile = bench(backend.models.chain(), "--warmup", "3", "--runs", "7", "--threads", "2")
    assert [run.id for run in profile.runs] == list(range(4, 11))
    assert (profile.latency.count, profile.environment["threads"]) == (7, 2)
    assert (model_nodes(profile.operators), profile.runs[0].input_shapes) == (CHAIN, {"x": (1, 4)})


@pytest.mark.needs("own_format")
def test_runs_at_least_once_in_any_number_of_seconds(backend, bench):
    assert bench(backend.models.chain(), "--seconds", "1e-9").latency.count == 1


@pytest.mark.parametrize("shape", ["x=5,4", "5,4", "x=5x4", "x=[5, 4]"])
@pytest.mark.needs("own_format")
def test_shape_sets_free_dimensions(backend, bench, shape):
    assert bench(backend.models.chain(), "--shape", shape).runs[0].input_shapes == {"x": (5, 4)}


@pytest.mark.needs("own_format")
def test_inputs_from_a_file(backend, bench):
    np.savez_compressed("named.npz", **loop_inputs(6))
    profile = bench(backend.models.loop(), "--inputs", "named.npz", "--runs", "1")
    assert model_nodes(profile.runs[0].events).count("halved") == 6
    np.savez("bare.npz", X.repeat(2, 0))
    assert bench(backend.models.chain(), "--inputs", "bare.npz").runs[0].input_shapes["x"] == (2, 4)


@pytest.mark.needs("own_format")
def test_one_size_of_a_dimension_gives_a_profile(backend, bench):
    assert bench(backend.models.chain(), "--dim", "x[0]=5").runs[0].input_shapes == {"x": (5, 4)}


@pytest.mark.parametrize("flag", ["--brief", "--all"])
def test_the_summary_has_the_length_asked_for(tmp_path, capsys, flag):
    model, saved = tmp_path / "model", str(tmp_path / "out.json")
    model.write_bytes(installed(ONNX).models.chain())
    assert main(["bench", str(model), "-o", saved, flag]) == 0
    assert capsys.readouterr().out == opscope.load(saved).summary(brief=flag == "--brief") + "\n"


def test_made_up_inputs_follow_the_seed():
    specs = [
        opscope.TensorSpec(name, np.dtype(name), (None, 64))
        for name in ("float16", "int8", "int64", "bool", "object")
    ]
    one, same, other = (make_inputs(specs, [], seed) for seed in (1, 1, 2))
    for spec in specs:
        assert (one[spec.name].dtype, one[spec.name].shape) == (spec.dtype, (1, 64))
        assert np.array_equal(one[spec.name], same[spec.name])
    assert not np.array_equal(one["float16"], other["float16"])
    assert set(one["int64"].flat) == {0, 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runs", "0"], "--runs: must be a whole number above 0"),
        (["--seconds", "nan"], "--seconds: must be a number above 0"),
        (["--runs", "1", "--seconds", "1"], "not allowed with"),
        (["--shape", "x=-1,4"], "must look like 1,16"),
        (["--shape", "z=1,4"], "names no input with 'z': use 'x'"),
        (["--shape", "x=2,5"], "must have shape [?, 4], not [2, 5]"),
        (["--shape", "x=99999999999,4"], "past the limit"),
        (["--inputs", "absent.npz"], "No such file"),
        (["--inputs", "model"], "numpy.savez"),
        (["--inputs", "doubles.npz"], "must be float32, not float64"),
        (["--inputs", "pickled.npz"], "cannot read inputs"),
        (["-o", "absent/out.json"], "a folder that exists"),
        (["-o", "model"], "would overwrite an input"),
    ],
)
@pytest.mark.needs("own_format")
def test_bad_arguments_get_one_line(backend, bench, arguments, message):
    np.savez("doubles.npz", x=X.astype(float))
    np.savez("pickled.npz", x=np.array([{}]))
    assert message in bench(backend.models.chain(), *arguments)


@pytest.mark.needs("own_format")
def test_shows_progress_on_a_terminal(backend, bench, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := io.StringIO())
    bench(backend.models.chain())
    assert "Measuring" in terminal.getvalue()


def test_falls_back_on_onnxruntimes_own_profiler(bench, monkeypatch, warnings_logged):
    np.savez("loop.npz", **loop_inputs(3))
    arguments = installed(ONNX).models.loop(), "--inputs", "loop.npz", "--runs", "4"
    native = bench(*arguments)
    monkeypatch.setitem(self_check._outcomes, check_key(ONNX), (None, "it is broken"))
    builtin = bench(*arguments)
    assert "it is broken" in warnings_logged.pop()
    assert builtin.capture == "builtin"
    assert "own profiler, as native cannot be had: it is broken" in builtin.capture_reason

    def outline(profile):
        operators = [
            (
                op.name,
                op.op_type,
                op.index,
                op.placement,
                op.time.count,
                op.parent and op.parent.name,
            )
            for op in profile.operators
        ]
        return operators, [(run.id, model_nodes(run.events)) for run in profile.runs]

    assert outline(builtin) == outline(native)
    assert (
        sum(op.self_ns for op in builtin.operators) + builtin.remainder_ns
        == builtin.latency.total_ns
    )
