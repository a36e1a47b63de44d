"""speedscope's format: lifetime totals first, and then a timeline for each track."""

from collections.abc import Iterator

import msgspec

from opscope._export.chunks import json_items
from opscope._export.kept import kept_tables
from opscope._export.models import Models
from opscope._export.stacks import Stack, stacks
from opscope._export.timeline import Span, Track, lay_out
from opscope._version import __version__

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


class _Event(msgspec.Struct, gc=False):
    type: str
    frame: int
    at: int


def encode(models: Models, notes: list[str]) -> Iterator[bytes]:
    unit = "none" if models.time_unit == "ticks" else "nanoseconds"
    totals = stacks(models, notes)
    weighed = [each for each in totals if each.self_ns]
    title = "Totals." if any(each.window for each in models.profiles) else "Lifetime totals."
    lifetime = {
        "type": "sampled",
        "name": " ".join([title, *notes]),
        "unit": unit,
        "startValue": 0,
        "endValue": sum(each.self_ns for each in weighed),
        "samples": [each.frames for each in weighed],
        "weights": [each.self_ns for each in weighed],
    }
    tracks = []
    if any(profile.runs or profile.slow_runs for profile in models.profiles):
        tracks = lay_out(models, kept_tables(models, notes, "a timeline"), notes)
    origin_ns = min((track.spans[0].start_ns for track in tracks), default=0)
    frames = _Frames(totals, tracks)

    def events(spans: list[Span]) -> Iterator[_Event]:
        for span in spans:
            frame = frames.position_of(span)
            yield _Event("O", frame, span.start_ns - origin_ns)
            yield from events(span.children)
            yield _Event("C", frame, span.end_ns - origin_ns)

    head = {
        "$schema": _SCHEMA,
        "name": models.name,
        "exporter": f"opscope {__version__}",
        "shared": {"frames": frames.listed},
    }
    yield _unclosed(head, "profiles") + msgspec.json.encode(lifetime)
    for track in tracks:
        timeline = {
            "type": "evented",
            "name": f"Kept runs of {track.process_name}, {track.name}",
            "unit": unit,
            "startValue": track.spans[0].start_ns - origin_ns,
            "endValue": track.spans[-1].end_ns - origin_ns,
        }
        yield b"," + _unclosed(timeline, "events")
        yield from json_items(events(track.spans), b",")
        yield b"]}"
    yield b"]}"


def _unclosed(keys: object, last_key: str) -> bytes:
    """Encode `keys` as a JSON object that is left open, with `last_key` and a `[` appended."""
    return msgspec.json.encode(keys).removesuffix(b"}") + f',"{last_key}":['.encode()


class _Frames:
    """speedscope's table of frames: one for each stack, then one for each distinct run name."""

    def __init__(self, totals: list[Stack], tracks: list[Track]) -> None:
        self.listed = [
            {"name": each.frame_name, "file": each.operator.op_type}
            if each.operator and each.operator.op_type
            else {"name": each.frame_name}
            for each in totals
        ]
        # Two mappings, because an operator may have the same name as a run.
        self._of_operator = {
            (each.model, each.name): at for at, each in enumerate(totals) if each.operator
        }
        names = dict.fromkeys(
            span.name for track in tracks for span in track.spans if span.operator is None
        )
        self._of_run = {name: at for at, name in enumerate(names, len(totals))}
        self.listed += [{"name": name} for name in names]

    def position_of(self, span: Span) -> int:
        if span.operator is None:
            return self._of_run[span.name]
        return self._of_operator[span.kept.model, span.name]
