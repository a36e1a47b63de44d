import os
import threading
import types

import numpy as np
import pytest

import opscope
from tests.backends_under_test import X, Y

A = np.arange(6, dtype=np.float32).reshape(2, 3)


def assert_identical(found, expected):
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_describes_inputs_and_outputs(backend):
    session = backend.session()
    shape = (None if backend.has("resizing") else 1, 4)
    assert session.inputs == (opscope.TensorSpec("x", np.dtype("float32"), shape, None),)
    assert session.outputs == (opscope.TensorSpec("y", np.dtype("float32"), shape, None),)


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
@pytest.mark.needs("own_format")
def test_tells_the_backend_from_the_content(backend, form, tmp_path):
    path = tmp_path / "módel 卷.bin"
    path.write_bytes(backend.models.chain())
    with opscope.Session(form(path)) as session:
        assert session.profile().backend == backend.name
        assert_identical(session.run({"x": X})["y"], Y)


def test_takes_a_bare_array_for_one_input(backend):
    assert_identical(backend.session().run(X)["y"], Y)


def test_takes_any_mapping(backend):
    inputs = types.MappingProxyType({"x": X})
    np.testing.assert_array_equal(backend.session().run(inputs)["y"], Y)


@pytest.mark.needs("resizing")
def test_a_free_dimension_may_vary_from_run_to_run(backend):
    session = backend.session()
    for rows in (1, 7, 2, 2, 300, 1):
        outputs = session.run(np.repeat(X, rows, 0))
        assert_identical(outputs["y"], np.repeat(Y, rows, 0))


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, 1)[:, ::2],
        lambda a: np.broadcast_to(a, a.shape),
    ],
)
def test_takes_arrays_however_they_lie_in_memory(backend, arrange):
    outputs = backend.session("two_inputs").run({"b": arrange(A + 1), "a": arrange(A)})
    np.testing.assert_array_equal(outputs["product"], A * (A + 1))


def test_gives_only_the_outputs_asked_for(backend):
    session = backend.session("two_inputs")
    assert list(session.run({"a": A, "b": A})) == ["sum", "product"]
    assert list(session.run({"a": A, "b": A}, outputs=["product", "sum"])) == ["product", "sum"]
    (name, value), *others = session.run({"a": A, "b": A}, outputs="product").items()
    assert (name, value.tolist(), others) == ("product", (A * A).tolist(), [])


def test_outputs_are_the_callers_own(backend):
    session = backend.session()
    first = session.run(X)["y"]
    second = session.run(2 * X)["y"]
    second[:] = 0
    session.close()
    np.testing.assert_array_equal(first, Y)


@pytest.mark.parametrize("scalar", [np.float32(2), np.array(2, np.float32)])
def test_scalars_go_in_and_come_out_as_arrays(backend, scalar):
    y = backend.session("scalar").run(scalar)["y"]
    assert (type(y), y.shape, y.dtype, y) == (np.ndarray, (), np.float32, -2)


@pytest.mark.parametrize("dtype", [object, str])
@pytest.mark.needs("strings")
def test_strings(backend, dtype):
    session = backend.session("strings")
    assert session.inputs[0].dtype == object
    (picked,) = session.run(np.array(["one", "three"], dtype))["picked"]
    assert picked in ("one", b"one")  # Each runtime's own type.


def test_reset_state_keeps_answers_and_the_recording(backend):
    session = backend.session()
    session.run(X)
    session.reset_state()
    np.testing.assert_array_equal(session.run(X)["y"], Y)
    assert session.profile().latency.count == 2


def test_a_closed_session_runs_nothing_but_keeps_its_profile(backend):
    with backend.session() as session:
        session.run(X)
    session.close()
    for use in (lambda: session.run(X), session.reset_state):
        with pytest.raises(opscope.OpscopeError, match="closed"):
            use()
    assert session.profile().latency.count == 1


def test_a_model_from_a_named_pipe(backend, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_bytes, args=[backend.models.chain()])
    writer.start()
    session = backend.open(path)
    writer.join()
    assert session.run(X)["y"].tolist() == Y.tolist()
    assert session.profile().model.fingerprint == backend.session().profile().model.fingerprint
