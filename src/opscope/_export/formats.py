"""The table of export formats, and `export`, which writes profiles in one of them.

Each format is a module of this package that is imported when it is used. The module's `encode`
yields the file in chunks, so that the whole file is never in memory. `encode` must make all of its
checks before it yields the first chunk. It appends remarks for the user to its `notes` argument.
"""

import importlib
import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

from opscope._analysis.coverage import gaps_text, left_out_text, window_sentence
from opscope._analysis.devices import launch_only_text
from opscope._errors import UsageError
from opscope._export.models import Models, labelled
from opscope._profile.data import ProfileData
from opscope._storage.atomic import write_atomically


class Format(NamedTuple):
    suffixes: tuple[str, ...]  # The endings of a file's name that select this format.
    is_table: bool = False
    holds_several_models: bool = True


FORMATS = {
    "chrome": Format((".trace.json",)),
    "speedscope": Format((".speedscope.json",)),
    "pprof": Format((".pprof", ".pb.gz")),
    "onnxruntime": Format((), holds_several_models=False),
    "csv": Format((".csv",), is_table=True),
    "parquet": Format((".parquet",), is_table=True),
    "model-explorer": Format((".model-explorer.json",), holds_several_models=False),
}
TABLES = ("operators", "events")


def export(
    profiles: ProfileData | Sequence[ProfileData],
    path: str | os.PathLike[str],
    name: str,
    table: str | None = None,
) -> Sequence[str]:
    """Write the file. Return notes for the user, such as what the file leaves out."""
    check_choice(name, table)
    encode = importlib.import_module(f"{__package__}.{name.replace('-', '_')}").encode
    models = Models([profiles] if isinstance(profiles, ProfileData) else profiles)
    if models.are_several and not FORMATS[name].holds_several_models:
        others = ", ".join(each for each in FORMATS if FORMATS[each].holds_several_models)
        raise UsageError(
            f"the {name} format holds one model, and there are several ({models.name}); choose one "
            f"with --model, or give another format ({others})"
        )
    notes = [
        labelled(models.label(each), text)
        for each in models.profiles
        for text in (window_sentence(each), gaps_text(each), left_out_text(each))
        if text
    ]
    notes += [
        labelled(models.label(each), launch_only_text(each.launch_only_runs, each.latency.count))
        for each in models.profiles
        if each.launch_only_runs
    ]
    options = [table or TABLES[0]] if FORMATS[name].is_table else []
    try:
        chunks = encode(models, notes, *options)
        # Run the format's checks before the output is opened, because the output may be a pipe.
        first = next(chunks)
        write_atomically(path, itertools.chain([first], chunks))
    except MemoryError as error:
        raise UsageError(
            f"cannot write {os.fspath(path)}: out of memory; record with a smaller buffer_events"
        ) from error
    return notes


def check_choice(name: str, table: str | None) -> None:
    if not isinstance(name, str) or name not in FORMATS:
        raise UsageError(f"there is no format {name!r}; give one of {', '.join(FORMATS)}")
    if table is None:
        return
    if table not in TABLES:
        raise UsageError(f"there is no table {table!r}; give {' or '.join(TABLES)}")
    if not FORMATS[name].is_table:
        tabular = " or ".join(each for each in FORMATS if FORMATS[each].is_table)
        raise UsageError(f"the {name} format has no tables; leave the table out, or give {tabular}")
