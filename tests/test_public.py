"""What is public stays for good. A line may be added to public.txt, and none may change or go."""

import argparse
import dataclasses
import inspect
import pkgutil
import re
from itertools import chain
from pathlib import Path

import pytest

import opscope
from opscope._capture.capture import RecorderControls
from opscope._cli.main import _parser
from tests.profiles import loop_profile

LISTED = Path(__file__).with_name("public.txt")


def signature(function):
    """Without annotations, whose text depends on the versions of Python and numpy."""
    found = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def members(name, kind):
    """Those that are ours, and not a runtime's or Python's."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("opscope")]
    names = {member for base in ours for member in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    for member in sorted(each for each in names if not each.startswith("_")):
        value = getattr(kind, member, None)
        yield f"{name}.{member}{signature(value) if inspect.isroutine(value) else ''}"


def names():
    import opscope.opentelemetry
    import opscope.prometheus
    import opscope.tflite

    modules = [each.name for each in pkgutil.iter_modules(opscope.__path__)]
    # pkgutil takes the embedded recorder's libraries for modules.
    yield from (f"module {name}" for name in modules if not name.startswith(("_", "libopscope_")))
    values = {name: getattr(opscope, name) for name in opscope.__all__}
    values["prometheus.Collector"] = opscope.prometheus.Collector
    yield f"tflite.{opscope.tflite.CompiledModel.__name__}"  # Its methods are the runtime's.
    for name in opscope.opentelemetry.__all__:
        values[f"opentelemetry.{name}"] = getattr(opscope.opentelemetry, name)
    made_by_users = ("Recording", "Session", "prometheus.Collector")
    for name, value in values.items():
        is_class = inspect.isclass(value) and name != "tag"
        yield name + ("" if is_class and name not in made_by_users else signature(value))
        yield from members(name, value) if is_class else ()
    yield from members("Session.recorder", RecorderControls)
    yield from members("Diff.rows[]", type(opscope.diff(*[loop_profile()] * 2).rows[0]))


def commands(parser, line="opscope"):
    yield line
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for verb, subparser in action.choices.items():
                yield from commands(subparser, f"{line} {verb}")
        elif not action.option_strings:
            yield f"{line} {action.metavar or action.dest}" + f" ({action.nargs})" * bool(
                action.nargs
            )
        elif action.dest != "help":
            values = action.choices or ["" if action.nargs == 0 else "VALUE"]
            yield from (
                f"{line} {flag} {v}".strip() for flag in action.option_strings for v in values
            )


def earlier_forms(line):
    """A function may gain optional parameters at its end. Its line without them stays listed."""
    while (shorter := re.sub(r"(, )?\w+=\w+\)$", ")", line)) != line:
        yield (line := shorter)


def test_the_names_signatures_commands_and_flags_are_those_listed():
    pytest.importorskip("prometheus_client")
    pytest.importorskip("opentelemetry.trace")
    pytest.importorskip("ai_edge_litert.compiled_model")
    found, listed = {*names(), *commands(_parser())}, set(LISTED.read_text().splitlines())
    assert not listed - found - {*chain(*map(earlier_forms, found))}, "users rely on these"
    assert not found - listed, f"if these are meant to stay for good, add them to {LISTED.name}"


def test_the_package_shows_no_other_name():
    shown = {name for name in vars(opscope) if not name.startswith("_")}
    assert shown - {"onnxruntime", "opentelemetry", "tflite", "prometheus"} == set(opscope.__all__)


@pytest.mark.parametrize(
    ("module", "name"),
    [("onnxruntime", "InferenceSession"), ("tflite", "Interpreter"), ("prometheus", "Collector")],
)
def test_a_public_module_defines_only_its_class(module, name):
    defined = vars(pytest.importorskip(f"opscope.{module}", exc_type=ImportError))
    # CompiledModel is defined at its first use.
    assert {each for each in defined if not each.startswith("_")} - {"CompiledModel"} == {name}


@pytest.mark.parametrize("name", ["onnxruntime.InferenceSession", "tflite.Interpreter"])
def test_a_drop_in_class_adds_only_its_three_names(name):
    module, _, attribute = name.partition(".")
    ours = getattr(pytest.importorskip(f"opscope.{module}", exc_type=ImportError), attribute)
    stock = next(base for base in ours.__mro__ if not base.__module__.startswith("opscope"))
    added = {each for each in set(dir(ours)) - set(dir(stock)) if not each.startswith("_")}
    assert added == {"profile", "recorder"}
    assert signature(ours.profile) == "(since=None)"
    assert inspect.signature(ours.__init__).parameters["recording"].default is None
