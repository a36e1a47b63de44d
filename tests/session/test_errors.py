import numpy as np
import pytest

import opscope
from tests.backends_under_test import BACKENDS, ONNX, X, Y, installed
from tests.support import run_python


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": X}, "no input 'z': its inputs are 'x'"),
        ({"x": X, "z": X}, "no input 'z'"),
        ({}, "input 'x' is missing"),
        (X.astype(np.float64), "'x' must be float32, not float64, and is never cast: .*astype"),
        (X.astype(">f4"), "must be float32, not >f4"),
        (np.zeros((1, 4), [(([], "a"), "f4")]), "must be float32, not"),  # It cannot be hashed.
        (X.tolist(), "must be a numpy array of float32, not list: .*asarray"),
        (None, "must be a numpy array of float32, not NoneType"),
        (X[0], r"must have shape \[[?1], 4\], not \[4\]"),
        (X[:, :3], r"must have shape \[[?1], 4\], not \[1, 3\]"),
    ],
)
def test_a_refused_input_is_explained_and_is_no_run(backend, inputs, message):
    session = backend.session()
    with pytest.raises(opscope.OpscopeError, match=message):
        session.run(inputs)
    np.testing.assert_array_equal(session.run(X)["y"], Y)
    assert session.profile().latency.count == 1


def test_an_input_that_is_taken_away_after_its_check_is_refused(backend):
    class Name(str):
        """Does at its second lookup what another thread could do at any time."""

        __hash__ = str.__hash__

        def __eq__(self, other):
            inputs[self] = None if seen else X
            seen.append(other)
            return str.__eq__(self, other)

    session, seen, inputs = backend.session(), [], {Name("x"): X}
    with pytest.raises(opscope.OpscopeError):
        session.run(inputs)
    assert all(run.input_shapes in ({}, {"x": X.shape}) for run in session.profile().runs)
    np.testing.assert_array_equal(session.run(X)["y"], Y)


def test_a_bare_array_is_refused_for_two_inputs(backend):
    with pytest.raises(opscope.OpscopeError, match=r"pass a mapping .* 'a', 'b'"):
        backend.session("two_inputs").run(X)


@pytest.mark.parametrize("outputs", [["z"], "z", [], 3])
def test_unknown_outputs(backend, outputs):
    with pytest.raises(opscope.OpscopeError, match="its outputs are 'y'"):
        backend.session().run(X, outputs=outputs)


@pytest.mark.needs("bounds_check")
def test_a_failed_run_is_recorded_with_the_runtimes_message(backend):
    session = backend.session("lookup")
    with pytest.raises(opscope.OpscopeError, match=r"out of (data )?bounds") as raised:
        session.run(np.array([9]))
    assert session.run(np.array([3]))["rows"].tolist() == [[6, 7]]
    failed, good = session.profile().runs
    assert (failed.error, good.error) == (str(raised.value.__cause__), None)
    assert [event.operator.name for event in failed.events] == ["rows"]
    assert "1 failed" in session.profile().summary()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file.*Check the path"),
        (b"", "it is empty"),
        (b"<!DOCTYPE html>", "does not start as an ONNX, ORT or TFLite model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_model(content, message, tmp_path):
    path = tmp_path / "model.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(opscope.OpscopeError, match=f"model.onnx.*{message}"):
        opscope.Session(path)


def test_a_folder_is_no_model(tmp_path):
    with pytest.raises(opscope.OpscopeError, match="Is a directory"):
        opscope.Session(tmp_path)


@pytest.mark.parametrize("kept", [0.1, 0.5])
@pytest.mark.needs("plain_loading")
def test_a_model_that_is_cut_off(backend, kept, tmp_path):
    content = backend.models.chain()
    path = tmp_path / f"cut{backend.suffix}"
    path.write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(opscope.OpscopeError, match=f"(?s){backend.name} cannot load .*cut.*whole"):
        backend.open(path)


@pytest.mark.needs("plain_loading")
def test_the_other_backend_is_refused_by_name(backend):
    other = next(name for name, each in BACKENDS.items() if each.suffix != backend.suffix)
    with pytest.raises(
        opscope.OpscopeError, match=f"{other} cannot load .* use .*'{backend.name}'"
    ):
        opscope.Session(backend.models.chain(), backend=other)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "torch"}, "no backend 'torch': choose from 'onnxruntime', 'tflite'"),
        ({"options": {"speed": 1}}, "has no option 'speed': its options are '"),
        ({"options": ["providers"]}, "options must be a mapping"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"threads": True}, "threads must be a whole number"),
        ({"recording": {"name": "a"}}, "must be an opscope.Recording"),
    ],
)
def test_bad_arguments(backend, arguments, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        backend.open(backend.models.chain(), **arguments)


def test_a_model_must_be_a_path_or_bytes():
    with pytest.raises(opscope.OpscopeError, match="a path or bytes, not int"):
        opscope.Session(3)


@pytest.mark.needs("plain_loading")
def test_a_runtime_that_is_not_installed(backend, tmp_path):
    (tmp_path / "model").write_bytes(backend.models.chain())
    program = """
        import sys
        sys.modules.update(dict.fromkeys(sys.argv[3:]))
        import opscope
        try:
            opscope.Session(sys.argv[1], backend=sys.argv[2] or None)
        except opscope.OpscopeError as error:
            print(error)
    """
    named = backend.arguments.get("backend", "")
    output = run_python(program, tmp_path / "model", named, *backend.packages).stdout
    assert f"pip install 'opscope[{backend.name}]'" in output


def test_importing_opscope_imports_no_runtime():
    output = run_python("import opscope, sys; print(*sys.modules)").stdout.split()
    assert "opscope" in output
    assert not {name for backend in BACKENDS.values() for name in backend.packages} & set(output)


def test_an_option_of_the_wrong_kind_is_named_and_the_model_is_not_blamed(backend):
    wrong = {
        "onnxruntime": [("providers", "CPUExecutionProvider")],
        "tflite": [("delegates", 3), ("delegates", ["libedgetpu.so.1"]), ("op_resolver", "AUTO")],
        "tflite-micro": [("arena_size", "64k")],
        "tensorrt": [("device", "cuda:0")],
    }
    for key, value in wrong[backend.name]:
        with pytest.raises(ValueError, match=f"^{key} must be"):
            backend.open(backend.models.chain(), options={key: value})


def test_onnxruntime_is_not_given_the_byte_strings_that_it_would_misread():
    session = installed(ONNX).session("strings")
    with pytest.raises(ValueError, match="must hold str, not bytes"):
        session.run(np.array([b"a", b"b"]))
    assert session.run(np.array(["a", "b"]))["picked"].tolist() == ["a"]
