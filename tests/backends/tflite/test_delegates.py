"""The application's own delegates."""

import gc
import weakref

import numpy as np
import pytest

import opscope
from tests.backends.tflite.helpers import (
    PARTITION,
    ROW,
    bits,
    dropin_of,
    infer,
    outcome,
    session_of,
    stock,
    stock_of,
    table,
)
from tests.models import tflite_models as models
from tests.models.delegates import KERNEL_NAME, DelegateLibrary, options
from tests.support import assert_sound

KINDS = {
    "static": options(),
    "classic": options(dynamic_tensors=True),
    "external": options(kernel="external"),
    "external_with_data": options(kernel="external_with_data"),
    "opaque": options(kernel="external", opaque=True),
    "opaque_with_data": options(kernel="external_with_data", opaque=True, dynamic_tensors=True),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return DelegateLibrary(tmp_path_factory.mktemp("delegate"))


@pytest.mark.parametrize("through", ["dropin", "session"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_delegate_is_one_operator(kind, through, level, library):
    if "with_data" in kind and stock.__name__.startswith("tflite_runtime"):
        pytest.skip("tflite-runtime has no such kernels")
    batches = [np.tile(ROW, (rows, 1)) for rows in (1, 1, 3, 2)]
    theirs = [[stock.load_delegate(library.path, KINDS[kind])] for _ in range(2)]

    library.reset()
    reference = stock_of(models.chain(), experimental_delegates=theirs[0])
    expected = [bits(infer(reference, x)) for x in batches]
    assert library.invocations() == 4

    library.reset()
    if through == "dropin":
        recorded = dropin_of(models.chain(), level, experimental_delegates=theirs[1])
        assert [bits(infer(recorded, x)) for x in batches] == expected
    else:
        recorded = session_of(models.chain(), level, options={"delegates": theirs[1]})
        assert [bits(recorded.run(x).values()) for x in batches] == expected
    assert (library.invocations(), library.saw_profiler()) == (4, False)
    assert len(theirs[1]) == 1

    profile = recorded.profile()
    assert table(profile) == [
        (f"{KERNEL_NAME}_3", KERNEL_NAME, 3, None, KERNEL_NAME),
        (f"{PARTITION}_4", PARTITION, 4, None, "XNNPACK"),
        ("y", "MUL", 2, f"{PARTITION}_4", "XNNPACK"),
    ]
    assert profile.operators[0].sources == ("first", "second")
    assert [op.time.count for op in profile.operators] == [4, 4, 4]
    assert [op.output_bytes for op in profile.operators] == [16, 16, 16]
    assert_sound(profile)


def test_a_delegate_that_fails(level, library):
    theirs = [stock.load_delegate(library.path, options(fail_prepare=True))]
    expected = outcome(stock_of, models.chain(), experimental_delegates=theirs)
    assert "told to fail" in expected[1]
    assert outcome(dropin_of, models.chain(), level, experimental_delegates=theirs) == expected
    with pytest.raises(opscope.OpscopeError, match="told to fail"):
        session_of(models.chain(), level, options={"delegates": theirs})


def test_a_sessions_delegates_live_as_long_as_their_kernels(library):
    delegate = stock.load_delegate(library.path, options())
    session = session_of(models.chain(), options={"delegates": [delegate]})
    held = gc.get_referents(session._reset_state.__self__)
    wrapper = next(part.wrapper for part in held if hasattr(part, "wrapper"))
    alive = weakref.ref(delegate)
    del delegate, held
    session.close()
    gc.collect()
    assert alive() is not None
    del wrapper
    assert alive() is None


def test_a_delegate_that_takes_no_node_is_named(library):
    def summary(model):
        delegates = [stock.load_delegate(library.path, options())]
        session = opscope.Session(model, options={"delegates": delegates})
        return " ".join(session.profile().summary(brief=True).split())

    assert "libtest_delegate.so was asked for, but took no node" in summary(models.lookup())
    assert "was asked for" not in summary(models.chain())


@pytest.mark.parametrize(("kind", "extra"), [("static", 2), ("classic", 0)])
def test_how_often_a_delegates_kernel_is_prepared(kind, extra, library):
    """docs/accelerators.md gives these numbers."""
    counts = []
    for make in (stock_of, lambda model, **given: dropin_of(model, "native", **given)):
        library.reset()
        delegates = [stock.load_delegate(library.path, KINDS[kind])]
        infer(make(models.chain(), experimental_delegates=delegates), ROW)
        counts.append(library.preparations())
    assert counts[0] > 0 and counts[1] - counts[0] == extra
