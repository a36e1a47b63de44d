"""speedscope's format: lifetime totals first, and then a timeline for each track."""

from collections.abc import Iterator

import msgspec

from opscope._export.stacks import stacks
from opscope._export.timeline import Span, lay_out
from opscope._profile.data import ProfileData
from opscope._version import __version__

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


class _Event(msgspec.Struct, gc=False):
    type: str
    frame: int
    at: int


def encode(profile: ProfileData, notes: list[str]) -> bytes:
    unit = "none" if profile.time_unit == "ticks" else "nanoseconds"
    totals = stacks(profile, notes)
    weighed = [each for each in totals if each.self_ns]
    profiles: list[object] = [
        {
            "type": "sampled",
            "name": " ".join(["Lifetime totals.", *notes]),
            "unit": unit,
            "startValue": 0,
            "endValue": sum(each.self_ns for each in weighed),
            "samples": [each.frames for each in weighed],
            "weights": [each.self_ns for each in weighed],
        }
    ]
    frames = [
        {"name": each.name, "file": each.operator.op_type}
        if each.operator and each.operator.op_type
        else {"name": each.name}
        for each in totals
    ]
    # Keyed also by whether it is a run's, as an operator may be called `run`.
    frame_of = {(False, each.name): at for at, each in enumerate(totals) if each.operator}
    tracks = lay_out(profile, notes) if profile.runs or profile.slow_runs else []
    origin_ns = min((track.spans[0].start_ns for track in tracks), default=0)

    def events(spans: list[Span]) -> Iterator[_Event]:
        for span in spans:
            frame = frame_of.setdefault((span.operator is None, span.name), len(frames))
            if frame == len(frames):
                frames.append({"name": span.name})
            yield _Event("O", frame, span.start_ns - origin_ns)
            yield from events(span.inside)
            yield _Event("C", frame, span.end_ns - origin_ns)

    profiles += (
        {
            "type": "evented",
            "name": f"Kept runs of {track.process_name}, {track.name}",
            "unit": unit,
            "startValue": track.spans[0].start_ns - origin_ns,
            "endValue": track.spans[-1].end_ns - origin_ns,
            "events": list(events(track.spans)),
        }
        for track in tracks
    )
    return msgspec.json.encode(
        {
            "$schema": _SCHEMA,
            "name": profile.model.name,
            "exporter": f"opscope {__version__}",
            "shared": {"frames": frames},
            "profiles": profiles,
        }
    )
