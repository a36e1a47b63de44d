"""Our calls against the real Python bindings of TensorRT 10 and 11, which `make test` installs.

TensorRT's libraries are not on PyPI. Empty ones let the bindings be imported. Their classes,
enumerations and signatures are then real, and the stand-in does the work.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from opscope._backends import tensorrt
from tests.support import ROOT, run_python

pytest.importorskip("tests.backends.tensorrt.stand_in")

SOURCE = "".join(path.read_text() for path in Path(tensorrt.__file__).parent.glob("*.py"))
FUNCTIONS = """
    createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL
    createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry
    getNvOnnxParserVersion getPluginRegistry initLibNvInferPlugins
"""
# The variables of the code that builds and loads engines, which the stand-in does not run.
CLASSES = {
    "builder": "Builder",
    "config": "IBuilderConfig",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "_runtime": "Runtime",
}
ONLY_IN_RTX = {
    "ComputeCapability",
    "ComputeCapability.CURRENT",
    "IBuilderConfig.num_compute_capabilities",
    "IBuilderConfig.set_compute_capability",
}


@pytest.fixture(params=[10, 11], scope="module")
def variables(request, tmp_path_factory):
    """The environment in which `import tensorrt` gives those bindings."""
    bindings = ROOT / "build" / f"tensorrt-{request.param}"
    if not bindings.is_dir():
        pytest.skip(f"needs the bindings of TensorRT {request.param}; `make test` installs them")
    folder = tmp_path_factory.mktemp("tensorrt")
    (folder / "tensorrt.py").write_text(
        "from tensorrt_bindings import *\nfrom tensorrt_bindings import __version__\n"
    )
    code = "".join(f'extern "C" void* {name}() {{ return 0; }}\n' for name in FUNCTIONS.split())
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        library = folder / f"lib{name}.so.{request.param}"
        command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(command, input=code, text=True, check=True)
    return {
        "PYTHONPATH": os.pathsep.join(map(str, (folder, bindings, ROOT))),
        "LD_LIBRARY_PATH": str(folder),
        "STAND_IN_BINDINGS": "tensorrt",
    }


def test_every_name_that_building_uses_exists(variables):
    names = set(re.findall(r"\b_?trt\.((?!__)\w+(?:\.[A-Z]\w+)?)", SOURCE))
    for variable, kind in CLASSES.items():
        names |= {
            f"{kind}.{name}" for name in re.findall(rf"(?<![\w`]){variable}\.(\w+) ?[(=]", SOURCE)
        }
    assert {"Builder.build_serialized_network", "Runtime.deserialize_cuda_engine"} <= names
    program = """
        import operator, sys, tensorrt
        for name in sys.argv[1:]:
            try:
                operator.attrgetter(name)(tensorrt)
            except AttributeError:
                print(name)
    """
    assert set(run_python(program, *names, env=variables).stdout.split()) == ONLY_IN_RTX


def test_the_stand_in_has_their_signatures_and_runs_on_their_classes(variables, tmp_path):
    files = [Path(__file__).with_name(name) for name in ("test_stand_in.py", "test_on_stand_in.py")]
    chosen = "test_stand_in.py or disagree or hold_shapes or each_failed_call"
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", "-k", chosen, *files]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    assert "skipped" not in done.stdout
