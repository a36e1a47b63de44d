"""`opscope.tag` reaches the runs that a Python program makes through ONNX Runtime's C API."""

import sys

import pytest

import opscope
from tests.embedded.onnxruntime_host import installed_library
from tests.models import onnx_models
from tests.support import ROOT

PROGRAM = """
import asyncio, contextvars, ctypes, sys, threading
import opscope
from tests.embedded.ctypes_host import load_model

run = load_model(sys.argv[1], sys.argv[2], getattr(ctypes, sys.argv[3]))

async def child():
    run()

async def request(name):
    with opscope.tag(name):
        await asyncio.sleep(0)
        run()
        await asyncio.sleep(0)
        await asyncio.create_task(child())

async def serve():
    await asyncio.gather(request("one"), request("two"))
    with opscope.tag("pool"):
        await asyncio.to_thread(run)

run()
with opscope.tag("outer"):
    with opscope.tag("é" * 40):
        run()
    # So many variables make a deep tree.
    others = [contextvars.ContextVar(str(n)) for n in range(500)]
    for other in others:
        other.set(b"not a tag")
    run()
    thread = threading.Thread(target=contextvars.Context().run, args=(run,))
    thread.start()
    thread.join()
    ctypes.CDLL(None).opscope_tag(b"from C")
    run()
    ctypes.CDLL(None).opscope_tag(None)
run()
asyncio.run(serve())
"""


@pytest.mark.parametrize("calling", ["CFUNCTYPE", "PYFUNCTYPE"], ids=["without GIL", "with GIL"])
def test_each_run_has_the_tag_of_its_thread_or_task(calling, preloaded, folder, tmp_path):
    runtime = installed_library() or pytest.skip("the installed onnxruntime has no C library")
    (model := tmp_path / "scalar.onnx").write_bytes(onnx_models.scalar())
    preloaded(sys.executable, "-c", PROGRAM, runtime, model, calling, PYTHONPATH=ROOT)
    assert [run.tag for run in opscope.load(folder).runs] == [
        *(None, "é" * 32, "outer", None, "from C", None),
        *("one", "two", "one", "two", "pool"),
    ]
