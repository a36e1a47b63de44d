"""Reads a saved JSON file into a `ProfileData`.

_importers/detection.py calls `decode` when a file looks like a saved profile. All validation
happens during that call, so analysis and output can trust the result.
"""

from itertools import pairwise

import msgspec
from msgspec.structs import astuple

from opscope._errors import OpscopeError
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow, Subsets
from opscope._profile.model_info import MachinePeak, ModelInfo
from opscope._profile.stats import Stats
from opscope._storage import document
from opscope._storage.json_values import MAX_INTEGER, InconsistentError, expanded, require
from opscope._storage.saved_classes import read_classes
from opscope._storage.saved_operators import read_operators
from opscope._storage.saved_origins import read_origin, read_reach, read_window
from opscope._storage.saved_runs import read_runs
from opscope._storage.saved_stats import SavedStats, read_stats

_WHAT_IS_READ = "give a file written by Profile.save or `opscope bench -o`"
_ADVICE = "copy or save it again"


class OtherKindError(OpscopeError):
    """The file is JSON, but not a saved profile.

    The message gives only the evidence. _importers/detection.py adds the file's name and advice.
    """


def decode(content: bytes, file_name: str) -> ProfileData:
    try:
        _check_header(content, file_name)
        return profile_of(msgspec.json.decode(content, type=document.Document), file_name)
    except msgspec.ValidationError as error:
        raise _damaged(file_name, error) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        # msgspec reports some truncated files as malformed, such as a file that ends in a number.
        unfinished = content.lstrip().startswith(b"{") and not content.rstrip().endswith(b"}")
        if unfinished or "truncated" in str(error):
            raise OpscopeError(f"{file_name} is cut off; {_ADVICE}") from error
        raise OpscopeError(f"{file_name} is not UTF-8 JSON ({error}); {_WHAT_IS_READ}") from error
    except RecursionError as error:
        raise OpscopeError(f"{file_name} is nested too deeply; {_WHAT_IS_READ}") from error


def profile_of(saved: document.Document, file_name: str) -> ProfileData:
    """Validate a decoded document and return its profile.

    The document may be a whole file, or a part of a recording folder's archive.
    """
    _check_version(saved, file_name)
    try:
        return checked_profile(saved)
    except InconsistentError as error:
        raise _damaged(file_name, error) from error


def stats_of(saved: SavedStats, where: str, file_name: str) -> Stats:
    """Validate and return statistics that are saved outside a profile, at the key `where`."""
    try:
        return read_stats(saved, where)
    except InconsistentError as error:
        raise _damaged(file_name, error) from error


def _damaged(file_name: str, problem: object) -> OpscopeError:
    return OpscopeError(f"{file_name} is damaged: {problem}; {_ADVICE}")


def _check_header(content: bytes, file_name: str) -> None:
    try:
        header = msgspec.json.decode(content, type=document.Header)
    except msgspec.ValidationError as error:
        if f'"{document.FORMAT}"'.encode() in content:
            raise
        raise OtherKindError(str(error)) from error
    if header.format != document.FORMAT:
        raise OtherKindError(f"its format is {header.format[:40]!r}")
    _check_version(header, file_name)


def _check_version(header: document.Header, file_name: str) -> None:
    if header.format != document.FORMAT:
        raise OpscopeError(
            f"{file_name} is not an opscope profile (its format is {header.format[:40]!r}); "
            f"{_WHAT_IS_READ}"
        )
    major, minor = header.version.major, header.version.minor
    if major > document.MAJOR_VERSION:
        raise OpscopeError(
            f"{file_name} has format version {major}.{minor}, newer than the "
            f"{document.MAJOR_VERSION}.x that this opscope reads; upgrade opscope"
        )
    if major < 1:
        raise _damaged(file_name, f"there is no format version {major}.{minor}")


def checked_profile(saved: document.Document) -> ProfileData:
    """Like `profile_of`, but it raises InconsistentError, and does not look at the version."""
    environment = {
        key: value
        for key, value in saved.environment.items()
        if not isinstance(value, bool | list | dict)
    }
    require(
        saved.time_unit == "ns"
        or not (saved.latency.count or saved.history or saved.shape_classes),
        "a profile in ticks has no latency and no history",
    )
    operators, operator_count = read_operators(saved.operators), len(saved.operators)
    return ProfileData(
        model=ModelInfo(saved.model.name, saved.model.fingerprint),
        backend=saved.backend,
        environment=environment,
        load_ns=saved.load_ns,
        capture=saved.capture,
        capture_reason=saved.capture_reason,
        latency=read_stats(saved.latency, "latency"),
        operators=operators,
        overwritten_runs=saved.overwritten_runs,
        time_unit=saved.time_unit,
        sample_every=saved.sample_every,
        first_run_ns=saved.first_run_ns,
        failed_runs=saved.failed_runs,
        timed_runs=saved.timed_runs,
        timed_ns=saved.timed_ns,
        run_table=read_runs(saved.runs, "runs", operator_count),
        slow_table=read_runs(saved.slow_runs, "slow_runs", operator_count),
        usual_table=read_runs(saved.usual_runs, "usual_runs", operator_count),
        minutes=_minute_rows(saved.history, operator_count),
        dimensions=(
            None
            if saved.dimensions is None
            else {each.name: each.axes for each in saved.dimensions}
        ),
        classes=read_classes(saved.shape_classes, operators),
        replayed_runs=saved.replayed_runs,
        launch_only_runs=saved.launch_only_runs,
        unused_providers={each.name: each.reason for each in saved.unused_providers},
        options={each.name: each.value for each in saved.options},
        machine_peak=MachinePeak(*astuple(saved.machine_peak)) if saved.machine_peak else None,
        origins=tuple(map(read_origin, saved.origins)),
        window=read_window(saved.window) if saved.window else None,
        reach=read_reach(saved.reach) if saved.reach else None,
        left_out=saved.left_out,
    )


def _minute_rows(history: list[document.Minute], operator_count: int) -> tuple[MinuteRow, ...]:
    require(
        all(a.minute < b.minute for a, b in pairwise(history)), "history's minutes do not ascend"
    )
    rows = []
    for at, saved in enumerate(history):
        calls = expanded(saved.operator_calls, operator_count)
        require(
            len(calls) == len(saved.operator_ns) == operator_count,
            f"history[{at}] has not one value for each operator",
        )
        latency = read_stats(saved.latency, f"history[{at}].latency")
        columns = frozen(calls), frozen(saved.operator_ns)
        class_runs = {each.label: each.runs for each in saved.class_runs}
        require(
            sum(class_runs.values()) <= MAX_INTEGER, f"history[{at}].class_runs add up past 64 bits"
        )
        subsets = Subsets(*saved.subsets) if saved.subsets else None
        rows.append(MinuteRow(saved.minute, latency, *columns, class_runs, subsets))
    return tuple(rows)
