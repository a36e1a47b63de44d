import pytest

from opscope._cli.main import main
from opscope._profile.columns import ABSENT
from opscope._profile.runs import Novelty
from tests.profiles import LAYERS, MS, RunRow, make_profile
from tests.profiles import layered_run as run

LARGE = {"x": (100, 4)}


@pytest.fixture
def explain(tmp_path, capsys):
    stall = run(stalls={"conv": 60}, outside=4, id=30, tag="stall", usual_ns=7 * MS, cpu_ns=70 * MS)
    slow = [
        run(500, id=29, novelty=Novelty.FIRST_RUN),
        stall,
        run(100, id=31, input_shapes=LARGE),
        run(turns=20, id=2, pid=7, tag="pair"),
    ]
    ring = [run(cpu_ns=7 * MS)] * 20 + [run(tag="pair"), run(tag="卷" * 21), stall]
    path = tmp_path / "profile.json"
    make_profile(LAYERS, ring, slow, [run(100, id=32, input_shapes=LARGE)]).save(path)

    def explain(*options, status=0):
        assert main(["explain", str(path), *options]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return explain


def test_the_worst_run_is_neither_warm_up_nor_a_large_one(explain):
    assert explain() == explain("--tag", "stall") == explain("--run", "30")
    assert explain().splitlines() == [
        'Run 30 (tag "stall") took 70.0 ms, 10x the usual 7.00 ms of 22 runs with the same input '
        "shapes. One",
        'operator was slow. The largest excess was in "conv" (Conv), inside "partition" '
        "(Delegate): 61.0 ms",
        "against the usual 1.00 ms. The thread was on the CPU for 70.0 ms of the run.",
        "",
        "Started  2026-01-01 00:00:00.124 UTC",
        "Process  4242 on box, thread 4243",
        "Inputs   x [1, 4]",
        "",
        "operator             type    usual  this run   excess",
        "conv                 Conv  1.00 ms   61.0 ms  60.0 ms",
        "(outside operators)        1.00 ms   4.00 ms  3.00 ms",
    ]


def test_of_several_runs_with_one_id_the_worst_is_explained_and_the_rest_listed(explain):
    out = explain("--run", "2")
    assert "turned 20 times" in " ".join(out.split())
    assert "the worst of 2 runs that match" in out
    assert out.splitlines()[-1].split()[:3] == ["2", "4242", "box"]
    chosen = explain("--run", "2", "--pid", "4242")
    assert chosen.startswith("Run 2 ")
    assert "that match" not in chosen


def test_a_process_is_chosen_among_the_runs_with_a_tag(explain):
    out = explain("--tag", "pair")
    assert out.startswith('Request "pair"') and "turned 20 times" in " ".join(out.split())
    assert explain("--tag", "pair", "--pid", "4242").startswith("Run 21 ")


def test_a_long_tag_is_cut_as_it_was_when_recorded(explain):
    assert explain("--tag", "卷" * 30).startswith("Run 22 ")


def test_nothing_matches(explain, tmp_path):
    error = explain("--tag", "stall", "--pid", "7", status=2)
    assert "no run with tag 'stall' and pid 7 among the latest 23 and the 4 kept as slow" in error
    make_profile().save(tmp_path / "profile.json")
    assert "holds no runs" in explain(status=2)


def test_with_no_slow_run_the_worst_is_the_latest_that_was_abandoned(tmp_path, capsys):
    died = [RunRow(0, id=0, error="it died", tag=tag) for tag in ("earlier", "later")]
    ring = [run(500, novelty=Novelty.FIRST_RUN)] + [run()] * 100
    make_profile(LAYERS, ring, died).save(tmp_path / "profile.json")
    assert main(["explain", str(tmp_path / "profile.json")]) == 0
    assert capsys.readouterr().out.startswith('A run (tag "later") never ended')


def test_a_thread_that_is_not_known_is_left_out(tmp_path, capsys):
    make_profile(runs=[RunRow(thread=ABSENT)]).save(tmp_path / "profile.json")
    assert main(["explain", str(tmp_path / "profile.json")]) == 0
    assert "Process  4242 on box" in capsys.readouterr().out.splitlines()
