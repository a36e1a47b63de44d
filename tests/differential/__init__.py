"""Programs that must observe the same on a stock runtime and under opscope.

A program takes a runtime (runtimes.py), and returns what it observed.
"""

import importlib


def program(runs, *, starts_late=False):
    """`runs` is how many runs opscope must record, so that recording nothing cannot pass.

    A program that `starts_late` is also given a function, which it calls in place of `patch`.
    """

    def mark(function):
        function.runs, function.starts_late = runs, starts_late
        return function

    return mark


def programs_of(kind):
    modules = (importlib.import_module(f"{__name__}.on_{each}") for each in ("both", kind))
    return {
        name: each
        for module in modules
        for name, each in vars(module).items()
        if hasattr(each, "starts_late")
    }


def attempt(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return error
