"""Reads trtexec's --exportProfile and --exportTimes files. Their times are in milliseconds."""

import re
from collections import defaultdict
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from opscope._descriptors import TENSORRT
from opscope._errors import OpscopeError
from opscope._importers.building import check_fits, imported_profile, run_table
from opscope._importers.source import Source, plain_name
from opscope._profile.columns import ABSENT, frozen
from opscope._profile.data import ProfileData
from opscope._profile.operator import OperatorRow
from opscope._profile.stats import Stats, make_stats, stats_of_durations
from opscope._words import text_of

_Ms = Annotated[float, Meta(ge=0, le=1e12)]
_Entry = TypeVar("_Entry")

# trtexec does not escape names. So in a file that still has trtexec's own formatting, a quote or a
# backslash inside a name is part of that name.
_ROW = r'[\r\n], \{ "name" : '
_RAW_NAME = re.compile(rf'(?<={_ROW})"((?:(?!{_ROW}).)*?)"(?=, "timeMs" : )', re.DOTALL)
_NO_SHARE = re.compile(r'(?<=, "percentage" : )-?(nan(\(ind\))?|inf)(?= \}[\r\n])')
_LAST_COMMA = re.compile(r",(?=\s*\]\s*\Z)")


class Layer(msgspec.Struct, rename="camel"):
    """One entry of an --exportProfile file. The first entry has only `count`."""

    count: Annotated[int, Meta(ge=0)] | None = None
    name: str | None = None
    time_ms: _Ms | None = None
    median_ms: _Ms | None = None


class _Times(msgspec.Struct):
    latency_ms: _Ms = msgspec.field(name="latencyMs")
    start_ms: _Ms | None = msgspec.field(default=None, name="startH2dMs")


def read_profile(source: Source, content: bytes) -> list[ProfileData]:
    text = _NO_SHARE.sub("null", text_of(content))
    text = _RAW_NAME.sub(lambda found: msgspec.json.encode(found[1]).decode(), text)
    entries = _entries(source, _LAST_COMMA.sub("", text), Layer)
    counts = [entry.count for entry in entries if entry.count is not None]
    if len(counts) != 1:
        raise source.damaged('it must have one "count" of runs')
    return [profile_of(source, "trtexec's profile", counts[0], entries)]


def profile_of(
    source: Source, origin: str, count: int, entries: list[Layer], model_name: str | None = None
) -> ProfileData:
    # A layer in a loop is listed once for each iteration.
    layers = defaultdict(list)
    for at, entry in enumerate(entries):
        if entry.count is not None:
            continue
        if entry.name is None or entry.time_ms is None:
            raise source.damaged(f'entry {at} lacks its "name" or its "timeMs"')
        layers[plain_name(entry.name)].append(entry)
    if not count or not layers:
        raise OpscopeError(
            f"{source.name} is a profile of trtexec's with no layer's time in it; export it again "
            "with --separateProfileRun"
        )
    check_fits(source, sum(_ns(entry.time_ms or 0) for entry in entries))
    rows = [
        OperatorRow(name=name, timed_on="device", time=_stats(turns, count))
        for name, turns in layers.items()
    ]
    return imported_profile(
        source, TENSORRT.name, origin, rows, timed_runs=count, model_name=model_name
    )


def read_times(source: Source, content: bytes) -> list[ProfileData]:
    entries = _entries(source, _LAST_COMMA.sub("", text_of(content)), _Times)
    durations = [_ns(entry.latency_ms) for entry in entries]
    check_fits(source, sum(durations))
    starts = [ABSENT if entry.start_ms is None else _ns(entry.start_ms) for entry in entries]
    profile = imported_profile(
        source,
        TENSORRT.name,
        "trtexec's --exportTimes file, which has no layers; its --exportProfile file has those",
        timed_runs=len(entries),
        latency=stats_of_durations(frozen(durations)),
        runs=run_table(durations, **{} if ABSENT in starts else {"started_at_ns": starts}),
    )
    return [profile]


def _entries(source: Source, text: str, kind: type[_Entry]) -> list[_Entry]:
    try:
        return msgspec.json.decode(text, type=list[kind], strict=False)  # type: ignore[valid-type]
    except msgspec.DecodeError as error:
        is_cut = not isinstance(error, msgspec.ValidationError) and "]" not in text.rstrip()[-1:]
        raise source.damaged("it is cut off" if is_cut else error) from error


def _stats(turns: list[Layer], count: int) -> Stats:
    total_ns = sum(_ns(turn.time_ms or 0) for turn in turns)
    if count == 1:
        return stats_of_durations(frozen([total_ns]))
    median_ms = turns[0].median_ms if len(turns) == 1 else None
    return make_stats(
        count, total_ns, stated_median_ns=None if median_ms is None else _ns(median_ms)
    )


def _ns(ms: float) -> int:
    return round(ms * 1e6)
