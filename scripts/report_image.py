"""Remake docs/images/report.png: serve MiniLM for some minutes, and photograph the report.

Usage: python -m scripts.report_image [PROFILE.json]

It saves the profile as build/report-image.json. Given that, it only takes the picture.
"""

import dataclasses
import io
import itertools
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import opscope
from opscope._api.profile import data_of
from opscope._profile.data import ProfileData
from opscope._report.content import Shown
from opscope._report.page import page
from tests.browser import chromium

ROOT = Path(__file__).parent.parent
SAVED = ROOT / "build" / "report-image.json"
WIDTH = 1280
MINUTES = 12
REQUESTS_A_SECOND = 5


def serve(model: Path) -> opscope.Profile:
    """Short texts with a rare long one. For the last third of the time, texts are longer."""
    random = np.random.default_rng(0)
    with opscope.Session(model, threads=1) as session:
        started = time.monotonic()
        for request in itertools.count(1):
            progress = (time.monotonic() - started) / (MINUTES * 60)
            if progress >= 1:
                break
            common = (8, 12, 16) if progress < 2 / 3 else (16, 32, 48)
            tokens = 256 if random.random() < 0.002 else random.choice(common)
            ones = np.ones((1, tokens), np.int64)
            with opscope.tag(f"request-{request}"):
                session.run({spec.name: ones for spec in session.inputs})
            time.sleep(1 / REQUESTS_A_SECOND)
        return session.profile()


def anonymous(profile: ProfileData) -> ProfileData:
    """The picture is public, and the name of the machine that made it is not."""
    tables = {
        name: dataclasses.replace(table, host=["worker-1"] * len(table.id))
        for name in ("run_table", "slow_table", "usual_table")
        for table in [getattr(profile, name)]
    }
    return dataclasses.replace(profile, **tables)


def photograph(profile: opscope.Profile) -> Image.Image:
    """From the top of the page to the end of the slow runs."""
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": WIDTH, "height": 2000}, color_scheme="light")
        tab.set_content(page([Shown(anonymous(data_of(profile)), "minilm.json")]))
        last = tab.locator("#slow-runs").bounding_box()
        height = last["y"] + last["height"] + 8
        png = tab.screenshot(
            full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
        )
    return Image.open(io.BytesIO(png))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        serve(ROOT / "build" / "models" / "minilm.onnx").save(SAVED)
    picture = photograph(opscope.load(sys.argv[1] if len(sys.argv) > 1 else SAVED))
    compact = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    compact.save(ROOT / "docs" / "images" / "report.png", optimize=True)
