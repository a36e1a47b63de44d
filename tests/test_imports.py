"""Imports follow the arrows of docs/architecture.md backwards, and never forwards."""

import ast
import re

import pytest

from tests.support import ROOT

SOURCE, NATIVE = ROOT / "src", ROOT / "native"

# A module belongs to the part that has the longest start of its name. One that is not named here
# is output, which may know nothing of recording.
PARTS = {
    "common": "_arguments _errors _version _words",
    "binding": "_native",
    "profile": "_profile",
    "analysis": "_analysis",
    "snapshot": "_block",
    # An archive is a saved profile, so the folder needs this much of the formats.
    "saved file": "_storage",
    "folder": "_folder",
    "loading": "_loading",
    "capture": "_capture",
    "backends": "_backends _inputs",
    "front": "__init__ __main__ _bootstrap _cli _patch _session onnxruntime prometheus tflite",
}
# What each may import, besides itself and what is common.
BEHIND = {
    "common": set(),
    "binding": set(),
    "profile": set(),
    "analysis": {"profile"},
    "saved file": {"profile"},
    "output": {"profile", "analysis", "saved file"},
    "snapshot": {"binding", "profile"},
    "folder": {"binding", "profile", "snapshot", "saved file"},
    "loading": {"profile", "saved file", "folder", "output"},
    "capture": {"binding", "profile", "snapshot", "folder"},
    "backends": {"binding", "profile", "snapshot", "capture"},
    "front": {*PARTS, "output"},
}
# Profile's methods are the way in to its forms, which they import only when they are called.
WHEN_CALLED = {"profile": {"analysis", "saved file", "output"}}
RUNTIMES = re.compile(r"(onnx|ai_edge_litert|tflite|tensorflow|tensorrt|cuda)")

HOOK = {"recorder", "memory"}
NATIVE_BEHIND = {"recorder": set(), "memory": set(), "reader": {"recorder"}}


def part_of(module):
    name = module.removeprefix("opscope.") + "."
    owners = {start: part for part, starts in PARTS.items() for start in starts.split()}
    starts = [start for start in owners if name.startswith(start + ".")]
    return owners[max(starts, key=len)] if starts else "output"


def module_named(name):
    """The module that an imported name is, or is in."""
    path = SOURCE.joinpath(*name.split("."))
    if path.is_dir():
        return f"{name}.__init__"
    if path.with_suffix(".py").exists() or path.with_suffix(".pyi").exists():
        return name
    return module_named(name.rpartition(".")[0])


def imports(node, module, is_deferred=False):
    """Each name that is imported under `node`, and whether that is put off until it is needed."""
    match node:
        case ast.Import(aliases):
            yield from ((alias.name, is_deferred) for alias in aliases)
        case ast.ImportFrom(source, aliases, level):
            start = [*(module.split(".")[:-level] if level else []), *filter(None, [source])]
            yield from ((".".join([*start, alias.name]), is_deferred) for alias in aliases)
        case ast.Call(ast.Attribute(attr="import_module"), [ast.Constant(name)]):
            yield name, is_deferred
        case ast.FunctionDef() | ast.If(test=ast.Name("TYPE_CHECKING")):
            is_deferred = True
    for child in ast.iter_child_nodes(node):
        yield from imports(child, module, is_deferred)


def forward_imports(module, code):
    part, found = part_of(module), []
    for name, is_deferred in imports(ast.parse(code), module):
        allowed = {part, "common", *BEHIND[part]}
        if is_deferred:
            allowed |= WHEN_CALLED.get(part, set())
        if name.partition(".")[0] == "opscope":
            if (other := part_of(module_named(name))) not in allowed:
                found.append(f"{module} ({part}) imports {name} ({other})")
        elif RUNTIMES.match(name) and part not in ("backends", "front"):
            found.append(f"{module} ({part}) imports {name} (a runtime)")
    return found


def test_no_module_imports_forwards():
    paths = sorted(SOURCE.glob("opscope/**/*.py"))
    modules = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in paths}
    assert {part_of(module) for module in modules} == set(BEHIND) - {"binding"}
    found = [forward_imports(name, path.read_bytes()) for name, path in modules.items()]
    assert [line for lines in found for line in lines] == []


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("opscope._backends.tflite.backend", "from opscope._text.summary import summary"),
        ("opscope._backends.tflite.backend", "from opscope._storage import json_writer"),
        ("opscope._analysis.totals", "def f():\n import opscope._backends.survey"),
        ("opscope._analysis.totals", "from .._formats import summary"),
        ("opscope._profile.data", "from opscope._text.summary import summary"),
        ("opscope._profile.data", "def f():\n from opscope import _native"),
        ("opscope._text.summary", "from opscope import Profile"),
        ("opscope._text.summary", "importlib.import_module('onnxruntime')"),
        ("opscope._anything_new", "from opscope._capture.settings import Recording"),
    ],
)
def test_a_forward_import_is_found(module, code):
    assert len(forward_imports(module, code)) == 1


def test_no_native_file_includes_forwards_or_knows_python():
    paths = sorted(NATIVE.glob("*/*"))
    assert paths
    for path in paths:
        folder, code = path.parent.name, path.read_text(encoding="utf-8")
        included = set(re.findall(r'^#include "(\w+)/', code, re.MULTILINE))
        assert included <= {folder, *NATIVE_BEHIND.get(folder, HOOK)}, path
        assert "Python.h" not in code, path
