"""Reads the archives of opscope 0.2.0. Each sums what dead workers left of one model."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec

from opscope._errors import DamagedFileError
from opscope._folder import files
from opscope._profile.columns import frozen
from opscope._profile.counters import Counters
from opscope._profile.data import ProfileData
from opscope._profile.limits import MAX_LABEL_LENGTH
from opscope._profile.origins import FINAL, Origin
from opscope._storage import document, json_reader
from opscope._storage.json_values import Integer, Natural
from opscope._storage.saved_stats import SavedStats

_Struct = TypeVar("_Struct", bound=msgspec.Struct)

_VERSION = 1


@dataclass(frozen=True)
class Archive:
    profile: ProfileData
    counters: Counters
    # The names of the recording files that were folded into this archive. If such a file still
    # exists, it must not be counted again.
    absorbed: tuple[str, ...]


class _Version(msgspec.Struct):
    opscope_archive: int


class _Saved(_Version):
    absorbed: tuple[str, ...]
    profile: document.Document
    latency: SavedStats
    failed_runs: Natural
    operators: list[tuple[str, str, str, Natural, Integer]]


def read_archive(path: Path) -> Archive:
    with files.opened(path) as descriptor:
        if os.fstat(descriptor).st_size > document.MAX_FILE_BYTES:
            raise DamagedFileError("it is larger than any archive")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return _decoded(file.read(), path.name)


def _parsed(content: bytes, kind: type[_Struct]) -> _Struct:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedFileError(str(error)) from error


def _decoded(content: bytes, name: str) -> Archive:
    version = _parsed(content, _Version).opscope_archive
    if version != _VERSION:
        raise DamagedFileError(f"the archive is of format {version}, which needs a newer opscope")
    saved = _parsed(content, _Saved)
    counters = Counters(
        json_reader.stats_of(saved.latency, "latency", name),
        saved.failed_runs,
        tuple(row[:3] for row in saved.operators),
        frozen([row[3] for row in saved.operators]),
        frozen([row[4] for row in saved.operators]),
    )
    profile, written = json_reader.profile_of(saved.profile, name), counters.latency.count
    origins = (
        Origin(name, None, written, max(written - profile.latency.count, 0)),
        *(Origin(each[:MAX_LABEL_LENGTH], None, FINAL, 0) for each in saved.absorbed if each),
    )
    return Archive(replace(profile, origins=origins), counters, saved.absorbed)
