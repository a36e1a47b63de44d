"""Chrome's Trace Event format, for Perfetto.

Times are in microseconds since the Unix epoch, with three decimals.
"""

import math
from collections.abc import Iterator

import msgspec

from opscope._export import details
from opscope._export.chunks import json_items
from opscope._export.kept import kept_tables
from opscope._export.models import Models
from opscope._export.size_limit import check_events
from opscope._export.timeline import Span, Track, lay_out, numbered
from opscope._text.values import known, shorten
from opscope._words import counted

_PURPOSE = "the chrome format"
# The model's name is shortened to this width in each process name. `otherData` has the full name.
_MAX_MODEL_NAME_WIDTH = 256


def encode(models: Models, notes: list[str]) -> Iterator[bytes]:
    tables = kept_tables(models, notes, _PURPOSE)
    models.require_time(_PURPOSE)
    check_events(models, tables, lambda op: (op.name, op.op_type, op.op_type, op.placement))
    tracks = lay_out(models, tables, notes)
    yield b'{"traceEvents":[\n'
    yield from json_items(_events(models, tracks, notes), b",\n")
    about = {
        "model": models.name,
        "backend": models.joined(lambda profile: profile.backend),
        "capture": models.joined(lambda profile: profile.capture),
        **_shared_environment(models),
        "notes": " ".join(notes),
    }
    yield b'\n],"otherData":%b}\n' % msgspec.json.encode(about)


def _shared_environment(models: Models) -> dict[str, object]:
    first, *others = (profile.environment for profile in models.profiles)
    return {key: v for key, v in first.items() if all(other.get(key) == v for other in others)}


def _events(models: Models, tracks: list[Track], notes: list[str]) -> Iterator[object]:
    described = {
        (profile, each.name): details.of_operator(each, models.label(profile))
        for profile in models.profiles
        for each in profile.operators
    }
    model = shorten(models.name, _MAX_MODEL_NAME_WIDTH)
    named, shortened = set(), 0
    for pid, tid, track in numbered(tracks):
        ids = {"pid": pid, "tid": tid}
        if pid not in named:
            named.add(pid)
            name = track.process_name if models.are_several else f"{model}, {track.process_name}"
            yield {"ph": "M", "name": "process_name", **ids, "args": {"name": name}}
        yield {"ph": "M", "name": "thread_name", **ids, "args": {"name": track.name}}
        for span, shown_ns in _clipped(track.spans, math.inf):
            shortened += shown_ns < span.duration_ns
            operator = span.operator
            args = (
                details.of_run(span)
                if operator is None
                else described[span.kept.profile, operator.name]
            )
            args = args | {"duration_ns": span.duration_ns}
            yield {
                "ph": "X",
                "name": span.name,
                "cat": "run" if operator is None else known(operator.op_type),
                **ids,
                "ts": _microseconds(span.start_ns),
                "dur": _microseconds(shown_ns),
                "args": args if span.is_start_measured else args | details.NO_START,
            }
    if shortened:
        notes.append(
            f"To nest in Perfetto, {counted(shortened, 'slice')} gave up a fraction of a "
            "microsecond. Each one's duration_ns is exact."
        )


def _clipped(spans: list[Span], limit_ns: float) -> Iterator[tuple[Span, int]]:
    """Yield each span and its descendants, each with the duration to write for it.

    Perfetto parses a start as a double. For a time since the Unix epoch, the rounding moves the
    start by up to 253 ns. Perfetto drops a span that then partly overlaps another span. So each
    duration is shortened until the span ends inside its parent and before the next span.
    """
    starts = [_start_in_perfetto(span.start_ns) for span in spans]
    for at, span in enumerate(spans):
        earliest_ns, latest_ns = starts[at]
        end_ns = min(limit_ns, starts[at + 1][0]) if at + 1 < len(spans) else limit_ns
        shown_ns = int(max(min(span.duration_ns, end_ns - latest_ns), 0))
        yield span, shown_ns
        if span.children:
            yield from _clipped(span.children, earliest_ns + shown_ns)


def _start_in_perfetto(ns: int) -> tuple[int, int]:
    """Return the earliest and the latest value that versions of Perfetto may round a start to."""
    us = ns / 1000
    product_ns = round(us * 1000)
    whole_ns = int(us) * 1000 if us.is_integer() else product_ns
    return min(product_ns, whole_ns), max(product_ns, whole_ns)


def _microseconds(ns: int) -> msgspec.Raw:
    return msgspec.Raw(b"%d.%03d" % divmod(ns, 1000))
