import os
import random
import re
import struct

import pytest

import opscope
from opscope._folder.reader import read_status
from tests.backends_under_test import ONNX, X, installed, loop_inputs
from tests.fuzz.blocks import arrays
from tests.kept.reading import file_of_0_2_0

ARRAYS_AT = 24
ENTRY = struct.Struct("40sIIQQ")


@pytest.fixture
def dead_file(backend, folder):
    session = backend.session("loop", directory=folder, buffer_events=256, slow_runs=4)
    for trips in range(12):
        with opscope.tag(f"request-{trips}"):
            session.run(loop_inputs(trips))
    (path,) = folder.glob("*.opscope")
    return path


def overwrite(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        before = file.read(len(content))
        file.seek(at)
        file.write(content)
    return before


@pytest.mark.parametrize(
    ("suffix", "damage", "cause"),
    [
        (".opscope", lambda content: b"", "empty"),
        (".opscope", lambda content: content[:100], "not a recording"),
        (".opscope", lambda content: content[: len(content) // 2], "no sound array"),
        (".opscope", lambda content: b"\0" * len(content), "not a recording"),
        (".opscope", lambda content: content[:8] + b"\4" + content[9:], "format 4.*newer opscope"),
        (".opscope-archive", lambda content: content[:-20], "truncated"),
        (".opscope-archive", lambda content: b'{"opscope_archive": 2}', "format 2.*newer opscope"),
        (".opscope", lambda content: content.replace(b'{"model"', b'["model"'), "delimiter"),
        (".opscope-archive", lambda content: b'{"a":' + b"[" * 10**6, "recursion"),
        (
            ".opscope-archive",
            lambda content: content.replace(b"request", b"\xffequest"),
            "(?i:utf-8)",
        ),
    ],
)
def test_a_damaged_file_is_skipped_with_a_warning_and_kept(
    dead_file, folder, warnings_logged, suffix, damage, cause
):
    is_archive = suffix != dead_file.suffix
    sound = file_of_0_2_0("folded.opscope-archive") if is_archive else dead_file.read_bytes()
    damaged = folder / f"damaged{suffix}"
    damaged.write_bytes(damage(sound))
    assert opscope.load(folder).latency.count == read_status(folder)[0].counters.latency.count == 12
    for _ in range(2):
        assert re.search(f"damaged{suffix}' is skipped: .*{cause}", warnings_logged.pop())
    assert damaged.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [(b"float32", "an input"), (rb"\w+\xffCPUExecutionProvider", "an operator")],
)
def test_a_text_that_lacks_a_field_is_damage(folder, warnings_logged, fields, cause):
    installed(ONNX).session(directory=folder).run(X)
    (path,) = folder.glob("*.opscope")
    content = re.sub(
        b"\xff%b\xff" % fields, lambda found: found[0].replace(b"\xff", b" "), path.read_bytes()
    )
    path.write_bytes(content)
    assert opscope.load_all(folder) == []
    assert f"description of {cause} is unsound" in warnings_logged.pop()


@pytest.mark.parametrize("bug", [TypeError, RuntimeError, ValueError])
def test_a_bug_of_ours_is_not_taken_for_damage(dead_file, folder, monkeypatch, bug):
    def fail(copy):
        raise bug("ours")

    monkeypatch.setattr("opscope._block.validation.check", fail)
    for read in (opscope.load_all, read_status):
        with pytest.raises(bug, match="ours"):
            read(folder)
    assert dead_file.exists()


def test_what_is_no_plain_file_is_skipped(dead_file, folder, warnings_logged):
    os.mkfifo(folder / "pipe.opscope")
    (folder / "folder.opscope").mkdir()
    (folder / "link.opscope").symlink_to(dead_file)
    assert opscope.load(folder).latency.count == 12
    assert len(warnings_logged) == 3
    warnings_logged.clear()


def test_any_wrong_word_is_refused_or_reads_as_some_profile(dead_file, folder, warnings_logged):
    content = dead_file.read_bytes()
    (count,) = struct.unpack_from("Q", content, ARRAYS_AT - 8)
    places = []
    for entry_at in range(ARRAYS_AT, ARRAYS_AT + count * ENTRY.size, ENTRY.size):
        _, _, stride, offset, items = ENTRY.unpack_from(content, entry_at)
        places += [
            entry_at + 48,
            entry_at + 56,
            offset,
            offset + min(2, max(items - 1, 0)) * stride,
        ]
    chance = random.Random(1)
    refused = 0
    for at in places:
        wrong = chance.choice([1, 1000, 1 << 31, (1 << 62) - 1, 1 << 63, (1 << 64) - 1])
        before = overwrite(dead_file, at, struct.pack("Q", wrong))
        profiles = opscope.load_all(folder)
        assert len(profiles) + len(warnings_logged) == 1
        refused += not profiles
        for profile in profiles:
            assert profile.to_json() and list(profile.history) is not None
            assert all(list(run.events) is not None for run in (*profile.runs, *profile.slow_runs))
        read_status(folder)
        warnings_logged.clear()
        overwrite(dead_file, at, before)
    assert len(places) // 4 < refused < len(places)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"operator.parent": lambda at: at - 1}, "depth of operators"),
        ({"run.tag_bytes": lambda at: 65}, "run.tag_bytes"),
        ({"run.error_bytes": lambda at: 1025}, "run.error_bytes"),
        ({"run.shape_words": lambda at: 1025 * (at == 0)}, "run.shape_words"),
        ({"kept.run.tag_bytes": lambda at: 65}, "kept.run.tag_bytes"),
        ({"totals.total_ns": lambda at: 1 << 61}, "totals.total_ns"),
        ({"event.first": lambda at: 1 << 61}, "event.operator"),
        (
            {"operator.description_at": lambda at: 0, "operator.description_bytes": lambda at: 999},
            "description",
        ),
        (
            {"kept.serials": lambda at: 1, "kept.run.event_count": lambda at: 1000},
            "claims more than its ring holds",
        ),
    ],
)
def test_words_that_are_unsound_only_together_are_refused(folder, warnings_logged, changes, cause):
    recording = opscope.Recording(directory=folder, buffer_events=1024)
    session = installed(ONNX).open(ONNX.models.long_chain(102), recording=recording)
    session.run(X[0])
    (path,) = folder.glob("*.opscope")
    content = bytearray(path.read_bytes())
    for name, size, stride, offset, count in arrays(content):
        for at in range(count) if name in changes else ():
            place = offset + at * stride
            content[place : place + size] = changes[name](at).to_bytes(size, "little", signed=True)
    path.with_name("damaged.opscope").write_bytes(content)
    assert opscope.load(folder).latency.count == 1
    assert cause in warnings_logged.pop()
