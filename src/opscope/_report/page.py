"""Renders the report as one self-contained HTML page, or as an iframe for a notebook.

_cli/report.py calls `page` with the profiles that it has loaded. `page` gets the data from
content.py, and fills page.html.j2 with the data, the styles and the bundled scripts. In the
browser, scripts/main.js reads the data and draws the page.
"""

import base64
import hashlib
import html
from collections.abc import Sequence
from pathlib import Path

import msgspec

from opscope._analysis.changes import Changes
from opscope._profile.data import ProfileData
from opscope._report import content
from opscope._report.bundle import bundle
from opscope._report.page_runs import Limits
from opscope._version import __version__
from opscope._words import printable

IN_A_FILE = Limits(runs=50_000, events=2_000_000, explained=256, requests=2000)
# These limits are lower, because a notebook shows a report whenever a cell ends in a profile, and
# saves every output in its file.
IN_A_NOTEBOOK = Limits(runs=500, events=10_000, explained=32, requests=50)

_SOURCES = Path(__file__).parent
_STYLES = ("theme.css", "page.css", "sections.css", "tables.css")


def page(
    shown: Sequence[content.Shown],
    diff: Changes | None = None,
    limits: Limits = IN_A_FILE,
) -> str:
    import jinja2  # Imported here because it is slow to import, and only a page needs it.

    scripts = _scripts()
    styles = "\n".join(_source("styles", name) for name in _STYLES)
    # Escape every "<", so that the data cannot close its script element or open an HTML comment.
    data = msgspec.json.encode(content.content_of(shown, diff, limits)).replace(b"<", rb"\u003c")
    policy = (
        f"default-src 'none'; script-src {_digest(scripts)}; style-src {_digest(styles)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    source = (_SOURCES / "page.html.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, keep_trailing_newline=True)
    return environment.from_string(source).render(
        title=printable(", ".join(dict.fromkeys(each.profile.model.name for each in shown))),
        version=__version__,
        policy=policy,
        styles=styles,
        scripts=scripts,
        content=data.decode(),
        content_version=content.VERSION,
    )


def notebook_frame(profile: ProfileData) -> str:
    """Return the report as an iframe.

    The iframe's sandbox isolates the report's styles, scripts and security policy from the
    notebook.
    """
    framed = html.escape(page([content.Shown(profile)], limits=IN_A_NOTEBOOK))
    title = html.escape(f"opscope report of {printable(profile.model.name)}")
    style = "width: 100%; height: 720px; border: 1px solid #8886; border-radius: 8px"
    attributes = f'title="{title}" sandbox="allow-scripts" style="{style}"'
    return f'<iframe {attributes} srcdoc="{framed}"></iframe>'


def _scripts() -> str:
    files = (_SOURCES / "scripts").glob("*.js")
    return bundle({each.stem: _source("scripts", each.name) for each in files})


def _source(folder: str, name: str) -> str:
    return (_SOURCES / folder / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    """Return the hash by which a Content Security Policy allows an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
