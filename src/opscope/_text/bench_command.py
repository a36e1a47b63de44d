"""Writes the `opscope bench` command that repeats a recording's costliest input shapes."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from statistics import median

from opscope._analysis.notices import accelerated
from opscope._descriptors import TFLITE_MICRO, TFLITE_MODEL, backend_named
from opscope._profile.data import ProfileData
from opscope._profile.runs import ShapesKey, shapes_key

_LATEST_RUNS = 1000
_SUFFIXES = (".onnx", ".ort", ".tflite")


def model_file(profile: ProfileData) -> str:
    """The model's file name. A recording has no path, and may have no usable name either."""
    name = profile.model.name
    if name.isprintable() and name.lower().endswith(_SUFFIXES) and len(name) < 256:
        return f"./{name}" if name.startswith("-") else name
    is_tflite = TFLITE_MODEL in backend_named(profile.backend).formats
    return "MODEL.tflite" if is_tflite else "MODEL.onnx"


def changed_file(profile: ProfileData, mark: str) -> str:
    """A name for a changed copy of the model, such as `model.int8.onnx`."""
    name = model_file(profile)
    suffix = PurePath(name).suffix
    return f"{name.removesuffix(suffix)}.{mark}{suffix}"


def costliest_shapes(profile: ProfileData) -> tuple[ShapesKey, float | None]:
    """The input shapes with the most time in the latest runs, and the median of those runs."""
    table, durations = profile.run_table, defaultdict(list)
    for at in range(len(table.id))[-_LATEST_RUNS:]:
        if table.error[at] is None:
            durations[shapes_key(table.input_shapes[at])].append(int(table.duration_ns[at]))
    if not durations:
        return (), None
    shapes = max(durations, key=lambda key: sum(durations[key]))
    return shapes, median(durations[shapes])


def bench_command(
    profile: ProfileData, *, other_model: str | None = None, threads: Sequence[int] = ()
) -> str | None:
    """Return None if the flags of `bench` cannot repeat the recording."""
    if accelerated(profile):
        return None
    words = ["opscope", "bench", model_file(profile), *filter(None, [other_model])]
    if profile.backend == TFLITE_MICRO.name:  # It is no file's default backend.
        words += ["--backend", profile.backend]
    if profile.threads is not None:
        words += ["--threads", ",".join(map(str, threads or [profile.threads]))]
    for value in _shape_values(profile):
        words += [f"--shape={value}"] if value.startswith("-") else ["--shape", value]
    command = shlex.join(words)
    return command if command.isprintable() else None


def _shape_values(profile: ProfileData) -> list[str]:
    shapes = {name: ",".join(map(str, shape)) for name, shape in costliest_shapes(profile)[0]}
    if (declared := profile.dimensions) is None:
        return [f"{name}={shape}" for name, shape in shapes.items() if shape]
    free = {
        name: shape
        for name, shape in shapes.items()
        if shape and not all(isinstance(axis, int) for axis in declared.get(name, ()))
    }
    # A shape without a name is for every other free input, which keeps a decoder's command short.
    common = [shape for shape, _ in Counter(free.values()).most_common(1)]
    return common + [f"{name}={shape}" for name, shape in free.items() if shape not in common]
