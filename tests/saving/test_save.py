"""`opscope save`, on what sessions record."""

import gc
import json
import lzma
import os
import subprocess
import sys

import msgspec
import pytest

import opscope
from opscope._cli import save as save_command
from opscope._cli.main import main
from opscope._folder.archives import read_archive
from tests import profiles
from tests.backends_under_test import ONNX, X
from tests.folder.test_slots import slots, work
from tests.kept.reading import described, file_of_0_2_0
from tests.kept.write import run_loops
from tests.profiles import contents
from tests.saving.slots import saved
from tests.support import ROOT


def save(source, target, *options):
    assert main(["save", str(source), "-o", str(target), *options]) == 0
    return target


def run_tagged(session, ids):
    for each in ids:
        with opscope.tag(f"request-{each}"):
            session.run(X)


def test_a_save_reads_as_its_folder(backend, folder, tmp_path, capsys):
    held = [backend.session(directory=folder, name=name) for name in ("a", "a", "b")]
    for session in held:
        run_tagged(session, range(7))
    run_loops(ONNX.session("loop", name="loop", directory=folder, buffer_events=64), 30)
    file = save(folder, tmp_path / "pod")
    assert capsys.readouterr().err == f"Saved 51 runs in 4 slots to {file}.\n"
    read, expected = opscope.load_all(file), opscope.load_all(folder)
    assert [each.latency.count for each in read] == [14, 7, 30]
    assert list(map(contents, read)) == list(map(contents, expected))
    assert [each.summary() for each in read] == [each.summary() for each in expected]


@pytest.mark.parametrize(
    "make", [profiles.kept_profile, profiles.totals_only_profile, profiles.ticks_profile]
)
def test_any_profile_is_saved_whole_and_its_copies_count_once(make, tmp_path):
    make().save(tmp_path / "profile.json")
    save(save(tmp_path / "profile.json", tmp_path / "one"), tmp_path / "two")
    for path in (tmp_path / "two", tmp_path):
        assert described(opscope.load(path)) == described(make())


def test_every_command_reads_a_save_and_a_tree(folder, tmp_path, capsys):
    work(ONNX, folder, 12)
    (tree := tmp_path / "tree" / "pod").mkdir(parents=True)
    for path in map(str, (save(folder, tree / "one"), tree.parent)):
        for words, shown in [
            (["summary", path], "12 (none failed)"),
            (["explain", path, "--run", "5"], "Run 5"),
            (["advise", path], "12 runs"),
            (["diff", path, path], "No change"),
            (["top", path, "--once"], " 12 "),
            (["report", path, "-o", str(tmp_path / "page.html")], ""),
            (["export", path, "-o", str(tmp_path / "table.csv")], ""),
        ]:
            assert main(words) == 0
            assert shown in capsys.readouterr().out


def test_a_save_goes_through_a_pipe(folder):
    work(ONNX, folder, 12)
    command = [sys.executable, "-m", "opscope"]
    file = subprocess.check_output([*command, "save", folder, "-o", "/dev/stdout"])
    text = subprocess.check_output([*command, "summary", "/dev/stdin"], input=file)
    assert b"12 (none failed)" in text


def test_repeated_saves_count_once_and_keep_the_runs_that_the_ring_has_lost(folder, tmp_path):
    for turn in range(4):  # Each session takes the slot over.
        session = ONNX.session(directory=folder, buffer_events=64)
        for half in range(2):
            run_tagged(session, range(20 * turn + 10 * half, 20 * turn + 10 * half + 10))
            save(folder, tmp_path / f"{os.urandom(4).hex()}.save")
        session.profile().save(tmp_path / f"{turn}.json")
        del session
        gc.collect()
    opscope.load(folder).save(tmp_path / "folder.json")
    tree, latest = opscope.load(tmp_path), opscope.load(folder)
    assert (tree.latency, tree.operators) == (latest.latency, latest.operators)
    assert len(latest.runs) < 40
    assert [run.tag for run in tree.runs] == [f"request-{each}" for each in range(80)]
    assert (tree.overwritten_runs, tree.history) == (0, latest.history)
    assert len({(run.session_id, run.id) for run in tree.slow_runs}) == len(tree.slow_runs)


def test_a_live_folder_beside_or_around_its_saves_counts_once(folder):
    session = ONNX.session(directory=folder)
    for target in (folder.parent / "beside", folder / "inside.opscope"):
        run_tagged(session, range(5))
        save(folder, target)
    run_tagged(session, range(5))
    for path in (folder, folder.parent):
        profile = opscope.load(path)
        assert (profile.latency.count, len(profile.runs)) == (15, 15)


def test_a_tree_has_the_workers_that_dropped_their_privileges(folder):
    work(ONNX, folder / ".workers" / "secret")
    assert opscope.load(folder.parent).latency.count == 3


def test_a_recording_folder_still_ignores_the_json_in_it(folder):
    work(ONNX, folder)
    profiles.kept_profile().save(folder / "other.json")
    assert opscope.load(folder).latency.count == 3


def test_after_a_clear_the_latest_totals_win(folder, tmp_path):
    session = ONNX.session(directory=folder)
    run_tagged(session, range(10))
    save(folder, tmp_path / "b")
    session.recorder.clear()
    run_tagged(session, range(10, 14))
    save(folder, tmp_path / "a")
    tree = opscope.load(tmp_path)
    assert (tree.latency.count, len(tree.runs)) == (4, 14)


def test_a_retired_slot_is_the_same_slot(folder, tmp_path):
    small = {"folder_bytes": 1 << 20}
    work(ONNX, folder, 3, name="old", **small)
    save(folder, tmp_path / "before")
    for turn in range(12):
        work(ONNX, folder, 1, name=f"new-{turn}", **small)
    retired = opscope.load(save(folder, tmp_path / "after", "--model", "old"))
    assert (retired.latency.count, len(retired.runs), len(retired.history)) == (3, 0, 0)
    old = opscope.load_all(tmp_path)[-1]
    assert (old.latency.count, len(old.runs)) == (3, 3)
    assert sum(minute.latency.count for minute in old.history) == 3


def test_files_of_0_2_0_are_saved_and_count_once_after_they_are_folded(folder, tmp_path):
    folder.mkdir()
    for path in (ROOT / "tests/kept/0.2.0").glob("*.opscope*.xz"):
        (folder / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
    expected = list(map(described, opscope.load_all(folder)))
    for name in "ab":
        save(folder, tmp_path / name, "--prune")
    assert list(map(described, opscope.load_all(tmp_path))) == expected
    assert list(map(described, opscope.load_all(folder))) == expected

    # The archive has absorbed a file that an earlier save holds.
    archive = read_archive(folder / "folded.opscope-archive")
    (earlier := tmp_path / "earlier").mkdir()
    (earlier / archive.absorbed[0]).write_bytes(file_of_0_2_0("killed.opscope"))
    save(earlier, tmp_path / "tree-earlier")
    counts = [each["latency"][0] for each in expected]
    assert [each.latency.count for each in opscope.load_all(tmp_path)] == counts


def test_prune_deletes_only_slots_that_nobody_holds_and_loses_nothing(folder, tmp_path, capsys):
    held = ONNX.session(directory=folder)
    run_tagged(held, range(2))
    work(ONNX, folder, 3)
    save(folder, tmp_path / "one", "--prune")
    assert "and pruned 1 slot." in capsys.readouterr().err
    assert (len(slots(folder)), opscope.load(folder).latency.count) == (1, 2)
    work(ONNX, folder, 5)  # A new slot, which counts from zero.
    save(folder, tmp_path / "two", "--prune")
    assert opscope.load(tmp_path).latency.count == 10


def test_a_file_that_is_replaced_keeps_the_slots_that_it_pruned(folder, tmp_path, capsys):
    for runs, options in [(3, ["--prune"]), (5, ["--prune"]), (7, [])]:
        work(ONNX, folder, runs)
        save(folder, tmp_path / "pod", *options)
    assert "keeps the 2 slots that it had pruned before" in capsys.readouterr().err
    assert opscope.load(tmp_path / "pod").latency.count == 15


def test_prune_leaves_the_models_that_are_not_saved(folder, tmp_path):
    for name in "ab":
        work(ONNX, folder, name=name)
    save(folder, tmp_path / "pod", "--prune", "--model", "a")
    assert [opscope.load(each).model.name for each in (tmp_path, folder)] == ["a", "b"]


@pytest.mark.parametrize("step", ["write_atomically", "sync_folder_of"])
def test_prune_deletes_nothing_unless_the_file_is_stored(step, folder, tmp_path, monkeypatch):
    def fail(path, chunks=()):
        list(chunks)
        raise OSError("no space left")

    work(ONNX, folder)
    monkeypatch.setattr(save_command, step, fail)
    assert main(["save", str(folder), "-o", str(tmp_path / "pod"), "--prune"]) == 2
    assert opscope.load(folder).latency.count == 3


def test_a_session_that_starts_between_the_save_and_the_delete_loses_nothing(
    folder, tmp_path, monkeypatch
):
    work(ONNX, folder, 3)
    monkeypatch.setattr(save_command, "sync_folder_of", lambda path: work(ONNX, folder, 5))
    save(folder, tmp_path / "pod", "--prune")
    assert [opscope.load(each).latency.count for each in (tmp_path, folder)] == [3, 5]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("{folder} -o {out} --prune --since 1h", "would delete the runs outside"),
        ("{folder} -o /dev/null --prune", "needs a file that is stored for sure"),
        ("{slot} -o {out} --prune", "is for a recording folder"),
        ("{folder}/.. -o {out} --prune", "is for a recording folder"),
        ("{folder} -o {slot}", "would overwrite an input"),
        ("{folder} -o {out} --model other", "has no model 'other'"),
        ("{folder} -o {out} --until 2001-01-01", "has no run that is known to have ended before"),
        ("{empty} -o {out}", "holds no recording"),
        ("{empty}/absent -o {out}", "cannot read"),
    ],
)
def test_a_mistake_writes_and_deletes_nothing(words, problem, folder, tmp_path, capsys):
    work(ONNX, folder)
    places = {"folder": folder, "slot": slots(folder)[0], "out": tmp_path / "o", "empty": tmp_path}
    assert main(["save", *words.format(**places).split()]) == 2
    assert problem in capsys.readouterr().err
    assert (list(tmp_path.iterdir()), opscope.load(folder).latency.count) == ([], 3)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda file: file[:-1], "is cut off"),
        (lambda file: file[:15], "is cut off"),
        (lambda file: file[:14] + b"\2" + file[15:], "format 2.0, newer than"),
        (lambda file: file[:40] + bytes(8) + file[48:], "is damaged"),
    ],
)
def test_a_damaged_save_on_its_own_is_an_error(change, problem, tmp_path):
    (tmp_path / "pod").write_bytes(change(saved(profiles.kept_profile())))
    with pytest.raises(opscope.OpscopeError, match=f"cannot read .*pod: .*{problem}"):
        opscope.load(tmp_path / "pod")


def test_a_later_minor_version_is_read(tmp_path, monkeypatch):
    def with_a_new_key(value, encode=msgspec.json.encode):
        return json.dumps(json.loads(encode(value)) | {"later": [1]}).encode()

    with monkeypatch.context() as patch:
        patch.setattr(msgspec.json, "encode", with_a_new_key)
        patch.setattr("opscope._saves.layout.MINOR_VERSION", 9)
        (tmp_path / "pod").write_bytes(saved(profiles.kept_profile()))
    assert described(opscope.load(tmp_path / "pod")) == described(profiles.kept_profile())
