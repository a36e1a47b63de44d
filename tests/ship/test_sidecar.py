"""The shipper as a process: signals, kills, outages, a full spool and pruning."""

import contextlib
import fcntl
import itertools
import os
import shutil
import sqlite3

import pytest

import opscope
from opscope._cli.main import main
from opscope._ship import spool, store
from tests.backends_under_test import ONNX, X
from tests.following import eventually
from tests.ship.shipping import early_in_a_minute, files_in, move_minutes, run_tagged, stop
from tests.support import run_python

QUICK = ("--interval", "0.2")


def test_it_waits_for_the_folder_and_ships_the_open_minute_at_sigterm(shipping):
    with shipping.sidecar(*QUICK) as shipper:
        assert "Waiting for it" in shipper.stderr.readline()
        assert not shipping.folder.exists()
        run_tagged(ONNX.session(directory=shipping.folder), range(10))
        eventually(lambda: len(shipping.tags()) == 10)
        # A new folder of the same name is followed too, and the old one's open minute is not lost.
        shutil.rmtree(shipping.folder)
        session = ONNX.session(directory=shipping.folder)
        run_tagged(session, range(10, 15))
        eventually(lambda: len(shipping.tags()) == 15)
        run_tagged(session, range(15, 20))
        assert stop(shipper) == ""
    assert (shipping.tags(), shipping.counted()) == (list(range(20)), (20, 0))


def test_a_minute_waits_until_it_has_ended(shipping):
    with shipping.sidecar(*QUICK) as shipper:
        elsewhere = shipping.folder.with_name("elsewhere")
        early_in_a_minute()
        run_tagged(ONNX.session(directory=elsewhere), range(10))
        move_minutes(elsewhere, 1)
        run_tagged(ONNX.session(directory=elsewhere), range(10, 13))
        elsewhere.rename(shipping.folder)
        eventually(lambda: files_in(shipping.store, "minutes"))
        assert shipping.counted() == (10, 0)
        stop(shipper)
    assert shipping.column("SELECT calls FROM minutes WHERE operator IS NULL ORDER BY minute") == [
        10,
        3,
    ]


def test_it_keeps_up_with_forked_workers_whose_rings_wrap(shipping):
    program = """
        import os, sys, time
        from tests.backends_under_test import ONNX
        from tests.ship.shipping import run_tagged
        session = ONNX.session(directory=sys.argv[1], buffer_events=400)  # As many runs.
        children = [pid := os.fork(), pid and os.fork()]
        worker = [*children, 0].index(0)
        for first in range(worker * 600, worker * 600 + 600, 10):
            run_tagged(session, range(first, first + 10))
            time.sleep(0.04)
        os._exit(any([os.waitpid(pid, 0)[1] for pid in children * all(children)]))
    """
    with shipping.sidecar() as shipper:
        run_python(program, shipping.folder)
        assert not shipping.store.exists()
        assert "missed" not in stop(shipper)
    assert (shipping.tags(), shipping.counted()) == (list(range(1800)), (1800, 0))
    assert shipping.column("SELECT count(DISTINCT pid) FROM runs") == [3]


KILLED = """
    import itertools, os, signal, sys
    import opscope._ship.shipper
    from opscope._cli.main import main
    from opscope._ship import store
    from opscope._ship.spool import Spool

    def kill_around(owner, name):
        function = getattr(owner, name)
        def step():
            if next(steps) == last_step:
                os.kill(os.getpid(), signal.SIGKILL)
        def wrapped(*arguments):
            step()
            function(*arguments)
            step()
        setattr(owner, name, wrapped)

    for owner, name in [(Spool, "add"), (Spool, "seal"), (Spool, "remove"), (store, "sync")]:
        kill_around(owner, name)
    os.chdir(sys.argv[1])
    for last_step in itertools.count():
        os.system(f"cp -r {sys.argv[2]} {last_step}")
        steps, arguments = itertools.count(), ["ship", str(last_step), "--once", "--prune"]
        arguments += ["--to", f"store/{last_step}", "--spool", f"spool/{last_step}"]
        if not os.fork():
            os._exit(main(arguments))
        if not os.wait()[1]:
            break
"""


def test_a_kill_at_any_step_loses_and_repeats_nothing(shipping, tmp_path):
    session = ONNX.session(directory=shipping.folder, buffer_events=60)
    run_tagged(session, range(25))
    slow_runs = sorted(run.id for run in session.profile().slow_runs)
    run_python(KILLED, tmp_path, shipping.folder)
    steps = [path.name for path in (tmp_path / "spool").iterdir()]
    assert len(steps) > 20
    for step in steps:
        shipping.folder = tmp_path / step
        shipping.spool, shipping.store = tmp_path / "spool" / step, tmp_path / "store" / step
        shipping.once("--prune")
        assert (shipping.tags(), shipping.counted()) == (list(range(5, 25)), (25, 5))
        assert shipping.column("SELECT run_id FROM slow_runs ORDER BY 1") == slow_runs
        assert not [*shipping.folder.iterdir(), *shipping.store.rglob(".*")]


def test_rows_wait_in_the_spool_while_the_store_is_down(shipping):
    shipping.store.touch()  # A file, where a folder is needed.
    session = ONNX.session(directory=shipping.folder)
    run_tagged(session, range(10))
    with shipping.sidecar(*QUICK) as shipper:
        assert "The rows wait in the spool" in shipper.stderr.readline()
        shipping.store.unlink()
        eventually(lambda: len(shipping.tags()) == 10)
        shipping.store.rename(away := shipping.store.with_name("away"))
        shipping.store.touch()
        run_tagged(session, range(10, 20))
        assert f"The rows wait in {shipping.spool}" in stop(shipper, status=2)
    shutil.rmtree(shipping.folder)
    shipping.folder.mkdir()
    shipping.store.unlink()
    away.rename(shipping.store)
    shipping.once()
    assert (shipping.tags(), shipping.counted()) == (list(range(20)), (20, 0))


def test_a_full_spool_misses_runs_and_keeps_the_totals(shipping, monkeypatch, capsys):
    monkeypatch.setattr(spool, "MAX_BYTES", 512 << 10)
    shipping.store.touch()
    session = ONNX.session(directory=shipping.folder, buffer_events=1500)
    for turn in range(40):
        for _ in range(500):
            with opscope.tag(os.urandom(32).hex()):
                session.run(X)
        shipping.once(status=2)
        assert turn < 5 or (shipping.spool / "spool.sqlite").stat().st_size < 1.1 * (512 << 10)
    shipping.store.unlink()
    shipping.once()
    counted, missed = shipping.counted()
    assert f"missed {missed:,} runs" in capsys.readouterr().err
    ids = shipping.column("SELECT run_id FROM runs ORDER BY 1")
    assert (counted, len(ids) + missed) == (20_000, 20_000) and missed > 5000
    # The oldest rows were kept, and the ring still had the newest.
    assert ids == [*range(1, len(ids) - 1498), *range(18_502, 20_001)]
    assert (shipping.spool / "spool.sqlite").stat().st_size < 64 << 10


def test_a_long_outage_gives_files_of_a_bounded_size(shipping, monkeypatch):
    session = ONNX.session(directory=shipping.folder)
    monkeypatch.setattr(spool, "_FILE_BYTES", 1)
    with monkeypatch.context() as patch:
        patch.setattr(spool.Spool, "seal", lambda self: None)
        for first in (0, 10, 20):
            run_tagged(session, range(first, first + 10))
            shipping.once()
    shipping.once()
    assert (len(files_in(shipping.store, "runs")), shipping.tags()) == (3, list(range(30)))


def test_a_second_shipper_is_refused(shipping, tmp_path, capsys):
    session = ONNX.session(directory=shipping.folder)
    run_tagged(session, range(3))
    with shipping.sidecar(*QUICK) as shipper:
        eventually(shipping.tags)
        shipping.once(status=2)
        assert "another shipper is using it" in capsys.readouterr().err
        shipping.once("--spool", tmp_path / "other", status=2)
        assert "another shipper is reading" in capsys.readouterr().err
        run_tagged(ONNX.session(directory=shipping.folder), [3])
        stop(shipper)
    assert shipping.tags() == [0, 1, 2, 3]


def test_it_ships_on_a_python_that_was_built_for_an_old_glibc(shipping, monkeypatch):
    """Such as conda-forge's 3.12.3."""
    for name in ("F_OFD_GETLK", "F_OFD_SETLK"):
        monkeypatch.delattr(fcntl, name, raising=False)
    run_tagged(ONNX.session(directory=shipping.folder), range(3))
    shipping.once()
    assert shipping.tags() == [0, 1, 2]


def test_prune_deletes_only_ended_slots_that_are_stored(shipping):
    live = ONNX.session(directory=shipping.folder, name="live")
    run_tagged(live, range(3))
    run_tagged(ONNX.session(directory=shipping.folder, name="ended"), range(3, 6))
    shipping.store.touch()
    shipping.once("--prune", status=2)
    assert len(list(shipping.folder.iterdir())) == 2
    shipping.store.unlink()
    with shipping.sidecar("--prune", *QUICK) as shipper:
        eventually(lambda: not list(shipping.folder.glob("ended.*")))
        assert shipping.counted() == (6, 0)
        run_tagged(ONNX.session(directory=shipping.folder, name="ended"), range(6, 9))
        stop(shipper)
    assert [each.model.name for each in opscope.load_all(shipping.folder)] == ["live"]
    assert (shipping.tags(), shipping.counted()) == (list(range(9)), (9, 0))


def test_prune_spares_a_slot_that_got_runs_during_the_upload(shipping, monkeypatch):
    tags, put = itertools.count(), store.Store.put

    def put_and_restart(*arguments):
        put(*arguments)
        run_tagged(ONNX.session(directory=shipping.folder), [next(tags)])

    run_tagged(ONNX.session(directory=shipping.folder), [next(tags)])
    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "put", put_and_restart)
        shipping.once("--prune")
    assert list(shipping.folder.iterdir())
    shipping.once("--prune")
    assert not list(shipping.folder.iterdir())
    assert shipping.tags() == list(range(next(tags)))


def test_the_default_spool_remembers_the_folder(shipping, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    run_tagged(ONNX.session(directory=shipping.folder), range(3))
    for folder in (shipping.folder, f"{shipping.folder}/../{shipping.folder.name}/"):
        assert main(["ship", str(folder), "--to", shipping.store.as_uri(), "--once"]) == 0
    assert shipping.tags() == [0, 1, 2]
    (database,) = (tmp_path / "state" / "opscope").glob("*/*")
    assert database.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "No such file or directory"),
        (("--interval", "0"), "must be a number of seconds"),
        (("--interval", "nan"), "must be a number of seconds"),
        (("--to", ""), "--to is empty"),
        (("--to", "nothing://user:hunter2@place"), "cannot ship to nothing://place: "),
        (
            ("--to", "nothing://user:hunter2@a place?sig=hunter2"),
            "cannot ship to nothing://a place",
        ),
        (("--to", "nothing://user:hun/ter2@place"), "write those three as %2F"),
        (("--spool", "/dev/null/spool"), "cannot use the spool in /dev/null/spool"),
    ],
)
def test_bad_arguments_are_named(shipping, capsys, flags, message):
    shipping.once(*flags, status=2)
    errors = capsys.readouterr().err
    assert message in errors and "ter2" not in errors and errors.count("\n") == 1


def test_it_says_that_saves_and_folders_below_are_not_shipped(shipping, capsys):
    below, save = shipping.folder / "pod", shipping.folder / "saved"
    shipping.folder.mkdir()
    run_tagged(ONNX.session(directory=below), range(3))
    assert main(["save", str(below), "-o", str(save)]) == 0
    shipping.once()
    assert f"{shipping.folder} holds no recording file" in capsys.readouterr().err
    shipping.folder = save
    assert main(shipping.arguments()) == 2  # A sidecar would otherwise wait for ever.
    assert "is a save" in capsys.readouterr().err
    shipping.folder = below
    shipping.once()
    assert (shipping.tags(), capsys.readouterr().err) == ([0, 1, 2], "")


def test_a_spool_that_is_newer_or_damaged_is_left_alone(shipping, capsys):
    shipping.spool.mkdir()
    path = shipping.spool / "spool.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    shipping.once(status=2)
    assert "of format 2, which needs a newer opscope" in capsys.readouterr().err
    path.write_text("not a spool" * 99)
    shipping.once(status=2)
    assert f"cannot use the spool in {shipping.spool}" in capsys.readouterr().err
    assert path.read_text() == "not a spool" * 99


def test_without_pyarrow_it_says_what_to_install(shipping):
    program = """
        import sys
        sys.modules["pyarrow"] = None
        from opscope._cli.main import main
        sys.exit(main(sys.argv[1:]))
    """
    assert "`parquet` extra" in run_python(program, *shipping.arguments(), status=2).stderr
