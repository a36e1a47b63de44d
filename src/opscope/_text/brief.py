"""The brief summary: a profile's main results on one screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from rich.cells import cell_len

from opscope._analysis.layers import layer_groups
from opscope._analysis.notices import notices
from opscope._analysis.periods import largest_step
from opscope._analysis.rates import main_rates
from opscope._analysis.size_totals import size_totals
from opscope._analysis.stalls import stalls
from opscope._analysis.totals import Total, by_placement, by_type
from opscope._profile.data import ProfileData
from opscope._text.advice import advice_texts
from opscope._text.costs import per_run, remainder, stall_text
from opscope._text.heading import heading_fields
from opscope._text.layout import clipped_fields, paragraph, table
from opscope._text.recent import notable_runs, shown_periods, slow_runs_table, step_text
from opscope._text.sizes import sizes_table
from opscope._text.values import MISSING, known, share, shorten
from opscope._text.work import joint_rate, memory_text
from opscope._words import counted, printable

MAX_LINES = 40
_MAX_HEADING_LINES = 12
# The heading's fields that give way when it is too long, in that order.
_LESSER_FIELDS = ("Events", "Ring", "Load", "First run", "Arena", "Engine cache", "Device")
_TOTALS_WIDTH = 80
_TYPE_WIDTH = 28
_MAX_ADVICE = 2
_NOTE_LINES = 3


@dataclass
class _Part:
    """A part that can be shortened. `render` takes a number of rows, from `fewest` to `rows`."""

    render: Callable[[int], str]
    fewest: int
    rows: int


class Brief:
    """Holds the findings about a profile, which the details also use, and lays them out."""

    def __init__(self, profile: ProfileData) -> None:
        self._profile = profile
        self._fields = heading_fields(profile)
        self.sizes = size_totals(profile)
        self.groups = layer_groups(profile.operators)
        self.stalls = stalls(profile)
        self.slow_runs = notable_runs(profile)
        self.periods = shown_periods(profile)
        self.notices = notices(profile)
        self.rates = main_rates(profile)
        self.advice = advice_texts(profile)

    def text(self) -> str:
        # With the fewest rows, and one line for each note, the parts take at most 4, 9, 2 and 8
        # lines. With the heading's 12 and four empty lines, that is under 40.
        parts = [
            _Part(self._sizes, 2, 8),
            _Part(self._operators, 3, 10),
            _Part(self._slow_runs, 1, 3),
            _Part(self._notes, 1, 3),
        ]
        heading = "\n".join(self._heading.values())
        texts = [part.render(part.rows) for part in parts]
        note_lines = _NOTE_LINES
        while (text := "\n\n".join(filter(None, [heading, *texts]))).count("\n") >= MAX_LINES:
            at = max(range(len(parts)), key=lambda at: parts[at].rows / parts[at].fewest)
            if parts[at].rows > parts[at].fewest:
                parts[at].rows -= 1
                texts[at] = parts[at].render(parts[at].rows)
            else:
                note_lines -= 1
                texts[-1] = self._notes(1, note_lines)
        return text

    @property
    def fields_left_out(self) -> list[tuple[str, str]]:
        """The heading's fields that the brief summary has cut or has no room for."""
        shown = self._heading
        return [row for at, row in enumerate(self._fields) if shown.get(at, "...").endswith("...")]

    @cached_property
    def _heading(self) -> dict[int, str]:
        """The text of each field that is shown, by its position."""
        shown = dict(enumerate(clipped_fields(self._fields, 2)))
        labels = [label for label, _ in self._fields]
        lesser = [labels.index(label) for label in _LESSER_FIELDS if label in labels]
        while sum(text.count("\n") + 1 for text in shown.values()) > _MAX_HEADING_LINES:
            if not lesser:
                lines = clipped_fields(self._fields, 1)
                return {at: lines[at] for at in shown}
            del shown[lesser.pop(0)]
        return shown

    def _sizes(self, rows: int) -> str:
        return sizes_table(self.sizes, rows, self._profile.time_unit) if self.sizes else ""

    def _operators(self, rows: int) -> str:
        profile = self._profile
        if not profile.operators:
            return paragraph(_why_no_operators(profile))
        costs = [
            (group.label, group.operators[0].op_type or MISSING, group.self_ns)
            for group in self.groups[:rows]
        ]
        if rest := self.groups[rows:]:
            count = sum(len(group.operators) for group in rest)
            ns = sum(group.self_ns for group in rest)
            costs.append((f"({count:,} more; --all lists every operator)", "", ns))
        costs += [(label, "", ns) for label, ns in remainder(profile)]
        cells = [
            (*names, per_run(profile, ns), share(ns, profile.timed_ns)) for *names, ns in costs
        ]
        headings: tuple[str, ...] = ("Costliest operators", "type", "per run", "share")
        rates = [joint_rate(self.rates, group.operators) for group in self.groups[:rows]]
        if any(rates):
            headings += ("rate",)
            cells = [(*row, rate) for row, rate in zip_longest(cells, rates, fillvalue="")]
        lines = [table(headings, cells, names=headings[:2])]
        if self.stalls:
            text = stall_text(self.stalls[0], profile.time_unit)
            if more := len(self.stalls) - 1:
                text += f" Slow calls also inflate {counted(more, 'other operator')}."
            lines += clipped_fields([("Note:", text)], 3)
        return "\n".join(lines)

    def _slow_runs(self, rows: int) -> str:
        if not self.slow_runs:
            return ""
        return slow_runs_table(self.slow_runs[:rows], "Slow runs (UTC)")

    def _notes(self, max_notices: int, max_lines: int = _NOTE_LINES) -> str:
        rows = []
        types, placements = by_type(self._profile), by_placement(self._profile)
        if any(total.name is not None for total in types):
            rows.append(("Types", self._shares(types)))
        if len(placements) > 1:
            rows.append(("Placement", self._shares(placements)))
        if memory := memory_text(self._profile):
            rows.append(("Memory", memory))
        if step := largest_step(self.periods):
            rows.append(("History", step_text(*step)))
        rows += [("Advice", each.headline) for each in self.advice[:_MAX_ADVICE]]
        rows += [("Notice", notice.text) for notice in self.notices[:max_notices]]
        if more := len(self.notices[max_notices:]):
            rows.append(("Notice", f"and {more:,} more; --all shows them"))
        return "\n".join(clipped_fields(rows, max_lines))

    def _shares(self, totals: Sequence[Total]) -> str:
        """Return as many of the largest totals as fit on one line."""
        parts: list[str] = []
        for total in totals:
            name = shorten(printable(known(total.name)), _TYPE_WIDTH)
            parts.append(f"{name} {share(total.self_ns, self._profile.timed_ns)}")
            if cell_len(", ".join(parts)) > _TOTALS_WIDTH:
                return ", ".join([*parts[:-1], "..."])
        return ", ".join(parts)


def _why_no_operators(profile: ProfileData) -> str:
    if profile.capture == "off":
        return "Recording is off, so nothing was timed."
    if not profile.latency.count:
        return "No runs have been recorded."
    if profile.capture == "runs":
        return "Only whole runs are timed at this capture level, so there are no operators to show."
    return "No operator was timed in these runs."
