"""Opens one version's files, and says all that they hold through the public names alone."""

import lzma
from pathlib import Path

import opscope

_FIELDS = {
    opscope.Profile: "model backend environment load_ns capture capture_reason time_unit latency "
    "operators remainder_ns runs slow_runs overwritten_runs history",
    opscope.ModelInfo: "name fingerprint",
    opscope.Operator: "name index op_type placement timed_on inputs sources parent time self_ns",
    opscope.TensorSpec: "name dtype shape quantization",
    opscope.Run: "id tag started_at duration_ns host pid thread input_shapes error idle_ns "
    "concurrency cpu_ns sampled truncated events",
    opscope.Minute: "started_at latency operator_calls operator_ns",
}


def file_of_0_2_0(name):
    return lzma.decompress((Path(__file__).parent / "0.2.0" / f"{name}.xz").read_bytes())


def opened(kept, folder):
    """The saved profile, and then those of the recording, which is unpacked into `folder`."""
    folder.mkdir()
    for path in kept.glob("*.opscope*.xz"):
        (folder / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
    return [opscope.load(kept / "saved.json"), *opscope.load_all(folder)]


def opened_saves(kept):
    """The profiles of the version's saves: first of each file, and then of all as one tree."""
    files = sorted(kept.glob("saves/*.opscope-save"))
    return [each for path in (*files, kept / "saves") if files for each in opscope.load_all(path)]


def described(value):
    match value:
        case None | str() | int() | float():
            return value
        case opscope.Event():
            return [value.operator.name, value.start_ns, value.duration_ns]
        case opscope.Stats():
            return [value.count, value.total_ns, *map(value.percentile, (0, 25, 50, 75, 99, 100))]
        case _ if type(value) in _FIELDS:
            return {name: described(getattr(value, name)) for name in _FIELDS[type(value)].split()}
        case {}:
            return {key: described(each) for key, each in value.items()}
        case [*items]:
            return [described(each) for each in items]
    return str(value)
