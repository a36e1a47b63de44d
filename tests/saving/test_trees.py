"""A tree of saves as one input."""

import shutil

import pytest

import opscope
from opscope._cli.main import main
from opscope._gathering import gather, reading
from opscope._gathering.selection import Limit, Limits
from tests.kept.reading import described
from tests.saving.slots import Slot, read, save


def fleet(tree, pods=3, hours=4):
    """Each pod runs once a minute, and is saved every five minutes."""
    made = [Slot(f"pod{pod}", order=(0, 1) if pod % 2 else (1, 0)) for pod in range(pods)]
    for pod, slot in enumerate(made):
        for minute in range(5 * hours):
            slot.run(minute, 4000 + 400 * pod + 4 * (minute * 7 % 20), has_failed=minute == 3)
            if minute % 5 == 4:
                save(tree / slot.name / f"{minute}.opscope-save", slot)
    return made


def test_a_tree_has_the_latest_totals_and_every_run_and_minute_once(tmp_path):
    made = fleet(tmp_path)
    shutil.copytree(tmp_path / "pod0", tmp_path / "copy" / "again")
    tree, latest = opscope.load(tmp_path), opscope.merge([each.profile() for each in made])
    assert (tree.latency, tree.operators) == (latest.latency, latest.operators)
    assert sorted(run.tag for run in tree.runs) == sorted(
        f"{slot.name}-{run.id}" for slot in made for run in slot.made
    )
    for run in (*tree.runs, *tree.slow_runs):
        times = {event.operator.name: event.duration_ns for event in run.events}
        assert times == {"first": run.duration_ns // 2, "second": run.duration_ns // 4}
    assert len(latest.slow_runs) < len(tree.slow_runs) == len({r.tag for r in tree.slow_runs})
    assert [minute.latency.count for minute in tree.history] == [3] * 20
    for minute in tree.history:
        total_ns = minute.latency.total_ns
        assert minute.operator_ns == {"first": total_ns // 2, "second": total_ns // 4}


def test_a_tree_that_is_saved_to_one_file_reads_the_same_and_counts_once_beside_it(tmp_path):
    fleet(tmp_path)
    expected = described(opscope.load(tmp_path))
    assert main(["save", str(tmp_path), "-o", str(tmp_path / "all")]) == 0
    assert described(opscope.load(tmp_path / "all")) == expected
    assert described(opscope.load(tmp_path)) == expected


@pytest.fixture
def small_limits(monkeypatch):
    limits = Limits(Limit(runs=100, events=24), Limit(runs=3), Limit(runs=1), minutes=6)
    monkeypatch.setattr(reading, "OF_A_TREE", limits)


def test_the_limits_leave_the_totals_exact_and_are_stated(tmp_path, small_limits, capsys):
    made = fleet(tmp_path)
    tree = opscope.load(tmp_path)
    assert tree.latency == opscope.merge([each.profile() for each in made]).latency
    assert sorted(run.tag for run in tree.runs) == [
        f"{slot.name}-{run}" for slot in made for run in range(17, 21)
    ]
    assert tree.overwritten_runs == 48
    assert sorted(run.duration_ns for run in tree.slow_runs if not run.error) == [4868, 4872, 4876]
    assert [(each.started_at.minute, each.latency.count) for each in tree.history] == [
        (minute, 3) for minute in range(14, 20)
    ]
    assert (
        "kept only each slot's latest runs (12 in all) and the worst 3 slow runs and the latest 6 "
        "minutes of history. Totals count every run."
    ) in " ".join(tree.summary().split())


@pytest.mark.parametrize("words", ["--tag pod1-2", "--run 2 --session pod1"])
def test_explain_finds_a_run_that_the_limits_would_drop(words, tmp_path, small_limits, capsys):
    fleet(tmp_path)
    assert "pod1-2" not in [run.tag for run in opscope.load(tmp_path).runs]
    assert main(["explain", str(tmp_path), *words.split()]) == 0
    text = capsys.readouterr().out
    assert "pod1-2" in text
    assert "runs that match" not in text


def test_a_single_folder_or_save_is_cut_only_for_analysis(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "OF_A_FOLDER", Limits(Limit(runs=4)))
    file = save(tmp_path / "all", *fleet(tmp_path / "tree"))
    assert (len(read(file).runs), len(opscope.load(file).runs)) == (4, 15)
    assert main(["export", str(file), "-o", str(tmp_path / "e.csv"), "--table", "events"]) == 0
    assert "pod2-16" in (tmp_path / "e.csv").read_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file[: len(file) // 2],
        lambda file: b"",
        lambda file: bytes(len(file)),
        lambda file: file[:40] + bytes(8) + file[48:],
    ],
)
def test_an_earlier_save_stands_in_for_a_damaged_one(change, tmp_path, warnings_logged):
    fleet(tmp_path)
    damaged = tmp_path / "pod1" / "19.opscope-save"
    damaged.write_bytes(change(damaged.read_bytes()))
    for other in ("README.md", ".upload.opscope-save", "settings.json"):
        (tmp_path / other).write_text("{}")
    tree = opscope.load(tmp_path)
    assert (tree.latency.count, len(tree.runs)) == (55, 55)
    assert f"{str(damaged)!r} is skipped" in warnings_logged.pop()


def test_half_written_json_is_skipped_with_a_warning(tmp_path, warnings_logged):
    (slot,) = fleet(tmp_path, pods=1)
    (tmp_path / "half.json").write_text(slot.profile().to_json()[:500])
    assert opscope.load(tmp_path).latency.count == 20
    assert "is cut off" in warnings_logged.pop()


def test_a_file_that_is_replaced_during_the_reading_is_read_again(tmp_path, monkeypatch):
    made, add = fleet(tmp_path, hours=1), gather.Gathering.add

    def add_and_replace(self, group):
        monkeypatch.undo()
        made[2].run(5)
        save(tmp_path / "new", made[2]).rename(tmp_path / "pod2" / "4.opscope-save")
        add(self, group)

    monkeypatch.setattr(gather.Gathering, "add", add_and_replace)
    assert opscope.load(tmp_path).latency.count == 16


def test_merged_json_counts_once_if_it_can_and_warns_if_not(tmp_path, warnings_logged):
    made = fleet(tmp_path / "saves")
    opscope.load(tmp_path / "saves").save(tmp_path / "all.json")
    tree = opscope.load(tmp_path)
    assert (tree.latency.count, len(tree.runs), len(tree.history)) == (60, 60, 20)
    assert {minute.latency.count for minute in tree.history} == {3}
    shutil.rmtree(tmp_path / "saves")
    made[0].run(30)
    save(tmp_path / "later", made[0])
    assert opscope.load(tmp_path).latency.count == 81
    assert "counted twice" in warnings_logged.pop()
