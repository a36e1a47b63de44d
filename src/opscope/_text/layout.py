"""Plain-text tables and paragraphs of a fixed width. Every cell is made printable here."""

import io
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from opscope._text.values import shorten_apart
from opscope._words import printable

WIDTH = 100
LESSER_NAME_WIDTH = WIDTH // 4
_GAP = 2
_MIN_NAME_WIDTH = 12


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], names: Sequence[str]) -> str:
    """Lay out a table with one line for each row.

    `names` lists the headings of the columns that hold names. Those columns are aligned left, and
    shortened to fit. The first column in `names` gets all the width that the other columns leave.
    The columns that are not in `names` hold figures, and are aligned right.
    """
    columns = {
        heading: [printable(cell) for cell in cells]
        for heading, *cells in zip(headings, *rows, strict=True)
    }
    main, *lesser = names
    for heading in lesser:
        columns[heading] = shorten_apart(columns[heading], LESSER_NAME_WIDTH)
    taken = sum(
        max(map(cell_len, [heading, *cells])) + _GAP
        for heading, cells in columns.items()
        if heading != main
    )
    columns[main] = shorten_apart(columns[main], max(WIDTH - taken, _MIN_NAME_WIDTH))

    grid = Table(box=None, padding=(0, _GAP // 2), pad_edge=False)
    for heading in headings:
        grid.add_column(
            Text(heading), justify="left" if heading in names else "right", no_wrap=True
        )
    for row in zip(*columns.values(), strict=True):
        grid.add_row(*map(Text, row))
    return _render(grid)


def fields(rows: Iterable[tuple[str, str]]) -> str:
    """Lay out pairs of label and text in two columns. A long text wraps."""
    grid = Table.grid(padding=(0, _GAP))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(Text(label), Text(printable(text)))
    return _render(grid)


def clipped_fields(rows: Sequence[tuple[str, str]], max_lines: int) -> list[str]:
    """Lay out each row as `fields` does, in at most `max_lines` lines. A cut text ends in "..."."""
    label_width = max((len(label) for label, _ in rows), default=0)
    blocks = []
    for label, text in rows:
        lines = fields([(label.ljust(label_width, "_"), text)]).split("\n")
        lines[0] = (label.ljust(label_width) + lines[0][label_width:]).rstrip()
        if len(lines) > max_lines:
            lines[max_lines - 1 :] = [
                set_cell_size(lines[max_lines - 1], WIDTH - 3).rstrip() + "..."
            ]
        blocks.append("\n".join(lines))
    return blocks


def paragraph(text: str) -> str:
    return _render(Text(printable(text), overflow="fold"))


def section(title: str, *parts: str) -> str:
    return "\n".join([title, "-" * len(title), *parts])


def _render(renderable: RenderableType) -> str:
    # These settings are explicit so that rich does not take them from the terminal or the
    # environment.
    output = io.StringIO()
    console = Console(
        file=output,
        width=WIDTH,
        height=WIDTH,
        color_system=None,
        force_terminal=False,
        force_jupyter=False,
        legacy_windows=False,
    )
    console.print(renderable)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
