"""The structure of a save: a header, compressed sections, an index and a footer.

Every save must stay readable by all later versions. So a key that is added here needs a default and
a new minor version, and nothing may change its meaning.
"""

import struct
from typing import Annotated

from msgspec import Meta, Struct

from opscope._saves.parts import Minutes, Outline
from opscope._storage.json_values import Natural
from opscope._storage.saved_classes import Label
from opscope._storage.saved_origins import SavedOrigin

SUFFIX = ".opscope-save"
MAGIC, END = b"\x89opscope save\n", b"the end\n"
MAJOR_VERSION, MINOR_VERSION = 1, 0
HEADER = struct.Struct(f"<{len(MAGIC)}sBB")
FOOTER = struct.Struct(f"<QQ{len(END)}s")  # The index's offset and size.

MAX_SECTION_BYTES = 512 << 20  # Unpacked.
# The history is cut into sections, from its oldest minute on. Of an hourly save a reader needs only
# the first, because the next save has the rest. A little over an hour allows for a late save.
MINUTES_IN_A_SECTION = 64

Section = tuple[Natural, Natural]  # An offset in the file, and a size.


class SavedTable(Struct):
    runs: Section  # JSON, as in a saved profile, with no event in its lists.
    events: Section  # Arrays.


class SavedHour(Struct):
    minutes: Minutes
    arrays: Section


class Entry(Struct):
    """One slot. This is a section of its own, so that a reader can come back for just this slot."""

    origins: Annotated[list[SavedOrigin], Meta(min_length=1)]
    outline: Outline
    is_pruned: bool  # The slot was deleted after this save, so there may be no other copy.
    totals: Section  # A saved profile with no runs and no history.
    periods: Section  # Arrays, as for two minutes: the lifetime, and the unlisted runs.
    run_table: SavedTable
    slow_table: SavedTable
    usual_table: SavedTable
    class_labels: list[Label]
    history: list[SavedHour]


class Index(Struct):
    opscope: str  # The version that wrote the file.
    saved_at_ns: Natural
    entries: list[Section]
