"""Sizes and requests in the page, and the one baseline that all sections use."""

# ruff: noqa: RUF001 (the page writes a real multiplication sign)

import json
from dataclasses import replace

import pytest

from opscope._api.profile import data_of
from opscope._profile.columns import frozen
from opscope._profile.model_info import ModelInfo
from opscope._profile.runs import Novelty
from opscope._profile.shape_classes import ClassRow
from opscope._report.content import Shown
from opscope._report.page import IN_A_FILE
from opscope._report.page import page as render
from opscope._words import printable
from tests.profiles import (
    LAYERS,
    MS,
    STARTED_AT_NS,
    layered_run,
    make_profile,
    stats_of,
)
from tests.report.pages import (
    AWKWARD,
    NAMES,
    facts,
    incident,
    open_file,
    profile_of,
    rows,
    text,
    timed_run,
    track_titles,
)

RARE = {"input_shapes": {"x": (1, 400)}}


@pytest.fixture
def folder_page(tab, tmp_path):
    """Shows several models in one page, as `opscope report` of a folder does."""

    def show(*profiles, limits=IN_A_FILE):
        shown = [Shown(data_of(each), "folder", each.model.name) for each in profiles]
        path = tmp_path / "report.html"
        path.write_text(render(shown, limits=limits), encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    return show


def sized(small="tokens≤8", **fields):
    """Nine small runs of 7 ms, and one large run of 70 ms of which 60 are in `step`."""
    classes = (
        ClassRow(
            "tokens≤256", stats_of([70 * MS]), 1, frozen([ms * MS for ms in (2, 64, 60, 3, 2)])
        ),
        ClassRow(small, stats_of([7 * MS] * 9), 9, frozen([ms * MS for ms in (9, 27, 18, 18, 9)])),
    )
    runs = [layered_run()] * 9 + [layered_run(10)]
    return make_profile(LAYERS, runs, **{"classes": classes} | fields)


def at_ms(start_ms, tag, stall_ms=0):
    started = STARTED_AT_NS + start_ms * MS
    return timed_run(stall_ms, tag=tag, started_at_ns=started, usual_ns=16 * MS)


def ocr(tag="scan-1"):
    """A request: `detect`, then `read` nine times with 4 ms before each. The fifth stalls."""
    earlier = [at_ms(-9000 + 20 * at, None) for at in range(10)]
    other = [at_ms(1000, "scan-2"), at_ms(1020, "scan-2")]
    reads = [at_ms(20 * at + 64 * (at > 5), tag, 64 * (at == 5)) for at in range(1, 10)]
    return (
        profile_of([*earlier, at_ms(0, tag), *other], model=ModelInfo("detect", "1")),
        profile_of([*earlier, *reads], model=ModelInfo("read", "2")),
    )


def test_sizes_say_which_inputs_take_the_time_and_in_which_operators(report):
    page = report(sized())

    def check():
        assert rows(page, "Sizes", "Size", "Runs", "Of runs", "p50", "Total", "Of time") == [
            ("tokens≤256", "1", "10.00%", "70.0 ms", "70.0 ms", "52.63%"),
            ("tokens≤8", "9", "90.00%", "7.00 ms", "63.0 ms", "47.37%"),
        ]
        assert rows(page, "Operators of tokens≤256", "Operator", "Per run") == [
            ("step", "60.0 ms"),
            ("repeat", "4.00 ms"),
            ("embed", "2.00 ms"),
            ("conv", "2.00 ms"),
            ("partition", "1.00 ms"),
        ]
        page.get_by_role("button", name="tokens≤8").click()
        assert rows(page, "Operators of tokens≤8", "Per run", "Share")[0] == ("2.00 ms", "33.33%")
        assert "tokens≤256 takes the most: 52.63% of the time, in 10.00% of the runs." in text(
            page, "#summary"
        )

    check()
    assert open_file(page, "sized.json", sized().to_json().encode()) == ""
    check()
    damaged = json.loads(sized().to_json())
    damaged["shape_classes"][1]["operator_ns"].pop()
    assert "is damaged: shape_classes[1]" in open_file(page, "x", json.dumps(damaged).encode())


def test_sizes_say_which_runs_they_cover(report):
    page = report(sized(latency=stats_of([7 * MS] * 30)))
    assert "The size is known for 10 of 30 runs." in text(page, "#sizes .note")

    page = report(profile_of([timed_run()] * 3 + [timed_run(100, **RARE)]))
    assert rows(page, "Sizes", "Size", "Runs") == [("x[1]≤512", "1"), ("x[1]≤4", "3")]
    assert "these are of the ring's runs" in text(page, "#sizes .note")

    fixed = ClassRow("fixed shape", stats_of([MS]), 0, frozen([0] * 5))
    assert report(sized(classes=(fixed,))).locator("#sizes, #requests").count() == 0


def test_a_diff_compares_size_by_size(report):
    small, large = [timed_run()] * 40, [timed_run(16, **RARE)] * 40
    page = report(profile_of(small + large), profile_of(small + [timed_run(48, **RARE)] * 40))
    assert sorted(rows(page, "Changes by size", "Size", "Before", "After")) == [
        ("x[1]≤4", "16.0 ms", "16.0 ms"),
        ("x[1]≤512", "32.0 ms", "64.0 ms"),
    ]


def test_a_request_is_shown_in_order_of_time_across_models(folder_page):
    detect, read = ocr()
    page = folder_page(detect, read)
    assert rows(page, "Requests", "Tag", "Runs", "Took", "In models", "Outside", "Cause") == [
        ("scan-1", "10", "260 ms", "224 ms", "36.0 ms", "one operator"),
        ("scan-2", "2", "36.0 ms", "32.0 ms", "4.00 ms", "not slow"),
    ]
    assert rows(page, "Steps of the request", "Step", "Starts at", "Gap before", "Took") == [
        ("detect · run 11", "0 ns", "0 ns", "16.0 ms"),
        ("read ×4", "20.0 ms", "16.0 ms", "64.0 ms"),
        ("read · run 15lost most", "100 ms", "4.00 ms", "80.0 ms"),
        ("read ×4", "184 ms", "16.0 ms", "64.0 ms"),
        ("Inside models", "", "", "224 ms"),
        ("Outside models", "", "", "36.0 ms"),
        ("Whole request", "", "", "260 ms"),
    ]
    assert text(page, "#requests .verdict") == str(read.explain(15))

    page.locator("#requests").get_by_role("button", name="See it in the timeline").click()
    assert (text(page, "h1"), track_titles(page)[0]) == ("read", "Run 15")
    page.get_by_role("button", name="detect · run 11").click()
    assert (text(page, "h1"), track_titles(page)[0]) == ("detect", "Run 11")


def test_a_request_is_found_by_its_tag_or_from_its_run(folder_page):
    page = folder_page(*ocr())
    page.get_by_label("Tagged").fill("SCAN-2")
    assert rows(page, "Requests", "Tag") == ["scan-2"]
    assert "No run lost much time" in text(page, ".request")
    page.get_by_label("Tagged").fill("scan-22")
    assert text(page, ".request").startswith("No request here has that tag.")
    page.get_by_label("Find").fill("scan-1")
    page.get_by_role("button", name="See its request").click()
    assert text(page, ".request strong") == "scan-1"


def test_runs_without_a_tag_are_found_and_grouped_by_their_trace(report):
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    runs = [at_ms(20 * at, None) for at in range(10)]
    runs[3:5] = [replace(run, trace_id=trace_id) for run in runs[3:5]]
    page = report(profile_of(runs))
    assert rows(page, "Requests", "Tag", "Runs") == [(trace_id, "2")]
    page.get_by_label("Find").fill(trace_id.upper())
    assert track_titles(page)[0] in ("Run 4", "Run 5")
    assert trace_id in text(page, "#timeline")
    page.get_by_role("button", name="See its request").click()
    assert page.get_by_label("Tagged").input_value() == trace_id


def test_what_a_page_leaves_out_of_requests_is_said(folder_page):
    limits = replace(IN_A_FILE, runs=2, explained=1, requests=1)
    page = folder_page(*ocr(), limits=limits)
    assert rows(page, "Requests", "Tag", "Runs") == [("scan-1", "10")]
    assert "leaves out 1 request" in text(page, "#requests .note")
    assert "A step whose run this page lacks cannot be drawn." in text(page, ".request")
    page.locator("#requests").get_by_role("button", name="See it in the timeline").click()
    assert track_titles(page)[0] == "Run 15"

    page = folder_page(*ocr(), limits=replace(IN_A_FILE, explained=1))
    page.get_by_role("button", name="scan-2").click()
    assert text(page, ".request .note code") == "opscope explain folder --tag scan-2"


def test_the_two_sides_of_a_diff_have_their_own_requests(report):
    _, read = ocr()
    page = report(read, read)
    assert rows(page, "Requests", "Runs") == ["9"]
    assert rows(page, "Steps of the request", "Step")[0] == "read ×4"


def test_tags_and_sizes_stay_text(report, folder_page):
    assert rows(report(sized(AWKWARD)), "Sizes", "Size")[1] == printable(AWKWARD)
    page = folder_page(*ocr(AWKWARD))
    assert rows(page, "Requests", "Tag")[0] == printable(AWKWARD)
    assert text(page, "main").isprintable()
    assert page.locator("#made, img").count() == 0


@pytest.mark.parametrize("is_in_the_ring", [False, True])
def test_an_outlier_is_not_the_usual_run_of_another(report, is_in_the_ring):
    outliers = [
        timed_run(300, id=21, novelty=Novelty.NEW_SHAPE, **RARE),
        timed_run(400, id=22, **RARE),
    ]
    profile = profile_of([timed_run()] * 20 + outliers * is_in_the_ring, slow=outliers)
    page = report(profile)
    for run in (21, 22):
        page.get_by_role("button", name=f"run {run}").click()
        assert track_titles(page) == [f"Run {run}", "Usual: Run 1"]
        assert "Run 1 had other input shapes: x [1, 4]." in text(page, "#timeline")
        assert text(page, ".verdict") == str(profile.explain(run))
        assert "the usual 16.0 ms" in text(page, ".verdict")
    assert open_file(page, "saved.json", profile.to_json().encode()) == ""
    assert track_titles(page) == ["Run 22", "Usual: Run 1"]


def test_a_run_that_may_be_an_outlier_too_is_not_called_usual(report):
    outliers = [timed_run(300, id=1), timed_run(400, id=2)]
    page = report(profile_of([], slow=outliers))
    assert track_titles(page) == ["Run 2", "Compared with: Run 1"]
    assert "Run 1 may be an outlier too." in text(page, "#timeline")


def test_the_usual_run_is_of_the_baseline_even_if_the_page_left_it_out(folder_page):
    slow = timed_run(90, id=99, **RARE)
    profile = profile_of([timed_run(8, **RARE)] * 6 + [timed_run()] * 6, slow=[slow])
    page = folder_page(profile, limits=replace(IN_A_FILE, runs=3))
    assert track_titles(page) == ["Run 99", "Usual: Run 1"]


def test_a_run_that_is_found_by_its_tag_is_the_one_that_is_explained(report):
    page = report(incident())
    for tag, run in {"small stall": 3, "request-25": 25}.items():
        page.get_by_label("Find").fill(tag)
        assert track_titles(page)[0] == text(page, "#slow-runs .explanation strong") == f"Run {run}"
        assert page.locator(".verdict").all_text_contents() == [str(incident().explain(run))] * 2
        marked = page.locator("#slow-runs [aria-current] .name").all_text_contents()
        assert marked == [tag] * (run == 3)


def test_a_search_that_matches_nothing_shows_no_run(report):
    page = report(incident())
    page.get_by_label("Find").press_sequentially("request-255")
    assert page.locator(".track, .verdict, [aria-current], #timeline dl").count() == 0
    assert "No kept run of this model has that id or tag" in text(page, "#timeline .cause")
    page.get_by_role("button", name="Zoom in").click()
    page.get_by_label("Find").fill("")
    assert track_titles(page)[0] == "Run 7"


def test_a_tag_of_many_runs_finds_the_one_that_lost_most(folder_page):
    large = [replace(at_ms(-9000 + 200 * at, None, 100), **RARE) for at in range(6)]
    request = [replace(at_ms(0, "chat", 100), **RARE), at_ms(200, "chat", 40)]
    ordinary = [at_ms(20 * at - 5000, None) for at in range(20)]
    page = folder_page(profile_of([*large, *ordinary, *request]))
    page.get_by_label("Find").fill("chat")
    assert track_titles(page)[0] == "Run 28"


def test_an_opened_file_has_one_usual_time_for_a_run(report):
    """The running median was 20 ms, and the runs that the file still has took 16 ms."""
    slow = [timed_run(64, id=7, usual_ns=20 * MS), timed_run(34, id=8)]
    profile = incident(slow=slow)
    page = report(profile)
    assert rows(page, "Slow runs", "× usual")[0] == "5.0×"
    assert "5.0x the usual 16.0 ms" in text(page, ".verdict")

    assert open_file(page, "saved.json", profile.to_json().encode()) == ""
    assert rows(page, "Slow runs", "Run", "× usual") == [("run 7", "4.0×"), ("run 8", "–")]
    assert text(page, ".verdict").startswith("It took 80.0 ms, 4.0× the usual 20.0 ms, which is")
    assert facts(page, ".explanation")["Inputs"] == "x [1, 4]"
    page.get_by_role("button", name="run 8").click()
    assert "×" not in text(page, ".verdict")
    assert NAMES[2] in text(page, ".explanation")
