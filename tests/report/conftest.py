import importlib.util
import os

import pytest

from opscope._cli.main import main
from tests.browser import IS_FIREFOX, chromium, find_chromium, firefox


# Not for the session: Playwright keeps an event loop running, which other tests must not meet.
@pytest.fixture(scope="module")
def browser():
    if not (IS_FIREFOX or (find_chromium() and importlib.util.find_spec("playwright"))):
        capture_nothing = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        capture_nothing("needs Playwright, and Chromium on PATH")
    with firefox() if IS_FIREFOX else chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_tab(browser):
    page = browser.new_page()
    page.set_default_timeout(20_000)
    return page


@pytest.fixture
def tab(shared_tab):
    """A tab whose test fails on any console message, script error, dialog or request."""
    problems = []

    def requested(request):
        if not (request.is_navigation_request() and request.url.startswith("file:")):
            problems.append(request.url)

    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error.stack),
        "dialog": lambda dialog: (problems.append(dialog.message), dialog.dismiss()),
        "request": requested,
    }
    shared_tab.set_viewport_size({"width": 1280, "height": 800})
    shared_tab.emulate_media(color_scheme="light")
    shared_tab.problems = problems
    for event, listener in listeners.items():
        shared_tab.on(event, listener)
    yield shared_tab
    shared_tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    for event, listener in listeners.items():
        shared_tab.remove_listener(event, listener)
    assert not problems


@pytest.fixture
def report(tab, tmp_path):
    """Shows `opscope report` of profiles, which are saved as first.json and second.json."""

    def show(*profiles):
        paths = [tmp_path / name for name in ("first.json", "second.json")[: len(profiles)]]
        for profile, path in zip(profiles, paths, strict=True):
            profile.save(path)
        output = tmp_path / "report.html"
        assert main(["report", *map(str, paths), "-o", str(output)]) == 0
        tab.goto(output.as_uri())
        return tab

    return show
