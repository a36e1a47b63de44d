"""Every relative link in the README and the docs leads to a file, and to a heading that it has."""

import re

from tests.support import ROOT


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """The ids that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.name}: {link}"


def test_no_link_is_broken():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    assert [link for page in pages for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## The `run`'s id\n[a](#the-runs-id) [b](#gone) [c](page.md) [d](gone.md)\n")
    assert list(broken_links(page)) == ["page.md: #gone", "page.md: gone.md"]
