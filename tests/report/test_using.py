"""The page in Chromium, used with the pointer and with the keyboard."""

import numpy as np
import pytest

from opscope._text.values import duration
from tests.browser import IS_FIREFOX
from tests.profiles import MS, RunRow, make_profile, operator
from tests.report.pages import (
    NAMES,
    double_click,
    facts,
    incident,
    picture,
    profile_of,
    rows,
    text,
    timed_run,
    track_titles,
)

RANGE, READOUT = "#timeline .range", "#timeline > .readout"
FOOTER = ["Remainder: outside operators", "Whole run"]


@pytest.fixture
def page(report):
    return report(incident())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_the_top_says_what_was_recorded_and_what_happened(page):
    assert text(page, "h1") == "model.onnx"
    assert page.title() == "model.onnx · first.json · opscope"
    assert facts(page, "header") == {
        "File": "first.json",
        "Runtime": "onnxruntime 1.20.0, 4 threads",
        "Capture": "native",
        "When": "2026-01-01 00:00 to 00:04 UTC",
    }
    assert page.locator("#summary li > span").all_text_contents() == [
        str(incident().explain(7)),
        "At 2026-01-01 00:02 UTC, p50 went from 16.0 ms to 32.0 ms, and p99 from 16.0 ms to "
        '32.0 ms. Most of that was in "/encoder/layer.0/Add", which took 16.0 ms more a run.',
        "/encoder/layer.1/MatMul (MatMul) takes 5.00 ms a run, 31.25% of the time.",
    ]


@pytest.mark.parametrize("typical_ns", [40, 3e9])
def test_the_figures_are_those_of_python(report, typical_ns):
    durations = typical_ns * np.random.default_rng(0).lognormal(0, 2, 500)
    profile = make_profile(runs=[RunRow(int(ns)) for ns in durations])
    latency = profile.latency
    assert facts(report(profile), "#summary") == {
        "Runs": "500",
        "Failed": "0",
        "Mean": duration(latency.mean_ns),
        **{f"p{q}": duration(latency.percentile(q)) for q in (50, 90, 99)},
        "Max": duration(latency.max_ns),
    }


def test_charts_read_out_by_key_and_by_pointer(page):
    distribution, history = page.locator("#latency figure").all()
    distribution.locator("canvas").hover()
    assert text(distribution, ".readout") == (
        "16.0 ms to 16.3 ms: 20 runs, 100.00%; 0.00% took longer"
    )
    history.locator("canvas").focus()
    press(page, "End", "ArrowLeft")
    assert text(history, ".readout") == (
        "2026-01-01 00:02: 10 runs, p50 32.0 ms, p99 32.0 ms, max 32.0 ms"
    )


def test_operators_add_up_and_sort(page):
    assert rows(page, "Operators", "Operator", "Per run", "Share") == [
        (NAMES[3], "5.00 ms", "31.25%"),
        (NAMES[1], "4.00 ms", "25.00%"),
        (NAMES[4], "3.00 ms", "18.75%"),
        (NAMES[2], "2.00 ms", "12.50%"),
        (NAMES[0], "1.00 ms", "6.25%"),
        (FOOTER[0], "1.00 ms", "6.25%"),
        (FOOTER[1], "16.0 ms", "100.00%"),
    ]
    by_name = page.locator("#operators th").get_by_role("button", name="Operator")
    by_name.click()
    assert rows(page, "Operators", "Operator") == sorted(NAMES) + FOOTER
    by_name.click()
    assert rows(page, "Operators", "Operator") == sorted(NAMES, reverse=True) + FOOTER
    assert text(page, "#operators [aria-sort=descending]") == "Operator"
    page.get_by_role("button", name="#").click()
    assert rows(page, "Operators", "Operator") == NAMES + FOOTER


def test_operators_are_searched_by_every_word(page):
    for words, expected in {
        "ADD layer.1": [(NAMES[4], "3.00 ms"), ("Those found", "3.00 ms")],
        "xnnpack": [(NAMES[3], "5.00 ms"), (NAMES[1], "4.00 ms"), ("Those found", "9.00 ms")],
        "node0": [(NAMES[0], "1.00 ms"), ("Those found", "1.00 ms")],
        ".*": [("None found", "0 ns")],
    }.items():
        page.get_by_label("Search").fill(words)
        assert rows(page, "Operators", "Operator", "Per run") == expected
        assert text(page, "#operators .range") == f"{len(expected) - 1} of 5 operators"


def test_operators_are_grouped(page):
    def shown():
        names = page.locator("#operators tbody .name [title]").all_text_contents()
        return list(zip(names, rows(page, "Operators", "Per run"), strict=False))

    grouping = page.get_by_label("Group by")
    grouping.select_option("Type")
    assert shown() == [("MatMul", "9.00 ms"), ("Add", "5.00 ms"), ("Gather", "1.00 ms")]
    grouping.select_option("Placement")
    page.get_by_role("button", name="XNNPACK").click()
    assert shown() == [
        ("XNNPACK", "9.00 ms"),
        (NAMES[3], "5.00 ms"),
        (NAMES[1], "4.00 ms"),
        ("CPU", "6.00 ms"),
    ]
    grouping.select_option("Name prefix")
    assert shown() == [
        ("/encoder/", "14.0 ms"),
        ("layer.1/", "8.00 ms"),
        ("MatMul", "5.00 ms"),
        ("Add", "3.00 ms"),
        ("layer.0/", "6.00 ms"),
        (NAMES[0], "1.00 ms"),
    ]
    page.get_by_label("Search").fill("nothing has this")
    assert shown() == []


def test_a_slow_run_is_explained_and_drawn_beside_a_usual_one(page):
    assert rows(page, "Slow runs", "Run", "Took", "× usual", "Cause") == [  # noqa: RUF001
        ("big stall", "80.0 ms", "5.0×", "one operator"),  # noqa: RUF001
        ("small stall", "40.0 ms", "2.5×", "one operator"),  # noqa: RUF001
    ]
    assert track_titles(page) == ["Run 7", "Usual: Run 11"]
    page.get_by_role("button", name="small stall").click()
    assert text(page, ".verdict") == str(incident().explain(3))
    assert track_titles(page) == ["Run 3", "Usual: Run 11"]
    page.locator(".explanation").get_by_role("button", name=NAMES[2]).click()
    assert text(page, READOUT) == f"{NAMES[2]} (Add): 26.0 ms at 6.00 ms. In run 11: 2.00 ms"
    assert page.locator(":focus").text_content() == "Timeline"


def test_any_kept_run_can_be_drawn(page):
    for wanted, title in {"REQUEST-25": "Run 25", "3": "Run 3", "big": "Run 7"}.items():
        page.get_by_label("Find").fill(wanted)
        assert track_titles(page)[0] == title
    page.get_by_label("Find").fill("no such tag")
    assert text(page, "#timeline select") == "No kept run has that id or tag"
    page.locator(".strip canvas").focus()
    press(page, "End", "Enter")
    assert track_titles(page)[0] == "Run 30"
    page.locator("#timeline select").select_option(index=1)
    assert track_titles(page)[0] == "Run 3"


def test_the_usual_run_has_the_same_shapes_and_did_not_fail(report):
    large = {"input_shapes": {"x": (9, 4)}}
    runs = [*[timed_run()] * 5, timed_run(error="no", **large), timed_run(3, **large)]
    page = report(profile_of([*runs, timed_run(50, **large)]))
    assert track_titles(page) == ["Run 8", "Usual: Run 7"]
    label = "Where the run took longer than usual"
    assert rows(page, label, "Operator", "Excess") == [(NAMES[2], "+47.0 ms")]


def test_the_timeline_zooms_and_moves_with_the_pointer(page):
    slow, usual = page.locator(".track canvas").all()
    whole = picture(slow), picture(usual)
    assert text(page, RANGE) == "80.0 ms from the start"
    page.get_by_role("button", name="Zoom in").click()
    assert text(page, RANGE) == "40.0 ms from 20.0 ms"
    assert picture(slow) != whole[0] and picture(usual) != whole[1]
    page.get_by_role("button", name="Fit").click()
    assert (picture(slow), picture(usual)) == whole

    slow.scroll_into_view_if_needed()
    box = slow.bounding_box()
    x, y, width = box["x"], box["y"] + 36, box["width"]
    double_click(slow, x + width * 3 / 80, y)
    assert text(page, READOUT).startswith(f"{NAMES[1]} (MatMul): 4.00 ms at 2.00 ms")
    assert text(page, RANGE) == "6.00 ms from 1.00 ms"
    page.mouse.move(x + width * 0.75, y)
    page.mouse.down()
    page.mouse.move(x + width * 0.25, y)
    page.mouse.up()
    assert text(page, RANGE) == "6.00 ms from 4.00 ms"
    page.keyboard.down("Control")
    page.mouse.wheel(0, -25)
    page.keyboard.up("Control")
    page.locator(RANGE, has_text="4.24 ms from 4.44 ms").wait_for()

    page.get_by_role("button", name="Fit").click()
    shared_axis = picture(usual)
    page.get_by_label("Stretch").check()
    assert picture(usual) != shared_axis


def test_zooming_to_an_operator_shows_the_same_one_in_the_usual_run(page):
    slow, usual = page.locator(".track canvas").all()
    slow.scroll_into_view_if_needed()
    box = slow.bounding_box()
    # After the stall, this operator starts long after the usual run has ended.
    double_click(slow, box["x"] + box["width"] * 74 / 80, box["y"] + 36)
    assert text(page, READOUT).startswith(f"{NAMES[3]} (MatMul): 5.00 ms at 72.0 ms")
    usual.hover(position={"x": box["width"] / 2, "y": 36})
    assert text(page, READOUT).startswith(f"{NAMES[3]} (MatMul): 5.00 ms at 8.00 ms")


def test_operators_that_overlap_get_rows_of_their_own(report):
    events = [(0, 0, 8 * MS), (1, 2 * MS, 8 * MS)]
    operators = [operator(name, samples_ns=[8 * MS]) for name in ("left", "right")]
    page = report(make_profile(operators, [RunRow(10 * MS, events)]))
    for row, name in enumerate(["left", "right"]):
        page.locator(".track canvas").hover(position={"x": 600, "y": 36 + 26 * row})
        assert text(page, READOUT).startswith(name)
    assert rows(page, "Operators", "Operator", "Per run")[2] == ("Remainder: overlap", "-6.00 ms")


def test_a_long_table_shows_the_rest_when_asked(report):
    operators = [operator(f"step_{at}", samples_ns=[1000 - at]) for at in range(120)]
    page = report(make_profile(operators, [RunRow(MS)]))
    assert len(rows(page, "Operators", "Operator")) == 25 + len(FOOTER)
    page.get_by_role("button", name="Show 95 more").press("Enter")
    assert page.locator(":focus").text_content() == "step_25"
    page.locator("#operators th.name button").click()
    assert rows(page, "Operators", "Operator") == [row.name for row in operators] + FOOTER


def test_it_is_all_within_reach_of_the_keyboard(page):
    def tab_to(selector):
        for _ in range(20):
            press(page, "Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#contents :nth-child(3)")
    press(page, "Enter")
    tab_to("#slow-runs tbody button")
    press(page, "ArrowDown", "Enter")
    assert track_titles(page)[0] == "Run 3"

    tab_to(".track canvas")
    press(page, "+")
    assert text(page, RANGE) == "20.0 ms from 10.0 ms"
    press(page, "Shift+ArrowLeft")
    assert text(page, RANGE) == "20.0 ms from 5.00 ms"
    press(page, "0", "ArrowRight", "ArrowRight", "Enter")
    assert text(page, READOUT).startswith(NAMES[1])
    assert text(page, RANGE) == "6.00 ms from 1.00 ms"

    tab_to("#operators input")
    page.keyboard.type("add")
    tab_to("#operators th.name button")
    press(page, "Enter")
    tab_to("#operators tbody button")
    press(page, "ArrowDown", "Space")
    assert facts(page, "tr.detail")["Name"] == NAMES[4]
    assert page.locator("tr.detail h3").all_text_contents() == ["Time of a call", "By the minute"]
    assert page.locator(":focus").get_attribute("aria-expanded") == "true"


@pytest.mark.skipif(IS_FIREFOX, reason="its driver cannot change the system's theme")
def test_the_theme_follows_the_system_until_it_is_chosen(page):
    def look():
        drawn = picture(page.locator("canvas").first)
        return page.evaluate("getComputedStyle(document.body).backgroundColor"), drawn

    light = look()
    page.emulate_media(color_scheme="dark")
    page.get_by_role("button", name="Light theme").wait_for()
    dark = look()
    assert (light[0], dark[0]) == ("rgb(245, 246, 248)", "rgb(15, 19, 25)")
    assert dark[1] != light[1]
    page.get_by_role("button", name="Light theme").press("Enter")
    assert look() == light


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    overflowing = page.locator("html, .table").evaluate_all(
        "(nodes) => nodes.filter((node) => node.scrollWidth > node.clientWidth).length"
    )
    assert overflowing == 0
