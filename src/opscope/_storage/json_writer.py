"""Writes a `ProfileData` as the saved JSON file. The HTML report embeds the same document."""

import os
from dataclasses import astuple

import msgspec

from opscope._errors import OpscopeError
from opscope._profile.data import ProfileData
from opscope._profile.history import MinuteRow
from opscope._storage import document
from opscope._storage.atomic import write_atomically
from opscope._storage.json_values import collapsed, optional_text
from opscope._storage.saved_classes import ClassRuns, write_classes, write_dimensions
from opscope._storage.saved_operators import write_operators
from opscope._storage.saved_origins import write_origin, write_reach, write_window
from opscope._storage.saved_runs import write_runs
from opscope._storage.saved_stats import write_stats
from opscope._words import well_formed


def save(profile: ProfileData, path: str | os.PathLike[str]) -> None:
    content = encode(profile)
    if len(content) > document.MAX_FILE_BYTES:
        raise OpscopeError(
            f"cannot write {os.fspath(path)}: it would be larger than the "
            f"{document.MAX_FILE_BYTES >> 20} MiB that opscope reads; "
            "record with a smaller buffer_events"
        )
    write_atomically(path, [content])


def encode(profile: ProfileData) -> bytes:
    return msgspec.json.encode(document_of(profile)) + b"\n"


def document_of(profile: ProfileData) -> document.Document:
    return document.Document(
        format=document.FORMAT,
        version=document.Version(document.MAJOR_VERSION, document.MINOR_VERSION),
        model=document.Model(
            well_formed(profile.model.name), optional_text(profile.model.fingerprint)
        ),
        backend=well_formed(profile.backend),
        environment={
            well_formed(key): well_formed(value) if isinstance(value, str) else value
            for key, value in profile.environment.items()
        },
        capture=well_formed(profile.capture),
        capture_reason=well_formed(profile.capture_reason),
        load_ns=profile.load_ns,
        first_run_ns=profile.first_run_ns,
        failed_runs=profile.failed_runs,
        overwritten_runs=profile.overwritten_runs,
        sample_every=profile.sample_every,
        timed_runs=profile.timed_runs,
        timed_ns=profile.timed_ns,
        latency=write_stats(profile.latency),
        operators=write_operators(profile.operators),
        runs=write_runs(profile.run_table),
        slow_runs=write_runs(profile.slow_table),
        usual_runs=write_runs(profile.usual_table),
        history=[_minute(row) for row in profile.minutes],
        time_unit=profile.time_unit,
        dimensions=None if profile.dimensions is None else write_dimensions(profile.dimensions),
        shape_classes=write_classes(profile.classes, profile.operators),
        replayed_runs=profile.replayed_runs,
        launch_only_runs=profile.launch_only_runs,
        unused_providers=[
            document.UnusedProvider(well_formed(name), reason)
            for name, reason in profile.unused_providers.items()
        ],
        options=[document.Option(*map(well_formed, each)) for each in profile.options.items()],
        machine_peak=document.SavedPeak(*astuple(peak)) if (peak := profile.machine_peak) else None,
        origins=list(map(write_origin, profile.origins)),
        window=write_window(profile.window) if profile.window else None,
        reach=write_reach(profile.reach) if profile.reach else None,
        left_out=profile.left_out,
    )


def _minute(row: MinuteRow) -> document.Minute:
    return document.Minute(
        minute=row.number,
        latency=write_stats(row.latency),
        operator_calls=collapsed(row.operator_calls.tolist()),
        operator_ns=row.operator_ns.tolist(),
        class_runs=[ClassRuns(well_formed(label), runs) for label, runs in row.class_runs.items()],
        subsets=list(row.subsets) if row.subsets else None,
    )
