"""`explain --tag`, for a request of several runs."""

import pytest

import opscope
from opscope._api.profile import data_of
from opscope._cli.main import main
from opscope._profile.model_info import ModelInfo
from tests.backends_under_test import X
from tests.profiles import MS, STARTED_AT_NS, RunRow, make_profile


def at(start_ms, took_ms, tag="r", **fields):
    return RunRow(
        round(took_ms * MS), started_at_ns=STARTED_AT_NS + round(start_ms * MS), tag=tag, **fields
    )


def model(name, usual_ms, runs, **fields):
    """Twenty ordinary runs from a minute before, and then `runs`, whose ids start at 21."""
    earlier = [at(-60_000 + 1000 * n, usual_ms, None) for n in range(20)]
    return make_profile(runs=earlier + runs, model=ModelInfo(name, f"1-{name}"), **fields)


@pytest.fixture
def explain(monkeypatch, capsys):
    def explain(profiles, *options, status=0):
        monkeypatch.setattr(
            "opscope._cli.explain.read_source", lambda *_: [*map(data_of, profiles)]
        )
        assert main(["explain", "folder", "--tag", "r", *options]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return explain


def words(text):
    return " ".join(text.split())


def rows(text):
    return [words(line) for line in text.split("\n\n")[1].splitlines()[1:]]


def ocr(stalled_ms=10):
    reads = [at(150 + 12 * n, 10) for n in range(4)] + [at(198, stalled_ms)]
    return [
        model("read", 10, reads),
        model("detect", 100, [at(0, 100)]),
        model("turn", 2, [at(140, 2), at(143, 2)]),
    ]


def test_models_are_in_order_of_time_and_the_run_that_lost_most_is_explained(explain):
    out = explain(ocr(stalled_ms=52))
    assert words(out).startswith(
        'Request "r" took 250 ms, with 8 runs of 3 models: 196 ms inside models, and 54.0 ms '
        "outside them, in the gaps between these runs. start gap model run took share note"
    )
    assert rows(out) == [
        "0 - detect 21 100 ms 40.00%",
        "140 ms 40.0 ms turn 21 2.00 ms 0.80%",
        "143 ms 1.00 ms turn 22 2.00 ms 0.80%",
        "150 ms 11.0 ms read 21..24 40.0 ms 16.00% 4 x 10.0 ms",
        "198 ms 2.00 ms read 25 52.0 ms 20.80% see below",
    ]
    assert 'Model read Run 25 (tag "r") took 52.0 ms, 5.2x the usual 10.0 ms' in words(out)


def test_with_no_slow_run_the_longest_is_shown(explain):
    out = explain(ocr(stalled_ms=11))
    assert "This is the longest run. Model detect Run 21" in words(out)
    assert rows(out)[-1].endswith("5 x 10.2 ms")


def test_a_run_of_the_request_is_chosen_by_its_id(explain):
    out = explain(ocr(stalled_ms=52), "--run", "23")
    assert "174 ms 2.00 ms read 23 10.0 ms 4.00% see below" in rows(out)
    assert 'Run 23 (tag "r") took 10.0 ms' in out
    assert "no run with tag 'r' and id 3" in explain(ocr(), "--run", "3", status=2)


def chat(prefill_ms, stalled_step=None):
    def shapes(new, past):
        return {"ids": (1, new), "cache": (1, 12, past, 64)}

    runs, start_ms = [at(0, prefill_ms, input_shapes=shapes(90, 0))], prefill_ms
    for step in range(40):
        took_ms = 90 if step == stalled_step else 20
        runs.append(at(start_ms + 1, took_ms, input_shapes=shapes(1, 90 + step)))
        start_ms += 1 + took_ms
    return [make_profile(runs=runs)]


@pytest.mark.parametrize("prefill_ms", [206, 20])
def test_a_prefill_is_apart_from_its_steps_however_short_it_is(explain, prefill_ms):
    prefill, steps = rows(explain(chat(prefill_ms)))
    assert prefill.startswith(f"0 - model.onnx 1 {prefill_ms}")
    assert " 40.0 ms model.onnx 2..41 800 ms " in steps and steps.endswith("40 x 20.0 ms")


def test_a_stalled_step_is_explained_before_a_longer_prefill(explain):
    out = explain(chat(206, stalled_step=10))
    assert [row.split("model.onnx")[1].split()[0] for row in rows(out)] == [
        "1",
        "2..11",
        "12",
        "13..41",
    ]
    assert 'Run 12 (tag "r") took 90.0 ms' in out


def test_a_long_gap_is_not_folded_away(explain):
    runs = [at(11 * n + 500 * (n >= 5), 10) for n in range(10)]
    assert "555 ms 501 ms m 26 10.0 ms 1.64%" in rows(explain([model("m", 10, runs)]))


def test_models_that_take_turns_get_one_row_each(explain):
    profiles = [
        model("encoder", 50, [at(0, 50)]),
        model("decoder", 2, [at(50 + 4 * n, 2) for n in range(100)]),
        model("joiner", 1, [at(53 + 4 * n, 1) for n in range(100)]),
    ]
    assert rows(explain(profiles))[1:] == [
        "50.0 ms - decoder 21..120 200 ms 44.44% 100 x 2.00 ms, in turns",
        "53.0 ms 100 ms joiner 21..120 100 ms 22.22% 100 x 1.00 ms, in turns",
    ]


def test_time_in_which_runs_overlap_counts_once(explain):
    profiles = [model("a", 100, [at(0, 100)]), model("b", 20, [at(10, 20), at(110, 20)])]
    out = words(explain(profiles))
    assert "took 130 ms, with 3 runs of 2 models: 120 ms inside models, and 10.0 ms outside" in out
    assert "Runs overlapped, so their own times add up to 140 ms." in out


def test_several_hosts_are_named(explain):
    out = explain([model("a", 10, [at(0, 10)]), model("b", 10, [at(20, 10, host="far", pid=7)])])
    assert "It ran on box and far, so the order and the gaps are only as exact" in words(out)
    assert rows(out)[1].startswith("20.0 ms 10.0 ms b 7 on far 21")


@pytest.mark.parametrize(
    ("ring", "slow", "is_lost"),
    [
        ([at(-900, 10, None, id=50), at(20, 10, id=51)], [], False),
        ([at(20, 10, id=51)], [], True),
        ([at(-5, 1, None, id=50), at(20, 10, id=51)], [], True),
        ([at(900, 10, None, id=90)], [at(20, 10, id=51)], True),
        ([at(-900, 10, None, id=9, pid=7)], [at(20, 10, id=51)], True),
        ([at(20, 10, id=1), at(900, 10, None, id=90, pid=7)], [], False),
    ],
    ids=["reaches back", "at its edge", "near it", "kept as slow", "taken over", "another's ring"],
)
def test_runs_that_the_ring_may_have_lost_are_admitted(explain, ring, slow, is_lost):
    wrapped = make_profile(runs=ring, slow=slow, overwritten_runs=49)
    out = words(explain([model("first", 10, [at(0, 10)]), wrapped]))
    assert ("Runs of model.onnx from that time were overwritten" in out) == is_lost
    assert ("took at least 30.0 ms, with 2 runs" in out) == is_lost


def test_a_run_that_is_kept_as_slow_too_counts_once(explain):
    stall = at(11, 90, id=22)
    assert "with 2 runs: 100 ms inside" in explain(
        [model("m", 10, [at(0, 10), stall], slow=[stall])]
    )


def test_a_tag_that_comes_back_after_a_pause_is_another_request(explain):
    profiles = [
        model("a", 10, [at(0, 10), at(60_000, 10), at(120_000, 10)]),
        model("b", 10, [at(30_000, 10), at(60_010, 80), at(120_010, 10)]),
    ]
    out = explain(profiles)
    assert out.startswith('Request "r" took 90.0 ms, with 2 runs')
    assert "3 requests had this tag" in out
    assert [words(line) for line in out.splitlines()[-2:]] == [
        "2026-01-01 00:00:00 2 30.0 s 21 4242",
        "2026-01-01 00:02:00 2 20.0 ms 23 4242",
    ]
    assert "20.0 ms inside models, and 30.0 s outside" in words(explain(profiles, "--run", "21"))


def test_a_tag_that_many_requests_share_is_short_and_says_so(explain):
    runs = [at(100 * n, 300 if n == 700 else 10, thread=n % 4) for n in range(3000)]
    out = explain([model("m", 10, runs)])
    assert "If several requests had this tag" in words(out)
    assert len(rows(out)) == 3 and 'Run 721 (tag "r") took 300 ms' in out


def test_steps_past_twenty_are_summed_up(explain):
    profiles = [model(f"m{n}", n + 1, [at(n * (n + 3) / 2, n + 1)]) for n in range(23)]
    *listed, rest = rows(explain(profiles))
    assert len(listed) == 20
    assert rest.endswith("3 runs of 6.00 ms in all, and gaps of 2.00 ms.")


def test_a_far_larger_input_is_explained_before_a_small_stall(explain):
    large = at(0, 1000, input_shapes={"x": (100, 4)})
    out = explain([model("detect", 10, [large]), model("read", 10, [at(1000, 50)])])
    assert "Model detect Run 21" in words(out) and "Its input was larger" in words(out)


def test_a_run_that_never_ended_is_explained(explain):
    out = explain([model("m", 10, [at(0, 10)], slow=[at(11, 1, id=0, error="it died")])])
    assert "took at least 12.0 ms" in out and 'A run (tag "r") never ended' in out
    assert rows(out)[-1].endswith("never ended, see below")


def test_names_stay_text(explain):
    out = explain([model("\x1b[2J", 10, [at(0, 10), at(10, 10, host="\x07")], overwritten_runs=1)])
    assert "\\x1b[2J" in out and out.replace("\n", "").isprintable()


def test_a_recorded_request_across_models(backend, folder, capsys):
    sessions = {name: backend.session(directory=folder, name=name) for name in ("aa", "bb", "cc")}
    with opscope.tag("r"):
        for name in ("cc", "aa", "bb"):
            sessions[name].run(X)
    assert main(["explain", str(folder), "--tag", "r"]) == 0
    listed = rows(capsys.readouterr().out)
    assert [word for row in listed for word in row.split() if word in sessions] == [
        "cc",
        "aa",
        "bb",
    ]


TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.mark.parametrize(
    "given", [TRACE_ID, TRACE_ID.upper(), f"00-{TRACE_ID}-00f067aa0ba902b7-01"]
)
def test_a_trace_is_one_request_whatever_its_tags_and_pauses(explain, given):
    detects = [at(0, 100, None, trace_id=TRACE_ID), at(30_000, 100, "b", trace_id=TRACE_ID)]
    reads = [at(150, 52, "a", trace_id=TRACE_ID), at(300, 90, "a", trace_id="f" * 32)]
    out = words(explain([model("detect", 100, detects), model("read", 10, reads)], "--tag", given))
    assert out.startswith(f'Request "{TRACE_ID}" took 30.1 s, with 3 runs of 2 models')
    assert 'Run 21 (tag "a") took 52.0 ms' in out and f"Trace {TRACE_ID}" in out
    assert "several requests" not in out


def test_a_tag_may_look_like_a_trace_id(explain):
    profiles = [model("read", 10, [at(0, 52, TRACE_ID, trace_id="f" * 32)])]
    assert words(explain(profiles, "--tag", TRACE_ID)).startswith(f'Run 21 (tag "{TRACE_ID}")')
    assert "no run with tag or trace id 'eee" in explain(profiles, "--tag", "e" * 32, status=2)
