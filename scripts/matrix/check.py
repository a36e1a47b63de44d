"""Runs one row: proves each runtime's level, and then runs the tests."""

import json
import re
import tempfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

from .environment import Environment, host_versions, prepare
from .rows import Row
from .shell import WORK, RowError, run

_OPERATORS = ["first", "second", "y"]  # Of the probe's model, after any partition that holds them.
# qemu itself keeps 24 bytes for every page that was ever mapped, which is 80 KiB for each block.
_SPOILED_BY_QEMU = "test_two_thousand_sessions_grow_memory_no_more_than_stock"
_WITHOUT_NETWORK = ("unshare", "--map-root-user", "--net")


@dataclass(frozen=True)
class Found:
    """What probe.py prints."""

    runtime: str
    build: str
    level: str
    reason: str
    operators: list[str]
    python: str
    numpy: str
    machine: str
    jemalloc: bool


@dataclass
class Result:
    row: Row
    found: list[Found] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)  # Each with its version.
    embedded: list[str] = field(default_factory=list)  # The hosts' runtimes, each with its level.
    tests: str = "tests not run"
    failure: str | None = None


def check(row: Row, *, quick: bool) -> Result:
    result = Result(row)
    try:
        environment = prepare(row)
        result.hosts = host_versions(row, environment)
        for backend in row.backends:
            result.found.append(_probe(environment, backend))
        for found in result.found:
            _require_level(row, found)
        if not quick:
            result.tests, result.embedded = _test(row, environment)
    except RowError as error:
        result.failure = str(error)
    return result


def _probe(environment: Environment, backend: str) -> Found:
    with tempfile.TemporaryDirectory() as cache:  # No earlier self-check's verdict counts.
        command = (environment.python, "-m", "scripts.matrix.probe", backend)
        variables = environment.variables | {"XDG_CACHE_HOME": cache}
        output = run(f"recording on {backend}", *command, env=variables)
    return Found(**json.loads(output.splitlines()[-1]))


def _require_level(row: Row, found: Found) -> None:
    if found.level != row.level:
        raise RowError(f"{found.runtime} is at level {found.level}: {found.reason}")
    if found.operators[-len(_OPERATORS) :] != (_OPERATORS if row.hooks else []):
        raise RowError(f"{found.runtime} recorded the operators {found.operators}")
    if row.jemalloc and not found.jemalloc:
        raise RowError("jemalloc was not loaded")


def _test(row: Row, environment: Environment) -> tuple[str, list[str]]:
    """Return how many tests passed, and the runtimes that they noted (tests/hosts/conftest.py)."""
    report = WORK / "reports" / f"{row.name}.xml"
    options = ["--quiet", "--tb=short", "-rfE", f"--junit-xml={report}", "-ojunit_family=xunit1"]
    if row.emulated:
        options += ["-k", f"not {_SPOILED_BY_QEMU}"]
    pytest = (environment.python, "-m", "pytest")
    wrapper = _WITHOUT_NETWORK if row.hosts else ()
    run("pytest", *wrapper, *pytest, *options, *row.tests, env=environment.variables)

    cases = list(ElementTree.parse(report).iter("testcase"))
    passed = [case for case in cases if case.find("skipped") is None]
    # Tests skip a runtime that they cannot import, and that must not look like success.
    names = [f"{case.get('classname')} {case.get('name')}".replace("_", "-") for case in passed]
    for backend in row.backends:
        if not any(re.search(f"{backend}(?!-micro)", name) for name in names):
            raise RowError(f"no test of {backend} ran")
    noted = {
        each.attrib["value"] for case in passed for each in case.iterfind("*/*[@name='runtime']")
    }
    if row.hosts and not noted:
        raise RowError("no test recorded the host")
    return f"{len(passed)} passed, {len(cases) - len(passed)} skipped", sorted(noted)
