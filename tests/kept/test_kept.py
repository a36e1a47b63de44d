"""Files that earlier versions wrote. If one of these fails, mend the reader and never the files."""

import json
import lzma
from pathlib import Path

import pytest

import opscope
from tests.kept.reading import described, opened, opened_saves
from tests.kept.write import write_saves
from tests.schema import check_file

HERE = Path(__file__).parent
VERSIONS = sorted(path.parent.name for path in HERE.glob("*/saved.json"))


def test_this_version_has_left_its_files():
    assert opscope.__version__ in VERSIONS, "see tests/kept/write.py"


@pytest.mark.parametrize("version", VERSIONS)
def test_every_value_reads_as_it_did_when_it_was_written(version, tmp_path):
    check_file(HERE / version / "saved.json")
    expected = json.loads(lzma.decompress((HERE / version / "expected.json.xz").read_bytes()))
    profiles = opened(HERE / version, tmp_path / "recording")
    assert [described(profile) for profile in profiles] == expected
    assert all(profile.model.name in profile.summary() for profile in profiles)


@pytest.mark.parametrize("version", VERSIONS)
def test_the_counts_are_those_of_what_was_run(version, tmp_path):
    chain, lookup, loop, *others = opened(HERE / version, tmp_path / "recording")
    assert [each.time.count for each in chain.operators] == [chain.latency.count] * 4 == [30] * 4
    assert (chain.runs[-1].tag, chain.runs[-1].input_shapes) == ("größe-29", {"x": (2, 4)})
    assert [run.error is None for run in lookup.runs] == [True, True, False, True]
    for profile in (chain, lookup, loop, *others):
        minutes = (minute.latency for minute in profile.history)
        for stats in (profile.latency, *minutes, *(each.time for each in profile.operators)):
            assert stats._bucket_counts.sum() == stats.count
    trips = sum(turn % 4 for turns in (10, 6, 24) for turn in range(turns))
    calls = {each.name: each.time.count for each in loop.operators}
    assert (loop.latency.count, calls["y"], calls["halved"]) == (40, 40, trips)
    (killed,) = [run for run in loop.slow_runs if run.id == 0]
    assert killed.error.startswith("the process died during this run")
    assert {run.host for each in (chain, lookup, loop) for run in each.runs} == {"example-host"}


def check_saves(kept):
    profiles = opened_saves(kept)
    expected = json.loads(lzma.decompress((kept / "expected-saves.json.xz").read_bytes()))
    assert [described(profile) for profile in profiles] == expected
    assert [profile.latency.count for profile in profiles] == [10, 16, 3, 19]


def test_saves_read_as_they_did_when_they_were_written(folder, tmp_path):
    """Releases up to 0.2.0 have none. This version's are written here, as a release would."""
    write_saves(folder.parent, tmp_path)
    for saves in (*HERE.glob("*/saves"), tmp_path / "saves"):
        check_saves(saves.parent)
