"""Browsers through Playwright, for the report's tests, its benchmark and its picture."""

import os
import shutil
from contextlib import contextmanager

IS_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"
"""Whether the report's tests run in Firefox. `make test-firefox` sets it."""

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    if not find_chromium():
        raise FileNotFoundError("Chromium is not on PATH; on Debian, apt-get install chromium")
    with _launched("chromium", executable_path=find_chromium(), args=_FLAGS) as browser:
        yield browser


@contextmanager
def firefox():
    """The system's own Firefox. The channel makes Playwright drive it through WebDriver BiDi."""
    path = shutil.which("firefox") or shutil.which("firefox-esr")
    if not path:
        raise FileNotFoundError("Firefox is not on PATH; on Debian, apt-get install firefox-esr")
    with _launched("firefox", executable_path=path, channel="moz-firefox") as browser:
        yield browser


@contextmanager
def _launched(kind, **options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = getattr(playwright, kind).launch(**options)
        yield browser
        browser.close()
