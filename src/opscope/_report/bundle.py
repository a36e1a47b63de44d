"""Joins the page's JavaScript modules into one script, in which each keeps its own scope.

A browser loads real modules only by URL, and the page must be one file that fetches nothing. So
each module becomes a function that is called once, and that returns what the module exports.
"""

import re
from collections.abc import Mapping
from graphlib import TopologicalSorter

# The only forms of import and export that a module may use. `deno fmt` puts them at the start of a
# line.
_IMPORT = re.compile(
    r'^import (\{\s*\w+(?:,\s*\w+)*,?\s*\}) from "\./([\w-]+)\.js";$', re.MULTILINE
)
_EXPORT = re.compile(r"^export (?=(?:const|class|function|async function) (\w+))", re.MULTILINE)
_OTHER_FORM = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


def bundle(modules: Mapping[str, str]) -> str:
    """Return one script that has the modules in dependency order.

    `modules` maps each file's name, without `.js`, to its code.
    """
    imports = {
        name: [found[2] for found in _IMPORT.finditer(modules[name])] for name in sorted(modules)
    }
    order = TopologicalSorter(imports).static_order()
    return "\n".join(_wrapped(name, modules[name]) for name in order)


def _wrapped(name: str, code: str) -> str:
    exports = ", ".join(_EXPORT.findall(code))
    body = _IMPORT.sub(lambda found: f"const {found[1]} = {_variable(found[2])};", code)
    body = _EXPORT.sub("", body)
    if other := _OTHER_FORM.search(body):
        raise ValueError(f"{name}.js uses a form that cannot be bundled: {other[0]}")
    return f"const {_variable(name)} = (() => {{\n{body}return {{ {exports} }};\n}})();"


def _variable(module: str) -> str:
    return "module$" + module.replace("-", "_")
