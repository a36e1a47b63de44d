import os
import select
import signal
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len
from rich.console import Console

from opscope._cli import top
from opscope._cli.main import main
from opscope._cli.top_frame import frame
from tests.backends_under_test import X
from tests.following import OPSCOPE, counters, eventually, glanced, slow_run, started

MS = 10**6


@pytest.fixture
def show(monkeypatch):
    """A function that gives the screen's lines, once the folder holds these models at this time."""
    view = top.Top(Path("folder"))

    def lines(now_s, *models, problems=(), width=100, height=None):
        monkeypatch.setattr(top, "read_status_quietly", lambda _: (models, list(problems)))
        view.read(now_s)
        console = Console(width=width, color_system=None)
        with console.capture() as captured:
            console.print(frame("folder", view.models, view.problems, width, height))
        return captured.get().splitlines()[1:]

    return lines


def words(lines):
    return [" ".join(line.split()) for line in lines if line.strip()]


def test_a_frame_shows_the_recent_beside_the_lifetime(show):
    show(0, glanced(counters([MS] * 1000, a=("Conv", 1000, 900 * MS), b=("Add", 1000, MS))))
    now = counters(
        [MS] * 1000 + [8 * MS] * 10, 1, a=("Conv", 1010, 920 * MS), b=("Add", 1010, 61 * MS)
    )
    slow_runs = [slow_run("older", 5), slow_run(None, 6, "it broke")]
    assert words(show(2, glanced(now, workers=3, slow_runs=slow_runs))) == [
        "model backend workers over runs runs/s failed p50 p99",
        "m onnxruntime 3 lifetime 1,010 - 1 1.01 ms 1.01 ms",
        "last 2 s 10 5.0 1 8.00 ms 8.00 ms",
        "Costliest operators (last 2 s)",
        "operator type calls per call share",
        "b Add 10 6.00 ms 75.00%",
        "a Conv 10 2.00 ms 25.00%",
        "Latest slow runs",
        "started (UTC) tag took usual pid error",
        "01-02 03:04:06 - 50.0 ms 1.00 ms 77 it broke",
        "01-02 03:04:05 older 50.0 ms 1.00 ms 77",
    ]


def test_an_old_spike_leaves_the_recent_figures(show):
    for second in range(13):
        lines = show(second, glanced(counters([900 * MS] * min(second, 1) + [MS] * second)))
    assert words(lines)[1:] == [
        "m onnxruntime 1 lifetime 13 - 0 1.01 ms 900 ms",
        "last 10 s 10 1.0 0 1.01 ms 1.01 ms",
    ]


def sized(**classes):
    """Counters of runs that are given as `label=(runs, milliseconds each)`."""
    return replace(
        counters([ms * MS for runs, ms in classes.values() for _ in range(runs)]),
        class_runs={label: runs for label, (runs, _) in classes.items()},
        class_ns={label: runs * ms * MS for label, (runs, ms) in classes.items()},
    )


def test_it_shows_which_sizes_take_the_time(show):
    assert words(show(0, glanced(sized(short=(30, 1), long=(1, 10)))))[2:] == [
        "Sizes (lifetime)",
        "size runs mean share",
        "short 30 1.00 ms 75.00%",
        "long 1 10.0 ms 25.00%",
    ]
    assert words(show(2, glanced(sized(short=(30, 1), long=(5, 10)))))[3:] == [
        "Sizes (last 2 s)",
        "size runs mean share",
        "long 4 10.0 ms 100.00%",
    ]


def test_one_fixed_shape_has_no_sizes(show):
    assert len(words(show(0, glanced(sized(**{"fixed shape": (3, 1)}))))) == 2


def test_it_warns_if_one_run_may_decide_the_costliest_operator(show):
    totals = counters([MS] * 99 + [200 * MS], a=("Conv", 100, 90 * MS), b=("Add", 100, 201 * MS))
    assert words(show(0, glanced(totals)))[-1] == (
        "One slow run may decide this order: 200 ms (p50 1.01 ms)."
    )
    mixed = counters([MS] * 6 + [9 * MS] * 4, a=("Conv", 10, 20 * MS))
    assert words(show(1, glanced(mixed)))[-1].startswith("a Conv")


def test_a_skipped_or_deleted_file_makes_no_false_rate(show):
    readings = [(100, []), (10, ["skipped"]), (101, []), (5, [])]
    for second, (runs, problems) in enumerate(readings):
        lines = words(show(second, glanced(counters([MS] * runs)), problems=problems))
        assert lines[: len(problems)] == problems
        assert not any(line.startswith("last") for line in lines)


def test_long_and_hostile_text_stays_text_and_fits(show):
    text = "[bold]\x1b[2J\n" + "卷" * 80
    totals = counters([MS], **{f"{text}{n}": (text, 1, MS) for n in range(30)})
    slow_runs = [slow_run(text, second, text) for second in range(30)]
    models = [glanced(totals, text, mark, slow_runs=slow_runs) for mark in "ab"]
    lines = show(0, *models, problems=[text], width=80, height=24)
    assert len(lines) + 1 == 24
    assert all(line.isprintable() and cell_len(line) <= 80 for line in lines)
    assert lines[0].startswith("[bold]\\x1b[2J\\n卷")
    first, second = (line for line in words(lines) if " lifetime " in line)
    assert first.endswith("1.00 ms 1.00 ms") and "~2" in second
    assert "Latest slow runs" in lines


def test_without_a_terminal_it_prints_one_frame(backend, folder, capsys):
    with backend.session(directory=folder, name="chain") as session:
        for _ in range(7):
            session.run(X)
        assert main(["top", str(folder), "--interval", "0.05"]) == 0
    output = capsys.readouterr().out
    assert "\x1b" not in output
    lines = words(output.splitlines())
    assert lines[2].startswith(f"chain {backend.name} 1 lifetime 7 - 0")
    label = session.profile().shape_classes[0].label
    if label != "fixed shape":
        assert lines.pop(4) == "Sizes (lifetime)"
        assert [lines.pop(4) for _ in range(2)][1].startswith(f"{label} 7 ")
    assert lines[4] == "Costliest operators (lifetime)"
    assert any(line.startswith("second ") for line in lines)


@pytest.mark.parametrize("interval", ["0", "nan", "1e30"])
def test_a_bad_interval_is_refused(tmp_path, capsys, interval):
    assert main(["top", str(tmp_path), "--interval", interval]) == 2
    assert "--interval" in capsys.readouterr().err


def test_one_frame_needs_a_folder(tmp_path, capsys):
    assert main(["top", str(tmp_path / "absent"), "--once"]) == 2
    assert "does not exist" in capsys.readouterr().err
    assert main(["top", str(tmp_path), "--once"]) == 0
    assert "there are none here yet" in capsys.readouterr().out


@pytest.mark.parametrize("backend", ["tflite"], indirect=True)
def test_live_it_waits_for_recordings_and_leaves_at_ctrl_c(backend, folder):
    screen, terminal = os.openpty()
    seen = bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 1 << 16))
        return text in seen

    command = *OPSCOPE, "top", folder, "--interval", 0.1
    with started(*command, stdout=terminal, env={"TERM": "xterm"}) as process:
        eventually(lambda: shows(b"Waiting for recordings"))
        with backend.session(directory=folder, name="chain") as session:
            session.run(X)
            eventually(lambda: shows(b"Costliest operators"))
            (folder / "bad.opscope").write_bytes(b"x" * 5000)
            eventually(lambda: shows(b"bad.opscope' is skipped"))
        process.send_signal(signal.SIGINT)
        eventually(lambda: shows(b"\x1b[?1049l"))  # The screen is given back.
        assert (process.communicate()[1], process.returncode) == ("", 0)
    os.close(screen)
    os.close(terminal)
