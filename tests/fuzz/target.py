"""One target under atheris: `python -m tests.fuzz.target KIND` and libFuzzer's arguments.

Given files in place of a corpus, it tries each with every command.
"""

import gc
import importlib.util
import logging
import random
import sys
import traceback
import warnings
from pathlib import Path
from types import FunctionType

import atheris

from tests.fuzz import mutations, places

_READERS = ("_block", "_folder", "_importers", "_profile", "_storage", "_loading")
_READERS += ("_saves", "_gathering")


def instrument_readers():
    """They alone guide the search, since instrumented code is slow to import and to run."""
    package = Path(importlib.util.find_spec("opscope").origin).parent
    paths = [path.relative_to(package).with_suffix("").as_posix() for path in package.rglob("*.py")]
    readers = {
        f"opscope.{path.replace('/', '.').removesuffix('.__init__')}"
        for path in paths
        if path.startswith(_READERS)
    }
    for module in readers:
        importlib.import_module(module)
    # `instrument_imports` does nothing to the modules of an editable install.
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__module__ in readers:
            atheris.instrument_func(each)


def mutate(kind, data, most_bytes, seed):
    chance = random.Random(seed)
    if kind == "block":
        return mutations.in_edits(data, chance)
    ways = [mutations.in_json] * (8 if kind in ("saved", "archive", "save") else 2) + [
        mutations.in_text
    ]
    way = chance.choice([*ways, None])
    return way(data, chance)[:most_bytes] if way else atheris.Mutate(data, most_bytes)


def main(kind, *arguments):
    instrument_readers()
    from tests.fuzz.uses import Trial  # It imports opscope.

    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)  # How numpy tells of an overflow.
    is_replay, seen = Path(arguments[-1]).is_file(), set()

    def try_one(data):
        """It goes on after an exception, and keeps the first input that raises at each line."""
        try:
            trial(data, every_command=is_replay)
        except Exception as error:
            if is_replay:
                raise
            frames = traceback.extract_tb(error.__traceback__)
            last = [each for each in frames if "site-packages" not in each.filename][-1]
            name = f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            if name not in seen:
                seen.add(name)
                (places.WORK / kind / "findings" / name).write_bytes(data)
                traceback.print_exc()

    # libFuzzer ends the process without Python's clean-up, so the folder is one that is reused.
    work = places.WORK / kind / "work"
    work.mkdir(parents=True, exist_ok=True)
    trial = Trial(kind, work)
    atheris.Setup([kind, *arguments], try_one, custom_mutator=lambda *given: mutate(kind, *given))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
