"""--since and --until."""

import csv
import json
import random
import time

import numpy as np
import pytest

import opscope
from opscope._analysis.size_totals import size_totals
from opscope._api.profile import data_of
from opscope._cli.main import main
from opscope._profile.history import MINUTE_NS
from opscope._profile.stats import histogram_of
from tests import profiles
from tests.backends_under_test import ONNX, TFLITE, X, installed
from tests.saving.slots import START, Slot, as_of_0_2_0, at, read, save
from tests.schema import check_file

SPAN = "from 2026-01-01 00:12 to 2026-01-01 00:15 UTC"
WINDOW = ["--since", at(12), "--until", at(15)]


def assert_counts(profile, runs):
    expected = profiles.stats_of(run.ns for run in runs)
    assert (profile.latency.count, profile.latency.total_ns) == (expected.count, expected.total_ns)
    assert list(map(list, histogram_of(profile.latency))) == list(map(list, histogram_of(expected)))
    assert {each.name: (each.time.count, each.self_ns) for each in profile.operators} == {
        name: (len(runs), sum(run.operator_ns[k] for run in runs))
        for k, name in enumerate(("first", "second"))
    }
    assert profile.failed_runs == sum(run.has_failed for run in runs)
    assert profile.remainder_ns == sum(run.ns - sum(run.operator_ns) for run in runs)


@pytest.mark.parametrize("seed", range(8))
def test_a_window_has_exactly_its_runs_or_says_how_many_it_may_lack(seed, tmp_path):
    chance = random.Random(seed)
    has_gaps = seed % 2
    made = [
        Slot(f"s{n}", chance.randint(1, 6) if has_gaps else 13, order=(n % 2, 1 - n % 2))
        for n in range(3)
    ]
    for slot in made:
        for minute in range(chance.randint(0, 20), chance.randint(30, 60)):
            for turn in range(chance.randint(1, 3)):
                slot.run(minute, chance.randint(1000, 90_000), chance.random() < 0.1)
                if chance.random() < 0.05 or (minute % 12 == 0 and not turn):
                    save(tmp_path / f"{chance.random()}", slot)
        save(tmp_path / slot.name, slot)
    for since, until in [
        (0, 99),
        (5, 99),
        *((x, x + chance.randint(13, 30)) for x in range(8, 24)),
    ]:
        profile = read(tmp_path, "--since", at(since), "--until", at(until))
        runs = [run for slot in made for run in slot.made if since <= run.minute < until]
        unplaced = profile.window.unplaced_runs
        assert has_gaps or not unplaced
        if unplaced:
            assert profile.latency.count <= len(runs) <= profile.latency.count + unplaced
        else:
            assert_counts(profile, runs)
        kept = [run.started_at.minute for run in (*profile.runs, *profile.slow_runs)]
        assert all(
            since <= x < until for x in (*kept, *(m.number - START for m in profile.minutes))
        )


def steady(minutes, slot=None):
    slot = slot or Slot("pod")
    for minute in minutes:
        slot.run(minute, 4000 + 400 * minute)
    return slot


def test_the_difference_of_two_saves_covers_the_minutes_that_neither_has(tmp_path):
    save(tmp_path / "a", slot := steady(range(10), Slot("pod", history=3)))
    save(tmp_path / "b", steady(range(10, 30), slot))
    whole_gap = read(tmp_path, "--since", at(8))
    assert_counts(whole_gap, slot.made[8:])
    assert (len(whole_gap.minutes), whole_gap.window.unplaced_runs) == (5, 0)
    half_gap = read(tmp_path, "--since", at(20))
    assert_counts(half_gap, slot.made[27:])
    assert half_gap.window.unplaced_runs == 17


def test_a_window_has_the_runs_that_were_cleared_after_a_save(tmp_path):
    save(tmp_path / "a", slot := steady(range(5)))
    slot.clear()
    save(tmp_path / "b", steady(range(5, 8), slot))
    assert_counts(read(tmp_path, "--since", at(0)), slot.made)


def test_no_lifetime_figure_is_left_in_a_window_unless_it_holds_the_whole_life(tmp_path):
    file = save(tmp_path / "pod", steady(range(20)))
    part, whole = read(file, *WINDOW), read(file, "--since", at(0))
    assert (part.latency.min_ns, part.latency.max_ns) == (8800, 9600)
    assert {(each.time.max_ns, each.time.percentile(99)) for each in part.operators} == {
        (None, None)
    }
    assert (part.first_run_ns, part.classes, part.overwritten_runs) == (None, (), 3)
    assert whole.operators == opscope.load(file).operators


@pytest.mark.parametrize("rows", [(3, 8), (8,)])
def test_the_sizes_of_a_window_have_the_labels_of_the_lifetime(rows, folder, tmp_path):
    session = ONNX.session(directory=folder)
    for name in "ab":
        session.recorder.clear()  # So the window is a sum of minutes, without the slot's classes.
        for count in rows:
            session.run(X.repeat(count, 0))
        assert main(["save", str(folder), "-o", str(tmp_path / name)]) == 0
    sizes = size_totals(read(tmp_path, "--since", "1h"))
    assert not sizes.is_lifetime
    expected = {each.label: 2 for each in session.profile().shape_classes}
    assert {each.label: each.latency.count for each in sizes.classes} == expected


def test_real_minutes_tell_the_failed_and_the_timed_runs(folder):
    """The recorder's own figures by the minute, here after a takeover and a clear."""
    for turn in range(2):
        with installed(TFLITE).session("lookup", directory=folder, sample_every=3) as session:
            for index in [0, 99, *["clear"] * turn, 1, 2, 99, 3, 0]:
                try:
                    session.recorder.clear() if index == "clear" else session.run(np.int64([index]))
                except opscope.OpscopeError:
                    continue
            own = data_of(session.profile())
        del session
    for data, failed in [(own, 1), (data_of(opscope.load(folder)), 3)]:
        sums = list(map(sum, zip(*(row.subsets for row in data.minutes), strict=True)))
        assert sums == [failed, data.timed_runs, 0, 0, data.timed_ns]
        assert 0 < data.timed_runs < data.latency.count
    assert read(folder, "--since", "5m").latency.count == 12


def test_old_minutes_do_not_pass_a_guess_off_as_a_figure(tmp_path, capsys):
    slot = steady(range(20))
    as_of_0_2_0(slot.profile()).save(file := tmp_path / "old.json")
    assert_counts(read(file, *WINDOW), slot.made[12:15])
    slot.run(20, has_failed=True)
    as_of_0_2_0(slot.profile()).save(file)
    assert read(file, *WINDOW).remainder_ns is None
    assert main(["summary", str(file), *WINDOW]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "Runs 3 Latency" in text
    assert "the number of failed runs and the time outside operators" in text


@pytest.mark.parametrize(
    "words",
    [
        "summary {file} --brief",
        "explain {file}",
        "advise {file}",
        "diff {file} {file}",
        "diff {file} {file} --format markdown",
        "export {file} -o {out}.pprof",
        "export {file} -o {out}.trace.json",
    ],
)
def test_every_command_names_the_window(words, tmp_path, capsys):
    file = save(tmp_path / "pod", steady(range(16)))
    assert main([*words.format(file=file, out=tmp_path / "out").split(), *WINDOW]) == 0
    assert f"only the runs that ended {SPAN}" in " ".join("".join(capsys.readouterr()).split())


def test_files_that_are_made_from_a_window_say_so(tmp_path, capsys):
    file, out = str(save(tmp_path / "pod", steady(range(16)))), tmp_path / "out"
    assert main(["diff", file, file, "--format", "json", "--since", at(12)]) == 0
    window = json.loads(capsys.readouterr().out)["after"]["window"]
    assert window == {"since": "2026-01-01T00:12:00Z", "until": None, "unplaced_runs": 0}

    assert main(["export", file, "-o", str(out), "-f", "csv", *WINDOW]) == 0
    row = next(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
    assert (row["calls"], row["p99_ns"], row["window_until"][:16]) == ("3", "", at(15))
    assert main(["export", file, "-o", str(out), "-f", "speedscope", *WINDOW]) == 0
    assert SPAN in out.read_text()
    assert "Lifetime" not in out.read_text()

    assert main(["save", file, "-o", str(out), *WINDOW]) == 0
    opscope.load(out).save(tmp_path / "cut.json")
    check_file(tmp_path / "cut.json")
    cut = opscope.load(tmp_path / "cut.json")
    assert SPAN in cut.summary()
    assert f"3 runs {SPAN}" in repr(cut)
    assert read(tmp_path / "cut.json", "--since", at(14)).latency.count == 1
    assert opscope.load(tmp_path).latency.count == 16
    with pytest.raises(opscope.OpscopeError, match="only one was cut to a window"):
        opscope.merge([cut, opscope.load(file)])


def test_saves_of_windows_that_follow_each_other_add_up(tmp_path):
    file = save(tmp_path / "pod", slot := steady(range(10)))
    (cuts := tmp_path / "cuts").mkdir()
    for name, option in [("a", "--until"), ("b", "--since"), ("c", "--since")]:
        assert main(["save", str(file), "-o", str(cuts / name), option, at(4)]) == 0
    assert_counts(read(cuts), slot.made)


@pytest.mark.parametrize(
    ("text", "since", "until"),
    [
        ("2026-01-01", 0, 0),
        ("2026-01-01 00:07", 7, 7),
        (" 2026-01-01T00:07:30.250Z", 7, 8),
        ("2026-01-01 00:07:00 UTC", 7, 7),
        ("2026-01-01T05:37+05:30", 7, 7),
        ("2025-12-31T19:07-0500", 7, 7),
        ("90s", 58, 59),
        ("0.5h ago", 30, 30),
        ("1h 1m", -1, -1),
        ("now", 60, 60),
    ],
)
def test_a_time_is_widened_to_whole_minutes(text, since, until, tmp_path, monkeypatch):
    file = save(tmp_path / "pod", steady([-5, 70]))
    monkeypatch.setattr(time, "time_ns", lambda: (START + 60) * MINUTE_NS)
    assert read(file, "--since", text).window.since == START + since
    assert read(file, "--until", text).window.until == START + until


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        *((f"--since {x}", "must be an age such as") for x in ("yesterday", "5", "1M", "14:30")),
        ("--until 2026-02-30", "is not a time: day"),
        ("--until 0001-01-01", "must be between 1970 and"),
        ("--since 1h --until 2h", "must be before --until"),
        (f"--since {at(40)}", "its runs ended from 2026-01-01 00:00 to 2026-01-01 00:20 UTC"),
        (f"--until {at(4)}", "no longer has the history to tell which of 10 runs ended before"),
    ],
)
def test_a_window_that_cannot_be_given_is_an_error(words, problem, tmp_path, capsys):
    file = save(tmp_path / "pod", steady(range(20)))
    assert main(["summary", str(file), *words.split()]) == 2
    assert problem in capsys.readouterr().err


def test_another_tools_profile_has_no_window(tmp_path, capsys):
    profiles.ticks_profile().save(tmp_path / "log.json")
    assert main(["summary", str(tmp_path / "log.json"), "--since", "1h"]) == 2
    assert "does not say when its runs were" in capsys.readouterr().err
