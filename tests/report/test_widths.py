"""The page on a phone, a tablet and a small laptop."""

from dataclasses import replace

import pytest

from tests.profiles import MS, STARTED_AT_NS
from tests.report.pages import UNREACHABLE, profile_of, timed_run

TAGS = [f"POST /v1/embeddings tenant=northern-region request=00000000{n}" for n in (1, 2)]


def service(stall_ms):
    shapes = [{"input_shapes": {"input_ids": (1, 4 + 60 * (at % 2))}} for at in range(80)]
    runs = [
        timed_run(stall_ms, tag=TAGS[at // 40], started_at_ns=STARTED_AT_NS + at * 99 * MS, **each)
        for at, each in enumerate(shapes)
    ]
    slow = [replace(timed_run(900), id=90 + at, tag=tag) for at, tag in enumerate(TAGS)]
    return profile_of(runs, slow=slow)


@pytest.mark.parametrize("width", [390, 800, 1024])
def test_every_figure_can_be_read_and_tags_are_whole(report, width):
    page = report(service(0), service(8))
    page.set_viewport_size({"width": width, "height": 800})
    for section in ("#sizes", "#operators"):
        page.locator(f"{section} tbody button").first.click()
    for label in ("Changes by size", "Sizes", "Requests", "Steps of the request", "Slow runs"):
        assert page.locator(f'table[aria-label="{label}"]').is_visible()
    assert page.evaluate(UNREACHABLE) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#slow-runs tbody .name [title]").all_inner_texts()[:2] == TAGS


def test_a_table_is_stacked_only_while_it_does_not_fit(report):
    page = report(service(0))
    assert page.evaluate(UNREACHABLE) == []
    assert page.locator(".stacked").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    title = page.locator("#operators .stacked td.figure").first.evaluate(
        "(cell) => [cell.dataset.title, getComputedStyle(cell, '::before').display]"
    )
    assert title == ["Calls", "block"]
    page.set_viewport_size({"width": 1280, "height": 800})
    page.locator("#operators .stacked").wait_for(state="detached")
