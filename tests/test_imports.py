"""Imports go one way, as docs/architecture.md describes, and packages keep their privates."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from typing import get_args

import pytest

from opscope._backends.modules import Job
from opscope._descriptors import BACKENDS
from opscope._export.formats import FORMATS
from tests.support import ROOT

SOURCE, NATIVE = ROOT / "src", ROOT / "native"

# Every package may import these, and they import only each other.
COMMON = {"_arguments", "_descriptors", "_errors", "_interruptions", "_log", "_version", "_words"}
COMMON |= {"_tracing_switch"}
# The entry points. They may import anything.
TOP = {"__init__", "__main__", "_bootstrap", "_cli", "_patch", "_session"}
TOP |= {"_pyinstaller", "onnxruntime", "prometheus", "tflite"}
TOP |= {"_auto_instrumentation", "opentelemetry"}
# What each of the other packages may import.
MAY_IMPORT = {
    "_formats": "",
    "_native": "",
    "_profile": "",
    "_inputs": "_profile",
    "_work": "_profile",
    "_analysis": "_profile",
    "_storage": "_profile",
    "_metrics": "_profile",
    "_importers": "_profile _work _storage",
    "_tracing": "_native _profile",
    "_block": "_native _profile _work",
    "_saves": "_profile _storage",
    "_folder": "_native _profile _storage _block _saves",
    "_gathering": "_profile _storage _importers _saves _folder",
    "_text": "_profile _analysis",
    "_export": "_profile _analysis _storage _text",
    "_report": "_profile _analysis _storage _text",
    "_ship": "_native _profile _analysis _storage _block _folder _text",
    "_loading": "_profile _saves _folder _importers _gathering",
    "_api": "_profile _analysis _storage _text _export _report _loading",
    "_capture": "_native _profile _block _api",
    "_backends": "_native _profile _inputs _storage _importers _api _capture",
}
RUNTIMES = re.compile(r"(onnx|ai_edge_litert|tflite|tensorflow|tensorrt|cuda)")

HOOK = {"recorder", "memory"}
NATIVE_BEHIND = {"recorder": set(), "memory": set(), "reader": {"recorder"}}
NATIVE_BEHIND["folder"] = {"recorder", "reader"}
NATIVE_BEHIND["onnxruntime"] = NATIVE_BEHIND["tflite"] = {*HOOK, "reader"}  # For their canaries.
NATIVE_BEHIND["facts"] = {"recorder"}
# The C parts of the embedded recorder include only the plain C headers of its C++ half.
NATIVE_BEHIND["checker"] = {"embedded"}
NATIVE_BEHIND["preload"] = {"embedded", "tflite"}  # The scan for XNNPACK is plain C too.
NATIVE_BEHIND["embedded"] = {*HOOK, "facts", "folder", "onnxruntime", "preload", "reader", "tflite"}

TREES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted([*SOURCE.glob("opscope/**/*.py"), *SOURCE.glob("opscope/*.pyi")])
}
# The modules that are imported by a name from a table.
BY_NAME = {
    "opscope._export.formats": [f"opscope._export.{name.replace('-', '_')}" for name in FORMATS],
    "opscope._backends.modules": [
        f"opscope._backends.{name.replace('-', '_')}.{job}"
        for name in BACKENDS
        for job in get_args(Job)
    ],
}


def package_of(module):
    return module.split(".")[1]


def module_named(name):
    """The module that an imported name is, or is in."""
    found = (each for each in (name, f"{name}.__init__") if each in TREES)
    return next(found, None) or module_named(name.rpartition(".")[0])


def imported_names(module, tree):
    """All of them, also those that are imported inside a function or only for type checking."""
    yield from BY_NAME.get(module, ())
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(source, aliases, level):
                start = [*(module.split(".")[:-level] if level else []), *filter(None, [source])]
                yield from (".".join([*start, alias.name]) for alias in aliases)
            case ast.Call(
                ast.Attribute(attr="import_module") | ast.Name("imported"), [ast.Constant(name)]
            ):
                yield name


def our_imports(module, tree):
    return [name for name in imported_names(module, tree) if name.split(".")[0] == "opscope"]


def forbidden_imports(module, tree):
    package = package_of(module)
    if package in TOP:
        return []
    allowed = {package, *COMMON, *MAY_IMPORT.get(package, "").split()}
    found = [n for n in our_imports(module, tree) if package_of(module_named(n)) not in allowed]
    if package != "_backends":
        found += filter(RUNTIMES.match, imported_names(module, tree))
    return [f"{module} imports {name}" for name in found]


def import_cycle(trees):
    graph = {name: set(map(module_named, our_imports(name, tree))) for name, tree in trees.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def defined_names(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def used_members(module, tree):
    yield from (n.rpartition(".")[2] for n in our_imports(module, tree) if n not in TREES)
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.keyword(str(name)):
                yield name
            case ast.Call(ast.Name("getattr" | "setattr"), [_, ast.Constant(name), *_]):
                yield name


# By a private name, the packages that define it. Those of the runtimes are not here.
OWNERS = {}
for _module, _tree in TREES.items():
    for _name in filter(is_private, defined_names(_tree)):
        OWNERS.setdefault(_name, set()).add(package_of(_module))


def foreign_privates(module, tree):
    package = package_of(module)
    foreign = (
        name for name in used_members(module, tree) if package not in OWNERS.get(name, {package})
    )
    return [f"{module} uses {name} of {OWNERS[name]}" for name in foreign]


def test_every_package_has_its_place_and_the_places_form_no_cycle():
    assert set(map(package_of, TREES)) == {*COMMON, *TOP, *MAY_IMPORT}
    earlier = set()
    for package, allowed in MAY_IMPORT.items():
        assert set(allowed.split()) <= earlier, package
        earlier.add(package)


@pytest.mark.parametrize("faults", [forbidden_imports, foreign_privates])
def test_no_module_reaches_where_it_may_not(faults):
    assert [fault for module, tree in TREES.items() for fault in faults(module, tree)] == []


def test_no_modules_import_each_other_in_a_cycle():
    assert import_cycle(TREES) is None


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("opscope._backends.tflite.backend", "from opscope._text.summary import summary"),
        ("opscope._capture.capture", "from opscope._storage import json_writer"),
        ("opscope._analysis.totals", "def f():\n import opscope._backends.survey"),
        ("opscope._analysis.totals", "from .._text import summary"),
        ("opscope._profile.data", "def f():\n from opscope._text.summary import summary"),
        ("opscope._profile.data", "def f():\n from opscope import _native"),
        ("opscope._text.summary", "from opscope import Profile"),
        ("opscope._text.summary", "importlib.import_module('onnxruntime')"),
        ("opscope._words", "from opscope._profile.stats import Stats"),
        ("opscope._anything_new", "from opscope._capture.settings import Recording"),
    ],
)
def test_a_forbidden_import_is_found(module, code):
    assert len(forbidden_imports(module, ast.parse(code))) == 1


@pytest.mark.parametrize(
    "code",
    [
        "from opscope._profile.data import ProfileData",
        "def f():\n from opscope._profile import data",
        "if TYPE_CHECKING:\n import opscope._profile.data",
        "importlib.import_module('opscope._profile.data')",
    ],
)
def test_a_cycle_is_found(code):
    cycle = import_cycle(TREES | {"opscope._profile.stats": ast.parse(code)})
    assert {"opscope._profile.stats", "opscope._profile.data"} <= set(cycle)


@pytest.mark.parametrize(
    "code",
    [
        "run._novelty",
        "profile._data",
        "Stats(_median_ns=1)",
        "getattr(stats, '_bucket_counts')",
        "from opscope._profile.stats import _used_buckets",
    ],
)
def test_the_use_of_another_packages_private_member_is_found(code):
    assert len(foreign_privates("opscope._text.summary", ast.parse(code))) == 1


def test_no_native_file_includes_forwards_or_knows_python():
    paths = sorted(NATIVE.glob("*/*"))
    assert paths
    for path in paths:
        folder, code = path.parent.name, path.read_text(encoding="utf-8")
        included = set(re.findall(r'^#include "(\w+)/', code, re.MULTILINE))
        assert included <= {folder, *NATIVE_BEHIND.get(folder, HOOK)}, path
        assert "Python.h" not in code, path
